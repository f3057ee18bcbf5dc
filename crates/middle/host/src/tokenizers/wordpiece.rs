//! WordPiece over a table: each word is cut, from the left, into the longest pieces that the vocabulary has.

use tenrace_ir::keys;
use tenrace_pool::Pool;
use tenrace_tensor::{DType, Result, Tensor};

use super::characters::first_character;
use super::tokens::Tokens;
use crate::node::Node;
use crate::operands::offsets;

/// Says whether a vocabulary has a piece.
type Vocabulary<'a> = dyn Fn(&[u8]) -> bool + Sync + 'a;

/// The attributes of `WordpieceTokenizeWithOffsets`. The runtime has its table.
pub struct Wordpiece {
    /// What a piece starts with unless it starts its word.
    suffix_indicator: Vec<u8>,
    max_bytes: i64,
    max_characters: usize,
    /// What stands for text that cannot be cut, unless that stands for itself.
    unknown: Option<Vec<u8>>,
    /// Only the characters that no piece starts with are unknown, and not their whole words.
    splits_unknown: bool,
    gives_splits: bool,
}

impl Wordpiece {
    pub fn new(node: Node) -> Result<Wordpiece> {
        let max_characters = usize::try_from(node.get(keys::MAX_CHARS_PER_TOKEN)?).ok().filter(|&count| count > 0);
        Ok(Wordpiece {
            suffix_indicator: node.bytes(keys::SUFFIX_INDICATOR)?,
            max_bytes: node.get(keys::MAX_BYTES_PER_WORD)?,
            max_characters: max_characters.unwrap_or(usize::MAX),
            unknown: node.get(keys::USE_UNKNOWN_TOKEN)?.then_some(node.bytes(keys::UNKNOWN_TOKEN)?),
            splits_unknown: node.get(keys::SPLIT_UNKNOWN_CHARACTERS)?,
            gives_splits: node
                .choice(keys::OUTPUT_ROW_PARTITION_TYPE, &[("row_lengths", false), ("row_splits", true)])?,
        })
    }

    pub fn tokenize(&self, words: &Tensor, has: &Vocabulary, pool: &Pool) -> Result<Vec<Tensor>> {
        let mut tokens = Tokens::of(words.strings()?, pool, |word, tokens| {
            self.cut(word, has, tokens);
            Ok(())
        })?;
        let rows = if self.gives_splits { tokens.row_splits(DType::I64) } else { offsets(DType::I64, &tokens.counts) };
        let [starts, ends] = tokens.spans(DType::I64)?;
        Ok(vec![tokens.take_pieces()?, rows?, starts, ends])
    }

    fn cut(&self, word: &[u8], has: &Vocabulary, tokens: &mut Tokens) {
        let unknown = self.unknown.as_deref();
        if word.len() as i64 > self.max_bytes {
            // TF Text gives the length of the token here, and not that of the word.
            let token = unknown.unwrap_or(word);
            return tokens.push_part(token, 0..token.len());
        }
        let (before, mut start) = (tokens.len(), 0);
        while start < word.len() {
            let mark = if start == 0 { &[][..] } else { &self.suffix_indicator };
            let (piece, length) = match self.longest_piece(mark, &word[start..], has) {
                Some(found) => found,
                None if self.splits_unknown => {
                    let character = &word[start..][..first_character(&word[start..]).1];
                    ([mark, unknown.unwrap_or(character)].concat(), character.len())
                }
                None => {
                    tokens.truncate(before);
                    start = 0;
                    (unknown.unwrap_or(word).to_vec(), word.len())
                }
            };
            tokens.pieces.push(piece);
            tokens.push_span(start..start + length);
            start += length;
        }
    }

    /// The longest piece that is `mark` and whole characters from the start of `rest`, and the length of those.
    fn longest_piece(&self, mark: &[u8], rest: &[u8], has: &Vocabulary) -> Option<(Vec<u8>, usize)> {
        let mut piece = [mark, rest].concat();
        let mut has_up_to = |&length: &usize| {
            piece.truncate(mark.len() + length);
            has(&piece)
        };
        let length = if rest.is_ascii() {
            (1..=rest.len().min(self.max_characters)).rfind(&mut has_up_to)
        } else {
            let next = |&at: &usize| (at < rest.len()).then(|| at + first_character(&rest[at..]).1);
            let ends = Vec::from_iter(std::iter::successors(next(&0), next).take(self.max_characters));
            ends.into_iter().rfind(&mut has_up_to)
        };
        Some((piece, length?))
    }
}
