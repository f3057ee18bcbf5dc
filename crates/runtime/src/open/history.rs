//! The sizes that calls have brought, and the symbols that explain how they vary.
//!
//! Sizes that have moved together get one symbol, since ops usually need them to. For three calls:
//!
//! ```text
//! ids          [2, 9]    [4, 31]   [1, 12]    is [s0, s1]
//! mask         [2, 9]    [4, 31]   [1, 12]    is [s0, s1]
//! row_splits   [3]       [5]       [2]        is [s0 + 1]
//! ```
//!
//! That is only a guess. Each call is checked against it, and one that breaks it leads to a better guess.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tenrace_prims::open::Extent;
use tenrace_tensor::{DType, Result, ensure};

use crate::frame::{Frame, Slot};

const MOST_CALLS: usize = 32;
const MOST_SYMBOLS: usize = 64;
/// A longer tensor of integers is data, and not a list of sizes.
const MOST_VALUES: usize = 8;

/// One input of one call.
struct Seen {
    dtype: DType,
    shape: Vec<usize>,
    /// Its elements, if it may be a list of sizes.
    values: Option<Vec<i64>>,
}

/// The latest calls, oldest first. Their inputs have the same types and ranks.
#[derive(Default)]
pub(crate) struct History(VecDeque<FxHashMap<Slot, Seen>>);

/// By how much a size changes when its symbol does by one. A strided layer needs more than one, since its padding depends
/// on the remainder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Steps {
    One,
    /// As much as divides all the changes seen.
    Largest,
    /// This much for the axes of a picture or a sequence, which keep the remainder that they have in the latest call.
    Stride(i64),
}

/// Where a number is found among a stage's inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    Axis(Slot, usize),
    Element(Slot, usize),
}

/// The number at `position` is `step * symbol + remainder`.
pub(super) struct Symbol {
    pub position: Position,
    pub step: i64,
    pub remainder: i64,
    /// The greatest value that it has had.
    pub greatest: usize,
}

pub(super) struct Explanation {
    pub symbols: Vec<Symbol>,
    /// One for each position that was asked about.
    pub extents: Vec<Extent>,
}

