//! The features of on-device text models: skip-grams, and hashes that keep similar inputs close.

use tenrace_ir::keys;
use tenrace_tensor::{Result, Tensor, ensure};

use crate::node::{Node, one_result};
use crate::operands::dims;
use crate::text::is_space;
use crate::{Kernel, fingerprint64};

/// The most bytes of skip-grams for one text. Their number grows as a power of their length.
const MOST_BYTES: usize = 1 << 28;

/// Each seed gives one bit: the sign of the weighted sum of the hashes of the input's rows.
pub fn projection(node: Node) -> Result<Kernel> {
    let is_sparse = node.choice(keys::TYPE_STR, &[("SPARSE", true), ("DENSE", false)])?;
    Ok(one_result(move |inputs| {
        let ([_, bits], input) = (dims(&inputs[0], "the seeds")?, &inputs[1]);
        ensure!((1..=32).contains(&bits), "a hash must have 1 to 32 bits, not {bits}");
        let rows = input.shape().first().copied().unwrap_or(0);
        ensure!(rows > 0 && !input.bytes().is_empty(), "the input must have a row of numbers");
        let weights = inputs.get(2).filter(|weights| !weights.is_empty()).map(Tensor::to_f64s).transpose()?;
        let weights = weights.unwrap_or_else(|| vec![1.0; rows]);
        ensure!(weights.len() == rows, "there are {rows} rows, but {} weights", weights.len());
        let bit = |seed: &f32| {
            let hash = |row: &[u8]| fingerprint64(&[&seed.to_le_bytes(), row].concat()).cast_signed() as f64;
            let rows = input.bytes().chunks_exact(input.bytes().len() / rows);
            i32::from(rows.zip(&weights).map(|(row, weight)| weight * hash(row)).sum::<f64>() > 0.0)
        };
        let all = Vec::from_iter(inputs[0].values::<f32>()?.iter().map(bit));
        // A sparse result has one number for each hash: its bits, behind its own number.
        let packed =
            all.chunks(bits).zip(0..).map(|(bits, number)| bits.iter().fold(number, |high, bit| high << 1 | bit));
        Ok(Tensor::vector(&if is_sparse { packed.collect() } else { all.clone() }))
    }))
}

/// The sequences of `ngram_size` words of a text between which at most `max_skip_size` words are skipped. Where shorter
/// ones count too, each comes after those that continue it.
pub fn skip_grams(node: Node) -> Result<Kernel> {
    let (length, skip) = (node.count(keys::NGRAM_SIZE)?, node.count(keys::MAX_SKIP_SIZE)?);
    let takes_shorter = node.get(keys::INCLUDE_ALL_NGRAMS)?;
    Ok(one_result(move |inputs| {
        let text = inputs[0].strings()?.first().map_or(&[][..], Vec::as_slice);
        let words = Vec::from_iter(text.split(|&byte| is_space(byte)).filter(|word| !word.is_empty()));
        let (mut grams, mut work) = (Vec::new(), 0);
        // The places of the words so far, and the next word to try after them.
        let (mut chosen, mut next) = (Vec::<usize>::new(), 0);
        while words.len() >= length {
            let is_near = chosen.last().is_none_or(|last| next - last - 1 <= skip);
            if chosen.len() < length && next < words.len() && is_near {
                chosen.push(next);
                next += 1;
                continue;
            }
            if !chosen.is_empty() && (takes_shorter || chosen.len() == length) {
                grams.push(Vec::from_iter(chosen.iter().map(|&place| words[place])).join(&b' '));
            }
            work += size_of::<Vec<u8>>() + grams.last().map_or(0, Vec::len);
            ensure!(work <= MOST_BYTES, "the skip-grams of the text would take more than {MOST_BYTES} bytes");
            let Some(last) = chosen.pop() else { break };
            next = last + 1;
        }
        Tensor::from_strings(&[grams.len()], grams)
    }))
}
