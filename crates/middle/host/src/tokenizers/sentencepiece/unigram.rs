//! The unigram algorithm: of all ways to cut a text, the one whose pieces' scores have the greatest sum, by Viterbi's
//! method.

use super::model::Model;
use super::proto::PieceType;
use super::{Cut, character_length};

/// How far a character without a piece scores below the rarest piece.
const UNKNOWN_PENALTY: f32 = 10.0;

/// For each place in a text, the best way to cut what comes before it.
pub struct Lattice(Vec<Option<Best>>);

#[derive(Clone, Copy)]
pub struct Best {
    pub score: f32,
    /// Where its last piece starts.
    pub start: usize,
    pub id: i32,
}

impl Lattice {
    pub fn new(length: usize) -> Lattice {
        let mut best = vec![None; length + 1];
        best[0] = Some(Best { score: 0.0, start: 0, id: -1 });
        Lattice(best)
    }

    pub fn best(&self, end: usize) -> Option<Best> {
        self.0[end]
    }

    /// Of equal scores, the first stays. How they round decides between cuts that have the same pieces in another order.
    #[inline]
    pub fn offer(&mut self, start: usize, end: usize, id: i32, score: f64) {
        if self.0[end].is_none_or(|best| score > f64::from(best.score)) {
            self.0[end] = Some(Best { score: score as f32, start, id });
        }
    }

    /// The best cut of the whole text, which is empty if there is none.
    pub fn cut(&self) -> Cut {
        let (mut cut, mut end) = (Cut::new(), self.0.len() - 1);
        while let Some(Best { start, id, .. }) = self.0[end].filter(|_| end > 0) {
            cut.push((start..end, id));
            end = start;
        }
        cut.reverse();
        cut
    }
}

pub fn cut(model: &Model, text: &[u8]) -> Cut {
    let (least, greatest) = model.scores;
    let (mut lattice, mut start) = (Lattice::new(text.len()), 0);
    while start < text.len() {
        let so_far = lattice.best(start).map_or(0.0, |best| best.score);
        let (character, mut is_known) = (character_length(&text[start..]), false);
        for (length, id) in model.candidates.prefixes(&text[start..]) {
            let piece = &model.pieces[id as usize];
            let score = match piece.ty() {
                // More than any other cut of its text can reach.
                PieceType::UserDefined => f64::from(length as f32 * greatest) - 0.1,
                _ => f64::from(piece.score),
            };
            lattice.offer(start, start + length, id, score + f64::from(so_far));
            is_known |= length == character;
        }
        if !is_known {
            lattice.offer(start, start + character, model.unknown, (least - UNKNOWN_PENALTY + so_far).into());
        }
        start += character;
    }
    lattice.cut()
}