impl History {
    pub(super) fn record(&mut self, slots: &[Slot], frame: &Frame) {
        let mut call = FxHashMap::default();
        for &slot in slots {
            let tensor = frame.get(slot);
            let may_be_sizes = matches!(tensor.dtype(), DType::I32 | DType::I64) && tensor.len() <= MOST_VALUES;
            let values = if may_be_sizes { tensor.to_i64s().ok() } else { None };
            call.insert(slot, Seen { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), values });
        }
        let kind = |seen: &Seen| (seen.dtype, seen.shape.len());
        self.0.retain(|earlier| slots.iter().all(|slot| kind(&earlier[slot]) == kind(&call[slot])));
        if self.0.len() == MOST_CALLS {
            self.0.pop_front();
        }
        self.0.push_back(call);
    }

    pub fn calls(&self) -> usize {
        self.0.len()
    }

    /// Whether an axis that varies has no elements in the latest call. No open program takes that.
    pub(super) fn is_latest_empty(&self) -> bool {
        let mut inputs = self.0.back().into_iter().flatten();
        inputs.any(|(&slot, seen)| seen.shape.contains(&0) && self.has_varying_shape(slot))
    }

    pub fn has_varying_shape(&self, slot: Slot) -> bool {
        self.0.iter().any(|call| call[&slot].shape != self.0[0][&slot].shape)
    }

    /// Whether the input in `slot` has always been a few integers, none of them negative where it varies.
    pub(super) fn may_be_sizes(&self, slot: Slot) -> bool {
        let is_size = |(element, &value): (usize, &i64)| {
            let numbers = self.numbers(Position::Element(slot, element));
            numbers.iter().all(|&other| other == value)
                || numbers.iter().all(|&other| i32::try_from(other).is_ok_and(|n| n >= 0))
        };
        let values = self.0[0][&slot].values.as_ref();
        !self.has_varying_shape(slot) && values.is_some_and(|values| values.iter().enumerate().all(is_size))
    }

    /// The number at `position` in each call.
    fn numbers(&self, position: Position) -> Vec<i64> {
        let number = |call: &FxHashMap<Slot, Seen>| match position {
            Position::Axis(slot, axis) => call[&slot].shape[axis] as i64,
            Position::Element(slot, element) => call[&slot].values.as_ref().map_or(0, |values| values[element]),
        };
        self.0.iter().map(number).collect()
    }

    /// The fewest symbols of which the numbers at `positions` have been linear functions.
    pub(super) fn explain(&self, positions: &[Position], steps: Steps) -> Result<Explanation> {
        let numbers = Vec::from_iter(positions.iter().map(|&position| self.numbers(position)));
        let least = |numbers: &[i64]| numbers.iter().copied().min().unwrap_or(0);
        let greatest = |numbers: &[i64]| numbers.iter().copied().max().unwrap_or(0);
        // The number that varies least comes first, so that the others are whole multiples of it. Axes come before values.
        let mut order = Vec::from_iter(0..positions.len());
        order.sort_by_key(|&place| {
            let is_element = matches!(positions[place], Position::Element(..));
            (greatest(&numbers[place]) - least(&numbers[place]), is_element, least(&numbers[place]))
        });

        let mut symbols = Vec::new();
        let mut values_of_symbols: Vec<Vec<i64>> = Vec::new();
        let mut extents = vec![Extent::fixed(0); positions.len()];
        for place in order {
            let own = &numbers[place];
            let mut known = values_of_symbols.iter().enumerate();
            if least(own) == greatest(own) {
                extents[place] = Extent::fixed(own[0]);
            } else if let Some(extent) = known.find_map(|(symbol, values)| linear_in(own, symbol, values)) {
                extents[place] = extent;
            } else {
                extents[place] = Extent::symbol(symbols.len());
                symbols.push(Symbol::new(positions[place], own, steps));
                values_of_symbols.push(own.clone());
            }
        }
        ensure!(symbols.len() <= MOST_SYMBOLS, "more than {MOST_SYMBOLS} sizes vary independently");
        ensure!(steps == Steps::One || symbols.iter().any(|symbol| symbol.step > 1), "all sizes change by ones");
        // So far each symbol has stood for the number at its position.
        for extent in &mut extents {
            for (symbol, slope) in &mut extent.terms {
                extent.constant += *slope * symbols[*symbol].remainder;
                *slope *= symbols[*symbol].step;
            }
        }
        Ok(Explanation { symbols, extents })
    }
}

impl Symbol {
    /// The symbol for a position that has had the `numbers`, not all the same.
    fn new(position: Position, numbers: &[i64], steps: Steps) -> Symbol {
        let latest = numbers[numbers.len() - 1];
        let step = match (steps, position) {
            (Steps::Largest, _) => numbers.iter().fold(0, |step, &n| greatest_common_divisor(step, (n - latest).abs())),
            (Steps::Stride(stride), Position::Axis(_, 1..)) => stride,
            _ => 1,
        };
        // The symbol is 1 for the least positive number with this remainder.
        let remainder = (latest - 1).rem_euclid(step) + 1 - step;
        let greatest = numbers.iter().map(|&number| (number - remainder) / step).max().unwrap_or(1);
        Symbol { position, step, remainder, greatest: greatest as usize }
    }
}

/// `numbers` as a rising linear function of `symbol`, which has had the `values`, not all the same.
fn linear_in(numbers: &[i64], symbol: usize, values: &[i64]) -> Option<Extent> {
    let other = values.iter().position(|&value| value != values[0])?;
    let slope = (numbers[other] - numbers[0]) / (values[other] - values[0]);
    let constant = numbers[0] - slope * values[0];
    let fits = numbers.iter().zip(values).all(|(&number, &value)| number == slope * value + constant);
    // A line passes through any two points. With so few, only a multiple or a number that is off by one is believed.
    let has_three_points = values.iter().any(|&value| value != values[0] && value != values[other]);
    let is_credible = has_three_points || constant == 0 || (slope == 1 && constant.abs() == 1);
    if slope > 0 && fits && is_credible { Some(Extent::symbol(symbol).times(slope).offset(constant)) } else { None }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
