//! Matching and rewriting with regular expressions, as RE2 does it.

use std::sync::{Arc, Mutex, PoisonError};

use regex::bytes::Regex;
use tenrace_ir::keys;
use tenrace_tensor::{Error, Result, Tensor};

use super::{measure, re2, transform};
use crate::Kernel;
use crate::node::{Node, one_result};
use crate::operands::scalar_string;

/// `whole` anchors the pattern at both ends.
fn compile(pattern: &[u8], whole: bool) -> Result<Regex> {
    let compiled = str::from_utf8(pattern).map_err(Error::invalid).and_then(re2::translate).and_then(|translated| {
        // The library's last line is the cause; those before it quote the translation, which the user never wrote.
        let cause = |error: regex::Error| Error::invalid(error.to_string().lines().last().unwrap_or_default());
        Regex::new(&if whole { format!(r"\A(?:{translated})\z") } else { translated }).map_err(cause)
    });
    compiled.map_err(|error| error.within(format_args!("the pattern `{}`", String::from_utf8_lossy(pattern))))
}

/// The pattern that an op was last given as an operand, since it seldom changes.
#[derive(Default)]
pub struct Latest(Mutex<Option<(Vec<u8>, Arc<Regex>)>>);

impl Latest {
    pub fn get(&self, pattern: &[u8], whole: bool) -> Result<Arc<Regex>> {
        match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((known, regex)) if known == pattern => Ok(regex.clone()),
            latest => Ok(latest.insert((pattern.to_vec(), Arc::new(compile(pattern, whole)?))).1.clone()),
        }
    }
}

pub fn full_match() -> Kernel {
    let latest = Latest::default();
    one_result(move |inputs| {
        let regex = latest.get(scalar_string(&inputs[1], "pattern")?, true)?;
        measure(&inputs[0], |text| Ok(regex.is_match(text)))
    })
}

pub fn static_full_match(node: Node) -> Result<Kernel> {
    let regex = compile(&node.bytes(keys::PATTERN)?, true)?;
    Ok(one_result(move |inputs| measure(&inputs[0], |text| Ok(regex.is_match(text)))))
}

pub fn replace(node: Node) -> Result<Kernel> {
    let (latest, global) = (Latest::default(), node.get(keys::REPLACE_GLOBAL)?);
    Ok(one_result(move |inputs| {
        let rewrite = Rewrite::parse(scalar_string(&inputs[2], "rewrite")?);
        rewrite.apply(&*latest.get(scalar_string(&inputs[1], "pattern")?, false)?, &inputs[0], global)
    }))
}

pub fn static_replace(node: Node) -> Result<Kernel> {
    let (regex, global) = (compile(&node.bytes(keys::PATTERN)?, false)?, node.get(keys::REPLACE_GLOBAL)?);
    let rewrite = Rewrite::parse(&node.bytes(keys::REWRITE)?);
    Ok(one_result(move |inputs| rewrite.apply(&regex, &inputs[0], global)))
}

enum Piece {
    Byte(u8),
    Group(usize),
}

/// A replacement, in which `\0` to `\9` are groups and `\\` is a backslash.
struct Rewrite {
    /// Up to the first malformed escape.
    pieces: Vec<Piece>,
    is_malformed: bool,
    last_group: usize,
}

impl Rewrite {
    fn parse(text: &[u8]) -> Rewrite {
        let mut rewrite = Rewrite { pieces: Vec::new(), is_malformed: false, last_group: 0 };
        let mut bytes = text.iter();
        while let Some(&byte) = bytes.next() {
            let piece = match if byte == b'\\' { bytes.next() } else { Some(&b'\\') } {
                Some(b'\\') => Piece::Byte(byte),
                Some(digit @ b'0'..=b'9') => {
                    rewrite.last_group = rewrite.last_group.max(usize::from(digit - b'0'));
                    Piece::Group(usize::from(digit - b'0'))
                }
                _ => {
                    rewrite.is_malformed = true;
                    continue;
                }
            };
            rewrite.pieces.extend((!rewrite.is_malformed).then_some(piece));
        }
        rewrite
    }

    fn apply(&self, regex: &Regex, input: &Tensor, global: bool) -> Result<Tensor> {
        // RE2 declines these, and TensorFlow takes no notice.
        if self.last_group >= regex.captures_len() || (self.is_malformed && !global) {
            return input.strings().map(|_| input.clone());
        }
        let mut groups = regex.capture_locations();
        transform(input, |text| {
            let (mut output, mut at, mut last_end) = (Vec::with_capacity(text.len()), 0, None);
            while let Some(found) = match self.last_group {
                0 => regex.find_at(text, at),
                _ => regex.captures_read_at(&mut groups, text, at),
            } {
                output.extend(&text[at..found.start()]);
                if found.is_empty() && last_end == Some(found.start()) {
                    // An empty match right after another match is passed over, by a whole character.
                    let Some(chunk) = text[at..text.len().min(at + 4)].utf8_chunks().next() else { break };
                    let length = chunk.valid().chars().next().map_or(1, char::len_utf8);
                    output.extend(&text[at..at + length]);
                    at += length;
                    continue;
                }
                for piece in &self.pieces {
                    match *piece {
                        Piece::Byte(byte) => output.push(byte),
                        Piece::Group(0) => output.extend(found.as_bytes()),
                        Piece::Group(group) => output.extend(groups.get(group).map_or(&[][..], |at| &text[at.0..at.1])),
                    }
                }
                (at, last_end) = (found.end(), Some(found.end()));
                if !global {
                    break;
                }
            }
            output.extend(&text[at..]);
            Ok(output)
        })
    }
}
