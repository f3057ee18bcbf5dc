//! `FastBertNormalize`, which replaces each character with what a trie has for it.

use tenrace_ir::keys;
use tenrace_tensor::{DType, Result, Tensor};

use super::characters::first_character;
use super::double_array::DoubleArray;
use super::flat::{Table, damaged};
use super::tokens::Tokens;
use crate::ThreadedKernel;
use crate::node::Node;
use crate::operands::offsets;

/// The fields of the model.
const TRIE: usize = 1;
const VALUE_FOR_NUL: usize = 2;
const REPLACEMENTS: usize = 3;

/// A value with this bit has, below it, the place of its replacement and then 6 bits of length.
const IS_REPLACED: u32 = 1 << 30;

pub fn normalize(node: Node) -> Result<ThreadedKernel> {
    let wants_offsets = node.get(keys::GET_OFFSETS)?;
    Ok(Box::new(move |inputs, pool| {
        let model = Table::root(&inputs[1])?;
        let (trie, for_nul) = (DoubleArray(model.words(TRIE)?), model.word(VALUE_FOR_NUL)?);
        let replacements = model.vector(REPLACEMENTS, 1)?;
        let replacement = |character: &[u8]| {
            let found = || trie.value(trie.walk(trie.at(DoubleArray::ROOT), character)?);
            let value = if character == [0] { for_nul } else { found().unwrap_or(0) };
            let (start, length) = ((value & (IS_REPLACED - 1)) as usize >> 6, value as usize & 63);
            (value & IS_REPLACED != 0).then(|| replacements.get(start..start + length).ok_or_else(damaged))
        };
        // `starts` gets, for each byte of a result and for its end, the place in the text that it comes from.
        let mut tokens = Tokens::of(inputs[0].strings()?, pool, |text, tokens| {
            let (mut normal, mut at) = (Vec::with_capacity(text.len()), 0);
            while at < text.len() {
                let character = &text[at..at + first_character(&text[at..]).1];
                let replacement = replacement(character).transpose()?;
                match replacement.unwrap_or(character) {
                    &[byte] => normal.push(byte),
                    bytes => normal.extend_from_slice(bytes),
                }
                match replacement {
                    _ if !wants_offsets => {}
                    Some(bytes) => tokens.starts.extend(bytes.iter().map(|_| at)),
                    None => tokens.starts.extend(at..at + character.len()),
                }
                at += character.len();
            }
            tokens.starts.extend(wants_offsets.then_some(at));
            tokens.pieces.push(normal);
            Ok(())
        })?;
        let normal: Tensor = tokens.take_pieces()?.reshaped(inputs[0].shape())?;
        Ok(vec![normal, offsets(DType::I64, &tokens.starts)?, tokens.row_splits(DType::I64)?])
    }))
}
