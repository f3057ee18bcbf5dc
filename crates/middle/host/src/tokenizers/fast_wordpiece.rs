//! WordPiece in linear time, by the LinMaxMatch algorithm of Song and others (2021), on the trie that TF Text has built.
//!
//! A word is matched along the trie of all pieces. Where the next byte has no edge, the node tells which pieces its text
//! starts with (its *pops*), and which node stands for what is left of that text (its *link*). With the pieces `a`,
//! `abcd`, `##b`, `##bc` and `##z`:
//!
//! ```text
//! read     node    pops    link
//! abc      abc     a       ##bc     z has no edge
//!          ##bc    ##bc    ##       nor here
//! abcz     ##z     ##z     ##       the word ends, and nothing is left
//! ```
//!
//! A node without a link starts with no piece, which makes the whole word unknown.

use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

use super::characters::{first_character, stands_alone};
use super::double_array::{Cursor, DoubleArray};
use super::flat::{Table, Words, damaged};
use super::tokens::{Tokens, join_rows};
use crate::ThreadedKernel;
use crate::node::Node;

/// The fields of the model.
mod field {
    pub const TRIE: usize = 0;
    pub const FAILURES: usize = 1;
    pub const POPS: usize = 2;
    pub const SUFFIX_ROOT: usize = 3;
    pub const MAX_BYTES: usize = 4;
    pub const SUFFIX_INDICATOR: usize = 5;
    pub const UNKNOWN: usize = 6;
    pub const UNKNOWN_ID: usize = 7;
    pub const PIECES_OF_INDICATOR: usize = 8;
    pub const AFTER_PUNCTUATION: usize = 9;
    pub const SPLITS_WORDS: usize = 10;
    pub const CAN_DETOKENIZE: usize = 11;
    pub const VOCABULARY: usize = 12;
    pub const IS_SUFFIX: usize = 13;
}

const NO_LINK: u32 = u32::MAX;

/// A piece as the trie holds it: whether it is a suffix, 22 bits of id, and 8 bits of its length less one.
#[derive(Clone, Copy)]
struct Piece(u32);

impl Piece {
    fn is_suffix(self) -> bool {
        self.0 >> 30 & 1 != 0
    }

    fn id(self) -> i32 {
        (self.0 >> 8 & 0x3f_ffff) as i32
    }

    /// Without the suffix indicator.
    fn length(self) -> usize {
        (self.0 & 0xff) as usize + 1
    }
}

struct Model<'a> {
    trie: DoubleArray<'a>,
    /// Two words for each node: its link, and the place of its pops above 8 bits of their count less one.
    failures: Words<'a>,
    pops: Words<'a>,
    /// The node of the suffix indicator.
    suffix_root: u32,
    /// The link of a character that stands alone. It has no edges.
    after_punctuation: u32,
    suffix_indicator: &'a [u8],
    pieces_of_indicator: Words<'a>,
    max_bytes: usize,
    unknown: &'a [u8],
    unknown_id: i32,
    /// Most graphs read only the ids, which need no allocation each.
    wants_pieces: bool,
}

impl<'a> Model<'a> {
    fn new(table: Table<'a>, wants_pieces: bool) -> Result<Model<'a>> {
        Ok(Model {
            trie: DoubleArray(table.words(field::TRIE)?),
            failures: Words::new(table.vector(field::FAILURES, 8)?),
            pops: table.words(field::POPS)?,
            suffix_root: table.word(field::SUFFIX_ROOT)?,
            after_punctuation: table.word(field::AFTER_PUNCTUATION)?,
            suffix_indicator: table.vector(field::SUFFIX_INDICATOR, 1)?,
            pieces_of_indicator: table.words(field::PIECES_OF_INDICATOR)?,
            max_bytes: table.word(field::MAX_BYTES)? as usize,
            unknown: table.vector(field::UNKNOWN, 1)?,
            unknown_id: table.word(field::UNKNOWN_ID)? as i32,
            wants_pieces,
        })
    }
}

/// The matching of one word.
struct Word<'a> {
    model: &'a Model<'a>,
    text: &'a [u8],
    tokens: &'a mut Tokens,
    /// How many tokens there were before this word's.
    first_token: usize,
    start: usize,
    /// Where its pieces so far end.
    done: usize,
    cursor: Cursor,
}

