//! The shapes that a user gives for inputs, in which a size may be a range.
//!
//! Each range is a symbol of an open program. Equal ranges in different inputs are the same symbol, so that
//! `ids=1..8x1..128` and `mask=1..8x1..128` have one shape in each call. Equal ranges within one input are independent.

use std::fmt;
use std::str::FromStr;

use tenrace_tensor::{Error, Result, ensure};

/// The sizes `least`, `least + step` and so on, up to `greatest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeRange {
    pub least: usize,
    pub greatest: usize,
    pub step: usize,
}

impl SizeRange {
    pub fn fixed(size: usize) -> SizeRange {
        SizeRange { least: size, greatest: size, step: 1 }
    }

    pub fn is_fixed(self) -> bool {
        self.least == self.greatest
    }

    /// How many sizes it has. Its symbol counts them from 1.
    pub fn count(self) -> usize {
        (self.greatest - self.least) / self.step + 1
    }

    pub fn size_at(self, symbol: usize) -> usize {
        self.least + (symbol - 1) * self.step
    }

    pub(crate) fn check(self) -> Result<()> {
        if self.is_fixed() {
            return Ok(());
        }
        ensure!(0 < self.least && self.least < self.greatest, "the range {self} must start at 1 or more, and rise");
        ensure!(i32::try_from(self.greatest).is_ok(), "the range {self} is too large");
        let is_even = self.step > 0 && (self.greatest - self.least).is_multiple_of(self.step);
        ensure!(is_even, "the steps of the range {self} do not lead to its end");
        Ok(())
    }
}

/// `8`, `1..32`, or with a step `64..512/32`.
impl FromStr for SizeRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<SizeRange> {
        let number = |text: &str| text.parse().map_err(|_| Error::invalid(format!("{text:?} is not a size")));
        let Some((least, rest)) = text.split_once("..") else { return Ok(SizeRange::fixed(number(text)?)) };
        let (greatest, step) = rest.split_once('/').unwrap_or((rest, "1"));
        let range = SizeRange { least: number(least)?, greatest: number(greatest)?, step: number(step)? };
        range.check()?;
        Ok(if range.is_fixed() { SizeRange::fixed(range.least) } else { range })
    }
}

impl fmt::Display for SizeRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.step {
            _ if self.is_fixed() => write!(f, "{}", self.least),
            1 => write!(f, "{}..{}", self.least, self.greatest),
            step => write!(f, "{}..{}/{step}", self.least, self.greatest),
        }
    }
}

/// A size that each call chooses. It is named after the first axis that has it.
#[derive(Clone, Debug)]
pub struct Symbol {
    pub input: String,
    pub axis: usize,
    pub range: SizeRange,
}

/// The shapes of some inputs, by name.
#[derive(Clone, Debug, Default)]
pub struct Shapes(pub Vec<(String, Vec<SizeRange>)>);

impl Shapes {
    /// The symbols, and for each axis of each input the number of its symbol if it has one.
    fn numbered(&self) -> (Vec<Symbol>, Vec<Vec<Option<usize>>>) {
        let mut symbols: Vec<Symbol> = Vec::new();
        let mut numbers = Vec::new();
        for (input, ranges) in &self.0 {
            let mut own = Vec::new();
            for (axis, &range) in ranges.iter().enumerate() {
                let is_free = |&number: &usize| symbols[number].range == range && !own.contains(&Some(number));
                let mut number = (0..symbols.len()).find(is_free);
                if number.is_none() && !range.is_fixed() {
                    number = Some(symbols.len());
                    symbols.push(Symbol { input: input.clone(), axis, range });
                }
                own.push(number);
            }
            numbers.push(own);
        }
        (symbols, numbers)
    }

    pub fn symbols(&self) -> Vec<Symbol> {
        self.numbered().0
    }

    /// The shapes where the symbols have these `values`.
    pub fn at(&self, values: &[usize]) -> Vec<(String, Vec<usize>)> {
        let mut shapes = Vec::new();
        for ((input, ranges), numbers) in self.0.iter().zip(self.numbered().1) {
            let size = |(range, number): (&SizeRange, Option<usize>)| range.size_at(number.map_or(1, |n| values[n]));
            shapes.push((input.clone(), ranges.iter().zip(numbers).map(size).collect()));
        }
        shapes
    }

    /// The shapes with each size at its greatest.
    pub fn greatest(&self) -> Vec<(String, Vec<usize>)> {
        self.at(&Vec::from_iter(self.symbols().iter().map(|symbol| symbol.range.count())))
    }
}
