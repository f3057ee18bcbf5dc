//! What the tokenizers make of a batch of texts, and how they share a batch among threads.

use std::ops::Range;

use tenrace_pool::Pool;
use tenrace_tensor::{DType, Result, Tensor, ensure};

use crate::operands::offsets;

/// Waking a thread costs about as much as tokenizing this many bytes.
const BYTES_PER_TASK: usize = 2048;

/// The tokens of some texts, end to end. An op fills the lists that it has results for, and always `starts` if it has
/// rows.
#[derive(Default)]
pub struct Tokens {
    pub pieces: Vec<Vec<u8>>,
    pub ids: Vec<i32>,
    /// Where in its text each token starts and ends, in bytes.
    pub starts: Vec<usize>,
    pub ends: Vec<usize>,
    /// How many tokens each text has.
    pub counts: Vec<usize>,
}

impl Tokens {
    /// Calls `tokenize` with each text, for it to add that text's tokens.
    pub fn of(
        texts: &[Vec<u8>],
        pool: &Pool,
        tokenize: impl Fn(&[u8], &mut Tokens) -> Result<()> + Sync,
    ) -> Result<Tokens> {
        let some = |texts: &&[Vec<u8>]| -> Result<Tokens> {
            let mut tokens = Tokens::default();
            for text in *texts {
                let before = tokens.len();
                tokenize(text, &mut tokens)?;
                tokens.counts.push(tokens.len() - before);
            }
            Ok(tokens)
        };
        let tasks = (texts.iter().map(Vec::len).sum::<usize>() / BYTES_PER_TASK).min(4 * pool.threads());
        if tasks < 2 || pool.threads() == 1 {
            return some(&texts);
        }
        let mut all = Tokens::default();
        for part in pool.map(&Vec::from_iter(texts.chunks(texts.len().div_ceil(tasks))), some) {
            let Tokens { pieces, ids, starts, ends, counts } = part?;
            all.pieces.extend(pieces);
            all.ids.extend(ids);
            all.starts.extend(starts);
            all.ends.extend(ends);
            all.counts.extend(counts);
        }
        Ok(all)
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn push_span(&mut self, span: Range<usize>) {
        self.starts.push(span.start);
        self.ends.push(span.end);
    }

    /// Adds the token that is `span` of `text`.
    pub fn push_part(&mut self, text: &[u8], span: Range<usize>) {
        self.pieces.push(text[span.clone()].to_vec());
        self.push_span(span);
    }

    /// Keeps the first `count` tokens.
    pub fn truncate(&mut self, count: usize) {
        self.pieces.truncate(count);
        self.ids.truncate(count);
        self.starts.truncate(count);
        self.ends.truncate(count);
    }

    /// The pieces, which this takes, as a vector.
    pub fn take_pieces(&mut self) -> Result<Tensor> {
        Tensor::from_strings(&[self.pieces.len()], std::mem::take(&mut self.pieces))
    }

    pub fn row_splits(&self, dtype: DType) -> Result<Tensor> {
        splits_of(dtype, self.counts.iter().copied())
    }

    /// The starts and the ends.
    pub fn spans(&self, dtype: DType) -> Result<[Tensor; 2]> {
        Ok([offsets(dtype, &self.starts)?, offsets(dtype, &self.ends)?])
    }
}

/// The row splits of rows with these lengths.
pub fn splits_of(dtype: DType, lengths: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    let mut splits = vec![0];
    for length in lengths {
        splits.push(splits[splits.len() - 1] + length);
    }
    offsets(dtype, &splits)
}

/// The rows of a ragged tensor with `total` values.
pub fn rows(splits: &Tensor, total: usize) -> Result<Vec<Range<usize>>> {
    let splits = crate::operands::row_splits(splits, total, "row_splits")?;
    Ok(splits.windows(2).map(|pair| pair[0]..pair[1]).collect())
}

/// A vector with the string that `join` makes of each row of ids.
pub fn join_rows(ids: &Tensor, splits: &Tensor, join: impl Fn(&[i32]) -> Result<Vec<u8>>) -> Result<Vec<Tensor>> {
    let ids = ids.values::<i32>()?;
    let texts = rows(splits, ids.len())?.into_iter().map(|row| join(&ids[row])).collect::<Result<Vec<_>>>()?;
    Ok(vec![Tensor::from_strings(&[texts.len()], texts)?])
}

pub fn flag(tensor: &Tensor, name: &str) -> Result<bool> {
    ensure!(tensor.len() == 1, "`{name}` must be a scalar, but has the shape {:?}", tensor.shape());
    Ok(tensor.values::<bool>()?[0])
}