impl<'a> Word<'a> {
    fn new(model: &'a Model, text: &'a [u8], start: usize, tokens: &'a mut Tokens) -> Word<'a> {
        let cursor = model.trie.at(DoubleArray::ROOT);
        Word { model, text, first_token: tokens.len(), tokens, start, done: start, cursor }
    }

    /// Each piece takes a byte or more of the text, so even a damaged model's links lead to an end.
    #[inline]
    fn emit(&mut self, piece: Piece) -> Result<()> {
        let (model, is_first) = (self.model, self.done == self.start);
        // A word may itself start with the suffix indicator.
        let length = piece.length() + if is_first && piece.is_suffix() { model.suffix_indicator.len() } else { 0 };
        let span = self.done..self.done + length;
        let own = self.text.get(span.clone()).ok_or_else(damaged)?;
        if model.wants_pieces {
            let mark = if is_first { &[][..] } else { model.suffix_indicator };
            self.tokens.pieces.push([mark, if piece.id() == model.unknown_id { model.unknown } else { own }].concat());
        }
        self.done = span.end;
        self.tokens.ids.push(piece.id());
        self.tokens.push_span(span);
        Ok(())
    }

    /// Emits the node's pops and follows its link, if it has one.
    fn pop(&mut self) -> Result<bool> {
        let Model { trie, failures, pops, .. } = *self.model;
        let place = (self.cursor.node as usize).saturating_mul(2);
        let link = failures.at(place)?;
        match trie.value(self.cursor) {
            Some(piece) => self.emit(Piece(piece))?,
            None if link == NO_LINK => return Ok(false),
            None => {
                let range = failures.at(place + 1)? as usize;
                for index in (range >> 8)..=(range >> 8) + (range & 0xff) {
                    self.emit(Piece(pops.at(index)?))?;
                }
            }
        }
        self.cursor = trie.at(link);
        Ok(true)
    }

    /// Matches `bytes` as a whole, unless no piece can take them.
    #[inline]
    fn read(&mut self, bytes: &[u8]) -> Result<bool> {
        loop {
            if let Some(next) = self.model.trie.walk(self.cursor, bytes) {
                self.cursor = next;
                return Ok(true);
            }
            if !self.pop()? {
                return Ok(false);
            }
        }
    }

    /// Emits the rest of a word that ends at `end`.
    fn finish(mut self, end: usize) -> Result<()> {
        let Model { suffix_root, after_punctuation, pieces_of_indicator: pieces, unknown_id, .. } = *self.model;
        if self.cursor.node == DoubleArray::ROOT {
            return Ok(());
        }
        if self.cursor.node == suffix_root && self.done == self.start {
            // The word is the suffix indicator.
            if pieces.len() == 1 && Piece(pieces.at(0)?).id() == unknown_id {
                return self.give_up(end);
            }
            return (0..pieces.len()).try_for_each(|index| self.emit(Piece(pieces.at(index)?)));
        }
        while self.cursor.node != suffix_root && self.cursor.node != after_punctuation {
            if !self.pop()? {
                return self.give_up(end);
            }
        }
        Ok(())
    }

    /// Makes the whole word, which ends at `end`, one unknown token.
    fn give_up(self, end: usize) -> Result<()> {
        self.tokens.truncate(self.first_token);
        self.tokens.pieces.extend(self.model.wants_pieces.then(|| self.model.unknown.to_vec()));
        self.tokens.ids.push(self.model.unknown_id);
        self.tokens.push_span(self.start..end);
        Ok(())
    }
}

fn cut_word(model: &Model, text: &[u8], tokens: &mut Tokens) -> Result<()> {
    let mut word = Word::new(model, text, 0, tokens);
    for &byte in text {
        if text.len() > model.max_bytes || !word.read(&[byte])? {
            return word.give_up(text.len());
        }
    }
    word.finish(text.len())
}

fn ends_word(c: Option<char>) -> bool {
    c.is_some_and(|c| c.is_whitespace() || stands_alone(c))
}

/// Finds the words too. The trie has no edge for what ends a word, so matching stops there by itself.
fn cut_text(model: &Model, text: &[u8], tokens: &mut Tokens) -> Result<()> {
    let mut at = 0;
    while at < text.len() {
        let (mut word, mut previous) = (Word::new(model, text, at, tokens), None);
        let stop = loop {
            if at == text.len() {
                return word.finish(at);
            }
            let (c, length) = first_character(&text[at..]);
            if at + length - word.start > model.max_bytes || !word.read(&text[at..at + length])? {
                break (c, length);
            }
            (previous, at) = (c, at + length);
        };
        if ends_word(stop.0) || previous.is_some_and(stands_alone) {
            let is_empty = at == word.start;
            word.finish(at)?;
            if is_empty || stop.0.is_some_and(char::is_whitespace) {
                at += stop.1;
            }
        } else {
            while let Some((_, length)) =
                (at < text.len()).then(|| first_character(&text[at..])).filter(|c| !ends_word(c.0))
            {
                at += length;
            }
            word.give_up(at)?;
        }
    }
    Ok(())
}

pub fn tokenize(node: Node) -> ThreadedKernel {
    let wants_pieces = node.graph.results(node.op).first().is_some_and(|&pieces| node.graph.is_used(pieces));
    Box::new(move |inputs, pool| {
        let table = Table::root(&inputs[1])?;
        let (model, cut) = (Model::new(table, wants_pieces)?, [cut_word, cut_text]);
        let cut = cut[usize::from(table.flag(field::SPLITS_WORDS))];
        let mut tokens = Tokens::of(inputs[0].strings()?, pool, |text, tokens| cut(&model, text, tokens))?;
        let ids = Tensor::vector(&Vec::from_iter(tokens.ids.iter().map(|&id| i64::from(id))));
        let [starts, ends] = tokens.spans(DType::I64)?;
        Ok(vec![tokens.take_pieces()?, ids, tokens.row_splits(DType::I64)?, starts, ends])
    })
}

pub fn detokenize(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let table = Table::root(&inputs[2])?;
    ensure!(
        table.flag(field::CAN_DETOKENIZE),
        "its model has no vocabulary; build it with support_detokenization=True"
    );
    let (is_suffix, indicator) = (table.vector(field::IS_SUFFIX, 1)?, table.vector(field::SUFFIX_INDICATOR, 1)?);
    join_rows(&inputs[0], &inputs[1], |ids| {
        let mut text = Vec::new();
        for (place, &id) in ids.iter().enumerate() {
            let Some((piece, &is_suffix)) =
                table.string_at(field::VOCABULARY, id as usize)?.zip(is_suffix.get(id as usize))
            else {
                bail!("the id {id} is not in [0, {})", is_suffix.len())
            };
            match (place, is_suffix) {
                (0, 1..) => text.extend(indicator),
                (1.., 0) => text.push(b' '),
                _ => {}
            }
            text.extend(piece);
        }
        Ok(text)
    })
}
