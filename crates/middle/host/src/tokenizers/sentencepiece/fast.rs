//! TF Text's fast SentencePiece ops. They know only the unigram algorithm, and differ from the library in their
//! handling of spaces and of unknown text.

use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

use super::SPACE;
use super::normalizer::Rules;
use super::unigram::Lattice;
use crate::ThreadedKernel;
use crate::node::Node;
use crate::tokenizers::double_array::DoubleArray;
use crate::tokenizers::flat::{Table, Words};
use crate::tokenizers::tokens::{Tokens, flag, join_rows};

/// The fields of the model for tokenizing.
mod encoder {
    pub const VERSION: usize = 0;
    pub const START_ID: usize = 1;
    pub const END_ID: usize = 2;
    pub const UNKNOWN_ID: usize = 3;
    pub const UNKNOWN_SCORE: usize = 4;
    pub const ID_OFFSET: usize = 5;
    pub const PIECES: usize = 6;
    pub const SCORES: usize = 7;
    pub const SQUEEZES: usize = 8;
    pub const ADDS_SPACE: usize = 9;
    pub const ESCAPES: usize = 10;
    pub const RULES: usize = 11;
    pub const REPLACEMENTS: usize = 12;
}

/// The fields of the model for detokenizing.
mod decoder {
    pub const ID_OFFSET: usize = 1;
    pub const PIECES: usize = 2;
    pub const DROPS_SPACE: usize = 5;
}

fn trie(model: Table<'_>, field: usize) -> Result<DoubleArray<'_>> {
    Ok(DoubleArray(model.table(field)?.map_or(Ok(Words::new(&[])), |trie| trie.words(0))?))
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn normalized(model: Table, text: &[u8]) -> Result<Vec<u8>> {
    let rules = Rules { trie: trie(model, encoder::RULES)?, replacements: model.vector(encoder::REPLACEMENTS, 1)? };
    let text = [if model.flag(encoder::ADDS_SPACE) && !text.is_empty() { &b" "[..] } else { b"" }, text].concat();
    let (mut replaced, mut at) = (Vec::with_capacity(text.len()), 0);
    while at < text.len() {
        match rules.find(&text[at..]) {
            Some((replacement, length)) => {
                replaced.extend(replacement);
                at += length;
            }
            None => {
                replaced.push(text[at]);
                at += 1;
            }
        }
    }
    if model.flag(encoder::SQUEEZES) {
        replaced.dedup_by(|next, first| (is_space(next) && is_space(first)).then(|| *first = b' ').is_some());
        replaced.pop_if(|last| is_space(last));
    }
    if model.flag(encoder::ESCAPES) {
        return Ok(Vec::from_iter(replaced.split(is_space)).join(SPACE));
    }
    Ok(replaced)
}

/// The ids of the best cut. Any byte may be unknown, and a run of such bytes is one piece.
fn ids(model: Table, text: &[u8]) -> Result<Vec<i32>> {
    let (pieces, scores) = (trie(model, encoder::PIECES)?, model.words(encoder::SCORES)?);
    let unknown = model.word_or(encoder::UNKNOWN_ID, u32::MAX)? as i32;
    let unknown_score = f32::from_bits(model.word(encoder::UNKNOWN_SCORE)?);
    let mut lattice = Lattice::new(text.len());
    for start in 0..text.len() {
        let Some(best) = lattice.best(start) else { continue };
        if unknown >= 0 {
            let from = if best.id == unknown { best.start } else { start };
            lattice.offer(from, start + 1, unknown, (best.score + unknown_score).into());
        }
        for (length, id) in pieces.prefixes(&text[start..]) {
            let score = best.score + f32::from_bits(scores.at(id as usize)?);
            lattice.offer(start, start + length, id as i32, score.into());
        }
    }
    let offset = model.word(encoder::ID_OFFSET)? as i32;
    Ok(lattice.cut().into_iter().map(|(_, id)| if id == unknown { id } else { id.wrapping_add(offset) }).collect())
}

pub fn tokenize(node: Node) -> Result<ThreadedKernel> {
    let [DType::I32, splits] = node.result_dtypes()?[..] else { bail!("`out_type` must be int32") };
    Ok(Box::new(move |inputs, pool| {
        let model = Table::root(&inputs[0])?;
        ensure!(!model.flag(encoder::VERSION), "its model has a version that is not known");
        let first = flag(&inputs[4], "add_bos")?.then_some(model.word(encoder::START_ID)? as i32);
        let last = flag(&inputs[5], "add_eos")?.then_some(model.word(encoder::END_ID)? as i32);
        let reverses = flag(&inputs[6], "reverse")?;
        let tokens = Tokens::of(inputs[1].strings()?, pool, |text, tokens| {
            let before = tokens.len();
            tokens.ids.extend(first.into_iter().chain(ids(model, &normalized(model, text)?)?).chain(last));
            tokens.starts.resize(tokens.ids.len(), 0);
            if reverses {
                tokens.ids[before..].reverse();
            }
            Ok(())
        })?;
        Ok(vec![Tensor::vector(&tokens.ids), tokens.row_splits(splits)?])
    }))
}

pub fn detokenize(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let model = Table::root(&inputs[0])?;
    let offset = model.word(decoder::ID_OFFSET)? as i32;
    join_rows(&inputs[1], &inputs[2], |ids| {
        let mut text = Vec::new();
        for (place, &id) in ids.iter().enumerate() {
            let Some(piece) = model.string_at(decoder::PIECES, id.wrapping_sub(offset) as usize)? else {
                bail!("the model has no piece with the id {id}")
            };
            let drops_space = place == 0 && model.flag(decoder::DROPS_SPACE);
            text.extend(piece.strip_prefix(b" ").filter(|_| drops_space).unwrap_or(piece));
        }
        Ok(text)
    })
}
