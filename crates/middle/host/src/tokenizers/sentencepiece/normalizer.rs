//! A model's normalisation: its rules for replacing text, and what it does with spaces.

use tenrace_tensor::{Result, ensure};

use super::SPACE;
use super::proto::NormalizerSpec;
use super::trie::Trie;
use crate::tokenizers::characters::first_character;
use crate::tokenizers::double_array::DoubleArray;
use crate::tokenizers::flat::Words;

/// Rules for replacing text. The value of a key in the trie is where its replacement starts, and a NUL ends that.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub trie: DoubleArray<'a>,
    pub replacements: &'a [u8],
}

impl<'a> Rules<'a> {
    /// The replacement for the longest key that `text` starts with, and that key's length.
    #[inline]
    pub fn find(self, text: &[u8]) -> Option<(&'a [u8], usize)> {
        let (length, start) = self.trie.prefixes(text).last()?;
        Some((self.replacements.get(start as usize..)?.split(|&byte| byte == 0).next()?, length))
    }
}

pub struct Normalizer {
    trie: Vec<u8>,
    replacements: Vec<u8>,
    /// A space is added, so that the first word is like the others.
    pub adds_space: bool,
    /// That space goes at the end.
    spaces_follow: bool,
    /// Spaces at the ends go, and a run of them becomes one.
    pub squeezes: bool,
    /// What a space becomes.
    space: &'static [u8],
}

impl Normalizer {
    pub fn new(spec: NormalizerSpec, spaces_follow: bool) -> Result<Normalizer> {
        // The size of the trie comes first.
        let size = Words::new(&spec.precompiled_charsmap).get(0).unwrap_or(0) as usize;
        let rules = spec.precompiled_charsmap.get(4..).unwrap_or_default();
        ensure!(size <= rules.len(), "its rules for normalising are cut short");
        Ok(Normalizer {
            trie: rules[..size].to_vec(),
            replacements: rules[size..].to_vec(),
            adds_space: spec.add_dummy_prefix(),
            spaces_follow,
            squeezes: spec.remove_extra_whitespaces(),
            space: if spec.escape_whitespaces() { SPACE } else { b" " },
        })
    }

    /// What the start of `text` becomes, and how many bytes of it that takes.
    #[inline]
    fn first<'a>(&'a self, text: &'a [u8], protected: &Trie) -> (&'a [u8], usize) {
        let rules = Rules { trie: DoubleArray(Words::new(&self.trie)), replacements: &self.replacements };
        let symbol = protected.longest_prefix(text).map(|length| (&text[..length], length));
        symbol.or_else(|| rules.find(text)).unwrap_or_else(|| match first_character(text) {
            (Some(_), length) => (&text[..length], length),
            (None, _) => ("\u{FFFD}".as_bytes(), 1),
        })
    }

    /// The normal text, and for each of its bytes and for its end, the place in `text` that it comes from.
    pub fn apply(&self, text: &[u8], protected: &Trie) -> (Vec<u8>, Vec<usize>) {
        let mut at = 0;
        while self.squeezes
            && at < text.len()
            && let (b" ", length) = self.first(&text[at..], protected)
        {
            at += length;
        }
        let (mut normal, mut sources) = (Vec::with_capacity(2 * text.len()), Vec::with_capacity(2 * text.len()));
        if at == text.len() {
            return (normal, sources);
        }
        if self.adds_space && !self.spaces_follow {
            normal.extend(self.space);
            sources.resize(normal.len(), at);
        }
        let mut follows_space = self.squeezes;
        while at < text.len() {
            let (mut part, length) = self.first(&text[at..], protected);
            while let (true, [b' ', rest @ ..]) = (follows_space, part) {
                part = rest;
            }
            for &byte in part {
                if byte == b' ' {
                    normal.extend(self.space)
                } else {
                    normal.push(byte)
                }
                follows_space = self.squeezes && byte == b' ';
            }
            sources.resize(normal.len(), at);
            at += length;
        }
        while self.squeezes && normal.ends_with(self.space) {
            normal.truncate(normal.len() - self.space.len());
            at = sources[normal.len()];
            sources.truncate(normal.len());
        }
        if self.adds_space && self.spaces_follow {
            normal.extend(self.space);
        }
        sources.resize(normal.len() + 1, at);
        (normal, sources)
    }
}
