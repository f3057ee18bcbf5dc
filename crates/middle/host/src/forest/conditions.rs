//! The conditions of all nodes, in forms that are quick to test.
//!
//! Most conditions read one *slot*: a feature as an unsigned integer, which is worked out once for each example. A number
//! becomes an integer of the same order. A missing one becomes the least or the greatest integer, so a feature has two
//! slots if its conditions differ on that. A category `c` becomes `c + 1`, and a missing one 0.

use std::ops::Range;

use foldhash::HashMap;
use tenrace_tensor::{Error, Result, bail, ensure};

use super::features::{Batch, Feature, Layout, Sort};
use super::proto::{self, Test};

/// A list of categories becomes a bitmap if its feature has no more than this.
const MAX_BITMAP_CATEGORIES: u32 = 1024;

#[derive(Clone, Copy)]
pub enum Condition {
    AtLeast {
        slot: u32,
        threshold: u32,
    },
    /// The slot's value picks a bit of [`Conditions::bits`], counting from the byte `start`.
    Among {
        slot: u32,
        start: u32,
    },
    /// One of [`Conditions::rare`].
    Rare(u32),
}

enum Rare {
    /// Whether the feature has one of these categories, which are sorted.
    Meets { feature: Feature, categories: Vec<u32>, if_missing: bool },
    /// Whether a weighted sum of numbers reaches a threshold.
    Oblique { terms: Vec<Term>, threshold: f32, if_missing: bool },
}

struct Term {
    feature: Feature,
    weight: f32,
    /// For a missing value. If it is NaN, such a value decides the condition.
    stand_in: f32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot {
    pub feature: Feature,
    /// What a missing value becomes.
    missing: u32,
}

pub struct Conditions {
    pub slots: Vec<Slot>,
    slot_numbers: HashMap<Slot, u32>,
    /// Its first byte is 0, for nodes that need a bit which is never set.
    pub bits: Vec<u8>,
    bitmap_starts: HashMap<Vec<u8>, u32>,
    rare: Vec<Rare>,
}

/// Integers that compare as the numbers do. None is 0, or the greatest.
#[inline]
fn ordered(number: f32) -> u32 {
    let bits = (number + 0.0).to_bits();
    if bits >> 31 == 0 { bits | 1 << 31 } else { !bits }
}

#[inline]
pub fn bit(bits: &[u8], start: u32, index: u32) -> bool {
    bits[start as usize + index as usize / 8] >> (index % 8) & 1 != 0
}

impl Conditions {
    pub fn new() -> Conditions {
        let (slot_numbers, bitmap_starts) = Default::default();
        Conditions { slots: Vec::new(), slot_numbers, bits: vec![0], bitmap_starts, rare: Vec::new() }
    }

    fn slot(&mut self, slot: Slot) -> u32 {
        *self.slot_numbers.entry(slot).or_insert_with(|| {
            self.slots.push(slot);
            self.slots.len() as u32 - 1
        })
    }

    /// No number reaches a threshold of NaN.
    fn at_least(&mut self, feature: Feature, threshold: f32, if_missing: bool) -> Result<Condition> {
        ensure!(matches!(feature.sort, Sort::Numerical | Sort::Boolean), "it takes categories for a number");
        let slot = self.slot(Slot { feature, missing: if if_missing { u32::MAX } else { 0 } });
        Ok(Condition::AtLeast { slot, threshold: if threshold.is_nan() { u32::MAX } else { ordered(threshold) } })
    }

    fn among(&mut self, feature: Feature, mut categories: Vec<u32>, if_missing: bool) -> Result<Condition> {
        ensure!(matches!(feature.sort, Sort::Categorical | Sort::Set), "it takes a number for a category");
        categories.retain(|&category| category < feature.categories);
        let is_dense =
            feature.categories <= MAX_BITMAP_CATEGORIES || feature.categories as usize / 32 <= categories.len();
        if feature.sort == Sort::Set || !is_dense {
            categories.sort_unstable();
            return Ok(self.add_rare(Rare::Meets { feature, categories, if_missing }));
        }
        let mut bitmap = vec![0; feature.categories as usize / 8 + 1];
        for value in categories.iter().map(|category| category + 1).chain(if_missing.then_some(0)) {
            bitmap[value as usize / 8] |= 1 << (value % 8);
        }
        let Ok(end) = u32::try_from(self.bits.len()) else { bail!("the forest's conditions take more than 4 GiB") };
        let start = *self.bitmap_starts.entry(bitmap).or_insert_with_key(|bitmap| {
            self.bits.extend(bitmap);
            end
        });
        Ok(Condition::Among { slot: self.slot(Slot { feature, missing: 0 }), start })
    }

