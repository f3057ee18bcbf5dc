//! A model, checked and indexed.

use foldhash::HashMap;
use prost::Message;
use tenrace_tensor::{Error, Result, bail, ensure};

use super::normalizer::Normalizer;
use super::proto::{ModelProto, Piece, PieceType};
use super::trie::Trie;
use super::{Cut, character_length};

/// The time to cut a text grows with this. SentencePiece itself trains none over 512 characters.
const MAX_PIECE_BYTES: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    Unigram,
    Bpe,
    Words,
    Characters,
}

pub struct Model {
    pub algorithm: Algorithm,
    pub pieces: Vec<Piece>,
    ids: HashMap<Vec<u8>, i32>,
    /// The pieces that the unigram algorithm may choose.
    pub candidates: Trie,
    pub user_symbols: Trie,
    /// The least and the greatest score of a normal piece.
    pub scores: (f32, f32),
    pub unknown: i32,
    pub unknown_surface: String,
    /// The piece of each byte, or none if the model does not fall back on bytes.
    pub byte_ids: Vec<i32>,
    pub bos: String,
    pub eos: String,
    pub normalizer: Normalizer,
    pub denormalizer: Option<Normalizer>,
}

impl Model {
    pub fn new(bytes: &[u8]) -> Result<Model> {
        let ModelProto { pieces, trainer, normalizer, denormalizer } =
            Message::decode(bytes).map_err(Error::invalid)?;
        let trainer = trainer.unwrap_or_default();
        let algorithm = match trainer.model_type() {
            1 => Algorithm::Unigram,
            2 => Algorithm::Bpe,
            3 => Algorithm::Words,
            4 => Algorithm::Characters,
            other => return Err(Error::unsupported(format!("its model_type is {other}, which has no known meaning"))),
        };
        let Some(unknown) = pieces.iter().position(|piece| piece.ty() == PieceType::Unknown) else {
            bail!("it has no piece for unknown text")
        };
        let denormalizer = denormalizer.filter(|spec| !spec.precompiled_charsmap.is_empty());
        let mut model = Model {
            algorithm,
            pieces: Vec::new(),
            ids: HashMap::default(),
            candidates: Trie::default(),
            user_symbols: Trie::default(),
            scores: (f32::MAX, f32::MIN_POSITIVE),
            unknown: unknown as i32,
            unknown_surface: trainer.unknown_surface().into(),
            byte_ids: Vec::new(),
            bos: trainer.bos_piece().into(),
            eos: trainer.eos_piece().into(),
            normalizer: Normalizer::new(normalizer.unwrap_or_default(), trainer.treat_whitespace_as_suffix)?,
            denormalizer: denormalizer.map(|spec| Normalizer::new(spec, false)).transpose()?,
        };
        pieces.into_iter().try_for_each(|piece| model.add(piece))?;
        if trainer.byte_fallback {
            let ids = (0..=u8::MAX).map(|byte| model.defined_id(&format!("<0x{byte:02X}>")));
            model.byte_ids = ids.collect::<Result<_>>()?;
        }
        Ok(model)
    }

    fn add(&mut self, piece: Piece) -> Result<()> {
        let (id, ty) = (self.pieces.len() as i32, piece.ty());
        ensure!((1..=MAX_PIECE_BYTES).contains(&piece.text.len()), "piece {id} must have 1 to {MAX_PIECE_BYTES} bytes");
        ensure!(self.ids.insert(piece.text.clone(), id).is_none(), "piece {id} repeats an earlier one");
        if ty == PieceType::Normal {
            self.scores = (self.scores.0.min(piece.score), self.scores.1.max(piece.score));
        }
        if ty == PieceType::UserDefined {
            self.user_symbols.insert(&piece.text, id);
        }
        if self.algorithm == Algorithm::Unigram && matches!(ty, PieceType::Normal | PieceType::UserDefined) {
            self.candidates.insert(&piece.text, id);
        }
        self.pieces.push(piece);
        Ok(())
    }

    pub fn find(&self, piece: &[u8]) -> Option<i32> {
        self.ids.get(piece).copied()
    }

    pub fn id(&self, piece: &[u8]) -> i32 {
        self.find(piece).unwrap_or(self.unknown)
    }

    pub fn defined_id(&self, piece: &str) -> Result<i32> {
        self.find(piece.as_bytes()).ok_or_else(|| Error::invalid(format!("the model has no piece `{piece}`")))
    }

    pub fn piece(&self, id: i32) -> Result<&[u8]> {
        Ok(&self.pieces[crate::operands::index(id.into(), self.pieces.len(), "input")?].text)
    }

    /// The length of the user's symbol that `text` starts with, or else of its first character; and which it is.
    pub fn first_symbol(&self, text: &[u8]) -> (usize, bool) {
        self.user_symbols.longest_prefix(text).map_or((character_length(text), false), |length| (length, true))
    }

    /// Cuts `text` into parts whose lengths `first` tells, from what is left.
    pub fn cut_by(&self, text: &[u8], first: impl Fn(&[u8]) -> usize) -> Cut {
        let (mut cut, mut at) = (Cut::new(), 0);
        while at < text.len() {
            let end = at + first(&text[at..]);
            cut.push((at..end, self.id(&text[at..end])));
            at = end;
        }
        cut
    }
}
