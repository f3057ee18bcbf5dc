//! Byte-pair encoding. A text starts as its characters. The two neighbours that make the piece with the best score are
//! merged, the leftmost first, until no two make a piece:
//!
//! ```text
//! ▁ l o w e r  ->  ▁ l o w er  ->  ▁ lo w er  ->  ▁ low er  ->  ▁low er
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::model::Model;
use super::proto::PieceType;
use super::{Cut, is_cut_out};

/// A part of the text. It is kept at the index of its first byte.
#[derive(Clone, Copy, Default)]
struct Symbol {
    /// 0 once it has been merged into the one before.
    end: usize,
    previous: Option<usize>,
    is_frozen: bool,
}

/// A merge that was possible when it was noted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Merge {
    /// The bits of the score, so that they order as the scores do.
    rank: i32,
    start: Reverse<usize>,
    middle: usize,
    end: usize,
}

struct Merger<'a> {
    model: &'a Model,
    text: &'a [u8],
    symbols: Vec<Symbol>,
    merges: BinaryHeap<Merge>,
    /// A piece that is out of use may be a step to a longer one. If it is not, it is cut again, after this many bytes.
    seams: HashMap<i32, usize>,
}

impl Merger<'_> {
    /// Notes the merge of the symbol at `start` with the next.
    fn consider(&mut self, start: usize) {
        let Symbol { end: middle, is_frozen, .. } = self.symbols[start];
        let Some(next) = self.symbols.get(middle).filter(|next| !is_frozen && !next.is_frozen) else { return };
        let Some(id) = self.model.find(&self.text[start..next.end]) else { return };
        let piece = &self.model.pieces[id as usize];
        if is_cut_out(piece.ty()) {
            let bits = (piece.score + 0.0).to_bits() as i32;
            let rank = if bits < 0 { bits ^ i32::MAX } else { bits };
            self.merges.push(Merge { rank, start: Reverse(start), middle, end: next.end });
        }
        if piece.ty() == PieceType::Unused {
            self.seams.insert(id, middle - start);
        }
    }

    fn merge_all(&mut self) {
        while let Some(Merge { start: Reverse(start), middle, end, .. }) = self.merges.pop() {
            if self.symbols[start].end != middle || self.symbols[middle].end != end {
                continue;
            }
            self.symbols[start].end = end;
            self.symbols[middle].end = 0;
            if let Some(next) = self.symbols.get_mut(end) {
                next.previous = Some(start);
            }
            if let Some(previous) = self.symbols[start].previous {
                self.consider(previous);
            }
            self.consider(start);
        }
    }
}

pub fn cut(model: &Model, text: &[u8]) -> Cut {
    let symbols = vec![Symbol::default(); text.len()];
    let mut merger = Merger { model, text, symbols, merges: BinaryHeap::new(), seams: HashMap::default() };
    let (mut start, mut previous) = (0, None);
    while start < text.len() {
        let (length, is_frozen) = model.first_symbol(&text[start..]);
        merger.symbols[start] = Symbol { end: start + length, previous, is_frozen };
        if let Some(previous) = previous {
            merger.consider(previous);
        }
        (previous, start) = (Some(start), start + length);
    }
    merger.merge_all();

    let spans = merger.symbols.iter().enumerate().filter(|(_, symbol)| symbol.end > 0);
    let (mut pending, mut cut) = (Vec::from_iter(spans.map(|(start, symbol)| start..symbol.end).rev()), Cut::new());
    while let Some(span) = pending.pop() {
        let id = model.id(&text[span.clone()]);
        match merger.seams.get(&id) {
            Some(seam) => pending.extend([span.start + seam..span.end, span.start..span.start + seam]),
            None => cut.push((span, id)),
        }
    }
    cut
}
