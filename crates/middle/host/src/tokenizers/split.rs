//! Cutting text into words: at a pattern, at white space, or where the script changes; and into bytes.

use regex::bytes::Regex;
use tenrace_ir::keys;
use tenrace_pool::Pool;
use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

use super::characters::{first_character, is_whitespace, script};
use super::tokens::{Tokens, rows, splits_of};
use crate::ThreadedKernel;
use crate::node::Node;
use crate::operands::scalar_string;
use crate::text::patterns::Latest;

pub fn at_pattern() -> ThreadedKernel {
    let (delimiters, kept) = (Latest::default(), Latest::default());
    Box::new(move |inputs, pool| {
        // TF Text puts the user's pattern in parentheses, and takes that group for the delimiter.
        let pattern = scalar_string(&inputs[1], "delim_regex_pattern")?;
        let inner = pattern.strip_prefix(b"(").and_then(|pattern| pattern.strip_suffix(b")"));
        let Some(inner) = inner else { bail!("`delim_regex_pattern` must be one group in parentheses") };
        let delimiters = delimiters.get(inner, false)?;
        let pattern = scalar_string(&inputs[2], "keep_delim_regex_pattern")?;
        let kept = (!pattern.is_empty()).then(|| kept.get(pattern, true)).transpose()?;

        let split = |text: &[u8], tokens: &mut Tokens| split_at(text, &delimiters, kept.as_deref(), tokens);
        let mut tokens = Tokens::of(inputs[0].strings()?, pool, split)?;
        let [starts, ends] = tokens.spans(DType::I64)?;
        Ok(vec![tokens.take_pieces()?, starts, ends, tokens.row_splits(DType::I64)?])
    })
}

fn split_at(text: &[u8], delimiters: &Regex, kept: Option<&Regex>, tokens: &mut Tokens) -> Result<()> {
    // TF Text reads no further than a NUL.
    let (text, mut at) = (&text[..memchr::memchr(0, text).unwrap_or(text.len())], 0);
    // To an anchor, what is left is a text of its own.
    while let Some(found) = delimiters.find(&text[at..]) {
        ensure!(found.end() > 0, "the pattern of the delimiters matches the empty string, so the split has no end");
        if found.start() > 0 {
            tokens.push_part(text, at..at + found.start());
        }
        if kept.is_some_and(|kept| kept.is_match(found.as_bytes())) {
            tokens.push_part(text, at + found.start()..at + found.end());
        }
        at += found.end();
    }
    if at < text.len() {
        tokens.push_part(text, at..text.len());
    }
    Ok(())
}

/// The second operand has a bit for each code point, which says whether it is white space.
pub fn at_whitespace(inputs: &[Tensor], pool: &Pool) -> Result<Vec<Tensor>> {
    let spaces = scalar_string(&inputs[1], "input_config")?;
    let is_space = |c: char| spaces.get(c as usize / 8).is_some_and(|bits| bits >> (c as usize % 8) & 1 != 0);
    let mut tokens = Tokens::of(inputs[0].strings()?, pool, |text, tokens| {
        let (mut start, mut at) = (0, 0);
        while start < text.len() {
            let (c, length) = if at < text.len() { first_character(&text[at..]) } else { (None, 1) };
            if at == text.len() || c.is_some_and(is_space) {
                if start < at {
                    // TF Text takes only the last byte of a space off the word before it.
                    tokens.push_part(text, start..at + length - 1);
                }
                start = at + length;
            }
            at += length;
        }
        Ok(())
    })?;
    let [starts, ends] = tokens.spans(DType::I32)?;
    Ok(vec![tokens.take_pieces()?, tokens.row_splits(DType::I64)?, starts, ends])
}

pub fn into_words(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    into_runs(inputs, is_whitespace, false)
}

pub fn into_scripts(node: Node) -> Result<ThreadedKernel> {
    let keeps_spaces = node.get(keys::KEEP_WHITESPACE)?;
    let class = move |code_point| (script(code_point), keeps_spaces && is_whitespace(code_point));
    Ok(Box::new(move |inputs, _| into_runs(inputs, class, keeps_spaces)))
}

/// Cuts each row of code points into runs of one class. Unless it is kept, white space is left out of its run, even from
/// the middle. Offsets count code points.
fn into_runs<C: PartialEq>(inputs: &[Tensor], class: impl Fn(i32) -> C, keeps_spaces: bool) -> Result<Vec<Tensor>> {
    let (all, dtype) = (inputs[0].values::<i32>()?, inputs[1].dtype());
    let (mut tokens, mut lengths) = (Tokens::default(), Vec::new());
    for row in rows(&inputs[1], all.len())? {
        let (before, mut current, mut is_open) = (tokens.len(), None, false);
        for (place, &code_point) in all[row].iter().enumerate() {
            let own = Some(class(code_point));
            (is_open, current) = (is_open && own == current, own);
            if !keeps_spaces && is_whitespace(code_point) {
                continue;
            }
            if !std::mem::replace(&mut is_open, true) {
                tokens.push_span(place..place);
                lengths.push(0);
            }
            let last = tokens.len() - 1;
            tokens.ends[last] = place + 1;
            lengths[last] += 1;
            tokens.ids.push(code_point);
        }
        tokens.counts.push(tokens.len() - before);
    }
    let [starts, ends] = tokens.spans(DType::I64)?;
    Ok(vec![Tensor::vector(&tokens.ids), splits_of(dtype, lengths)?, starts, ends, tokens.row_splits(dtype)?])
}

pub fn into_bytes(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (texts, mut tokens) = (inputs[0].strings()?, Tokens::default());
    texts.iter().flat_map(|text| 0..text.len()).for_each(|at| tokens.push_span(at..at + 1));
    let [starts, ends] = tokens.spans(DType::I32)?;
    Ok(vec![Tensor::vector(&texts.concat()), splits_of(DType::I64, texts.iter().map(Vec::len))?, starts, ends])
}

pub fn at_offsets(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (texts, starts, ends) = (inputs[0].strings()?, inputs[1].values::<i32>()?, inputs[2].values::<i32>()?);
    let rows = rows(&inputs[3], starts.len())?;
    ensure!(starts.len() == ends.len() && rows.len() == texts.len(), "each text needs a row of starts and of ends");
    let mut tokens = Tokens::default();
    for (text, row) in texts.iter().zip(rows) {
        for (&start, &end) in starts[row.clone()].iter().zip(&ends[row]) {
            let fits = 0 <= start && start <= end && end as usize <= text.len();
            ensure!(fits, "the offsets from {start} to {end} do not fit a text of {} bytes", text.len());
            tokens.push_part(text, start as usize..end as usize);
        }
    }
    Ok(vec![tokens.take_pieces()?, inputs[3].clone()])
}