    fn add_rare(&mut self, rare: Rare) -> Condition {
        self.rare.push(rare);
        Condition::Rare(self.rare.len() as u32 - 1)
    }

    fn oblique(&mut self, oblique: proto::Oblique, layout: &Layout, if_missing: bool) -> Result<Condition> {
        ensure!(oblique.columns.len() == oblique.weights.len(), "its sum needs a weight for each column");
        let mut terms = Vec::new();
        for (place, (&column, &weight)) in oblique.columns.iter().zip(&oblique.weights).enumerate() {
            let feature = layout.feature(column)?;
            ensure!(feature.sort == Sort::Numerical, "it sums the column {column}, which is not numerical");
            terms.push(Term { feature, weight, stand_in: oblique.stand_ins.get(place).copied().unwrap_or(f32::NAN) });
        }
        Ok(self.add_rare(Rare::Oblique { terms, threshold: oblique.threshold, if_missing }))
    }

    pub fn add(&mut self, split: proto::Split, layout: &Layout, columns: &[proto::Column]) -> Result<Condition> {
        let (feature, if_missing) = (layout.feature(split.column)?, split.if_missing);
        let test = split.condition.and_then(|condition| condition.test);
        match test.ok_or_else(|| Error::unsupported("its condition is of a kind that is not supported"))? {
            Test::IsMissing(()) => match feature.sort {
                Sort::Numerical | Sort::Boolean => self.at_least(feature, f32::NAN, true),
                Sort::Categorical | Sort::Set => self.among(feature, Vec::new(), true),
            },
            Test::AtLeast(threshold) => self.at_least(feature, threshold.value, if_missing),
            Test::IsTrue(()) => self.at_least(feature, 0.5, if_missing),
            Test::BinAtLeast(bin) => {
                let boundaries = columns[split.column as usize].discretized.as_ref().map(|spec| &spec.boundaries);
                let start = |bin: usize| boundaries.and_then(|boundaries| boundaries.get(bin - 1).copied());
                let threshold =
                    if bin.value > 0 { start(bin.value as usize).unwrap_or(f32::NAN) } else { -f32::INFINITY };
                self.at_least(feature, threshold, if_missing)
            }
            Test::InList(list) => self.among(feature, list.categories.iter().map(|&c| c as u32).collect(), if_missing),
            Test::InBitmap(bitmap) => {
                let count = u32::try_from(bitmap.bits.len().saturating_mul(8)).unwrap_or(u32::MAX);
                self.among(feature, (0..count).filter(|&index| bit(&bitmap.bits, 0, index)).collect(), if_missing)
            }
            Test::Oblique(oblique) => self.oblique(oblique, layout, if_missing),
        }
    }

    /// How many values [`Conditions::values`] gives for each example. A leaf reads the first, so there is always one.
    pub fn stride(&self) -> usize {
        self.slots.len().max(1)
    }

    /// The values of all slots, for one example after another.
    pub fn values(&self, batch: &Batch, rows: Range<usize>) -> Vec<u32> {
        let mut values = vec![0; rows.len() * self.stride()];
        for (row, values) in rows.zip(values.chunks_mut(self.stride())) {
            for (value, &Slot { feature, missing }) in values.iter_mut().zip(&self.slots) {
                let present = match feature.sort {
                    Sort::Categorical => batch.categories(feature, row).and_then(|mut one| one.next()).map(|c| c + 1),
                    _ => Some(batch.number(feature, row)).filter(|number| !number.is_nan()).map(ordered),
                };
                *value = present.unwrap_or(missing);
            }
        }
        values
    }

    pub fn rare_holds(&self, index: u32, batch: &Batch, row: usize) -> bool {
        match &self.rare[index as usize] {
            Rare::Meets { feature, categories, if_missing } => match batch.categories(*feature, row) {
                Some(mut own) => own.any(|category| categories.binary_search(&category).is_ok()),
                None => *if_missing,
            },
            Rare::Oblique { terms, threshold, if_missing } => {
                let mut sum = 0.0;
                for term in terms {
                    let given = batch.number(term.feature, row);
                    let number = if given.is_nan() { term.stand_in } else { given };
                    if number.is_nan() {
                        return *if_missing;
                    }
                    sum += term.weight * number;
                }
                sum >= *threshold
            }
        }
    }
}
