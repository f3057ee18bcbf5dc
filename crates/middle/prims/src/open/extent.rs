//! Sizes that are known only in a call, and where a tensor of such sizes lies in memory.

use std::fmt;

/// `constant + Σ slope * symbol`. A *symbol* is a number that each call gives, such as the size of its batch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    pub constant: i64,
    /// Each symbol that it depends on, ascending, with its slope. No slope is 0.
    pub terms: Vec<(usize, i64)>,
}

impl Extent {
    pub fn fixed(constant: i64) -> Extent {
        Extent { constant, terms: Vec::new() }
    }

    pub fn symbol(symbol: usize) -> Extent {
        Extent { constant: 0, terms: vec![(symbol, 1)] }
    }

    pub fn is_fixed(&self) -> bool {
        self.terms.is_empty()
    }

    /// Whether it never shrinks as a symbol grows, so that it is greatest at the capacities.
    pub fn is_monotone(&self) -> bool {
        self.terms.iter().all(|&(_, slope)| slope > 0)
    }

    /// Its value where the symbols have these `sizes`.
    pub fn at(&self, sizes: &[usize]) -> i64 {
        self.constant + self.terms.iter().map(|&(symbol, slope)| slope * sizes[symbol] as i64).sum::<i64>()
    }

    pub fn plus(&self, other: &Extent) -> Extent {
        let mut terms = self.terms.clone();
        for &(symbol, slope) in &other.terms {
            match terms.binary_search_by_key(&symbol, |&(own, _)| own) {
                Ok(place) => terms[place].1 += slope,
                Err(place) => terms.insert(place, (symbol, slope)),
            }
        }
        terms.retain(|&(_, slope)| slope != 0);
        Extent { constant: self.constant + other.constant, terms }
    }

    pub fn minus(&self, other: &Extent) -> Extent {
        self.plus(&other.times(-1))
    }

    pub fn offset(&self, amount: i64) -> Extent {
        Extent { constant: self.constant + amount, terms: self.terms.clone() }
    }

    pub fn times(&self, factor: i64) -> Extent {
        let terms = self.terms.iter().filter(|_| factor != 0).map(|&(symbol, slope)| (symbol, slope * factor));
        Extent { constant: self.constant * factor, terms: terms.collect() }
    }

    /// The quotient, if it is whole for every value of the symbols.
    pub fn divided_by(&self, divisor: i64) -> Option<Extent> {
        if self.constant % divisor != 0 || self.terms.iter().any(|&(_, slope)| slope % divisor != 0) {
            return None;
        }
        let terms = self.terms.iter().map(|&(symbol, slope)| (symbol, slope / divisor));
        Some(Extent { constant: self.constant / divisor, terms: terms.collect() })
    }
}

/// As in `12 s0 + 1`.
impl fmt::Display for Extent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        for &(symbol, slope) in &self.terms {
            parts.push(if slope == 1 { format!("s{symbol}") } else { format!("{slope} s{symbol}") });
        }
        if self.constant != 0 || parts.is_empty() {
            parts.push(self.constant.to_string());
        }
        out.write_str(&parts.join(" + "))
    }
}

/// One axis of a [`Layout`]. Memory has room for `capacity` indices, and a call uses the first `extent` of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Factor {
    pub capacity: usize,
    pub extent: Extent,
}

/// Which elements of a row-major array at capacity a call uses. The others are *padding*, and may hold anything.
///
/// A tensor `[batch, length, 384]`, with room for 16 sequences of 256 tokens, has two factors:
///
/// ```text
/// capacity 16           extent batch
/// capacity 256 * 384    extent length * 384
/// ```
///
/// A fixed axis is merged into the factor before it, since together they still use a prefix of their capacity. So only
/// the first factor can be fixed, and two arrays that use the same elements have equal layouts whatever their shapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout(Vec<Factor>);

impl Layout {
    pub fn fixed(size: usize) -> Layout {
        Layout::single(size, Extent::fixed(size as i64))
    }

