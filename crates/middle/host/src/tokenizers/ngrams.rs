//! Joining each run of neighbouring tokens into one string.

use tenrace_ir::keys;
use tenrace_tensor::{Result, Tensor, bail, ensure};

use super::tokens::{rows, splits_of};
use crate::ThreadedKernel;
use crate::node::Node;

/// The runs lie along the last axis, which is ragged if there are row splits.
pub fn join(node: Node) -> Result<ThreadedKernel> {
    let (width, separator) = (node.count(keys::WIDTH)?, node.bytes(keys::STRING_SEPARATOR)?);
    ensure!(width > 0 && node.get(keys::AXIS)? == -1, "`width` must be positive, and `axis` must be -1");
    Ok(Box::new(move |inputs, _| {
        let (tokens, splits) = (inputs[0].strings()?, &inputs[1..]);
        let grams = |row: &[Vec<u8>]| Vec::from_iter(row.windows(width).map(|run| run.join(&separator[..])));
        let Some((innermost, outer)) = splits.split_last() else {
            let [ref outer @ .., length] = *inputs[0].shape() else { bail!("the tokens must not be a scalar") };
            let shape = [outer, &[length.saturating_sub(width - 1)]].concat();
            return Ok(vec![Tensor::from_strings(&shape, tokens.chunks(length.max(1)).flat_map(grams).collect())?]);
        };
        let joined = Vec::from_iter(rows(innermost, tokens.len())?.into_iter().map(|row| grams(&tokens[row])));
        let innermost = splits_of(innermost.dtype(), joined.iter().map(Vec::len))?;
        let values = Vec::from_iter(joined.into_iter().flatten());
        Ok([&[Tensor::from_strings(&[values.len()], values)?], outer, &[innermost]].concat())
    }))
}