    pub fn single(capacity: usize, extent: Extent) -> Layout {
        let mut layout = Layout::default();
        layout.push(Factor { capacity, extent });
        layout
    }

    /// The layout of the array whose axes are `parts`, outermost first.
    pub fn of_axes<'a>(parts: impl IntoIterator<Item = &'a Layout>) -> Layout {
        let mut layout = Layout::default();
        for factor in parts.into_iter().flat_map(Layout::factors) {
            layout.push(factor.clone());
        }
        layout
    }

    /// Adds an innermost axis.
    pub fn push(&mut self, factor: Factor) {
        match self.0.last_mut() {
            _ if factor.extent == Extent::fixed(1) => {}
            Some(outer) if factor.extent.is_fixed() => {
                outer.capacity *= factor.capacity;
                outer.extent = outer.extent.times(factor.capacity as i64);
            }
            _ => self.0.push(factor),
        }
    }

    pub fn factors(&self) -> &[Factor] {
        &self.0
    }

    pub fn is_open(&self) -> bool {
        self.0.iter().any(|factor| !factor.extent.is_fixed())
    }

    /// This layout, unless it has no padding.
    pub fn if_open(self) -> Option<Layout> {
        if self.is_open() { Some(self) } else { None }
    }

    /// How many elements a call uses, where those are a prefix of the memory.
    pub fn prefix(&self) -> Option<Extent> {
        match &self.0[..] {
            [] => Some(Extent::fixed(1)),
            [only] => Some(only.extent.clone()),
            _ => None,
        }
    }

    pub fn capacity(&self) -> usize {
        self.0.iter().map(|factor| factor.capacity).product()
    }

    /// How many elements a call with these `sizes` uses.
    pub fn count_at(&self, sizes: &[usize]) -> usize {
        self.0.iter().map(|factor| factor.extent.at(sizes).max(0) as usize).product()
    }

    /// The same elements as axes with these capacities, or `None` if a boundary would fall among a call's padding.
    pub fn split(&self, capacities: &[usize]) -> Option<Vec<Layout>> {
        let mut rest: Vec<Factor> = self.0.iter().rev().cloned().collect();
        let mut axes = Vec::new();
        for &capacity in capacities {
            let mut axis = Layout::default();
            let mut wanted = capacity;
            while wanted > 1 {
                let mut factor = rest.pop()?;
                if factor.capacity > wanted && factor.capacity.is_multiple_of(wanted) {
                    let inner = factor.capacity / wanted;
                    rest.push(Factor { capacity: inner, extent: Extent::fixed(inner as i64) });
                    factor = Factor { capacity: wanted, extent: factor.extent.divided_by(inner as i64)? };
                }
                if !wanted.is_multiple_of(factor.capacity) {
                    return None;
                }
                wanted /= factor.capacity;
                axis.push(factor);
            }
            axes.push(axis);
        }
        Some(axes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens() -> [Layout; 3] {
        [Layout::single(16, Extent::symbol(0)), Layout::single(256, Extent::symbol(1)), Layout::fixed(384)]
    }

    #[test]
    fn heads_split_off_and_rows_merge_without_moving_an_element() {
        let [batch, length, width] = tokens();
        let flat = Layout::of_axes(&tokens());
        assert_eq!(flat.count_at(&[3, 7]), 3 * 7 * 384);
        let heads = [batch.clone(), length.clone(), Layout::fixed(12), Layout::fixed(32)];
        assert_eq!(flat.split(&[16, 256, 12, 32]).unwrap(), heads);
        assert_eq!(flat.split(&[16 * 256, 384]).unwrap(), [Layout::of_axes([&batch, &length]), width]);
    }

    #[test]
    fn an_open_axis_is_not_split_unless_every_size_divides() {
        assert_eq!(Layout::of_axes(&tokens()).split(&[16, 128, 2, 384]), None);
        let even = Layout::single(64, Extent::symbol(0).times(2));
        assert_eq!(even.split(&[32, 2]).unwrap(), [Layout::single(32, Extent::symbol(0)), Layout::fixed(2)]);
    }
}
