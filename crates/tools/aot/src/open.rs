//! Compiles for ranges of sizes: the open program, and the arithmetic on sizes that its wrappers do.
//!
//! A wrapper takes each size as a parameter, checks it, and passes the symbols on in an array called `sizes`. The
//! expressions here are valid in both C and Rust, where every number is a 64-bit signed integer.

use tenrace_prims::Program;
use tenrace_prims::open::{Extent, LEAST_CAPACITY, Layout, Open, generalise};
use tenrace_tensor::{Result, ensure};

use crate::shapes::{Shapes, Symbol};
use crate::whole::{Entry, Whole};

/// The open program of the signature at `index`, which holds for all of `shapes`.
pub(crate) fn lower(entry: Entry, shapes: &Shapes) -> Result<Program> {
    let symbols = shapes.symbols();
    let capacities = Vec::from_iter(symbols.iter().map(|symbol| symbol.range.count().max(LEAST_CAPACITY)));
    let program = generalise(&capacities, &mut |values| Whole::probe(entry, &shapes.at(values)));
    let advice = "give one size, or a range in steps that its strides divide, as in 64..512/32";
    let program = program.map_err(|error| error.within(format_args!("it cannot take a range of sizes ({advice})")))?;
    let floors = program.open().map_or(&[][..], |open| &open.domain.floors);
    for (Symbol { input, axis, range }, &floor) in symbols.iter().zip(floors) {
        let least = range.size_at(floor);
        ensure!(floor == 1, "small sizes of axis {axis} of '{input}' need other code; start its range at {least}");
    }
    Ok(program)
}

/// A size that each call gives.
pub(crate) struct SizeParameter {
    pub identifier: String,
    pub symbol: Symbol,
}

impl SizeParameter {
    /// Whether the parameter, which is unsigned, is outside its range.
    pub fn is_refused(&self) -> String {
        let (name, range) = (&self.identifier, self.symbol.range);
        let outside = format!("{name} < {} || {name} > {}", range.least, range.greatest);
        if range.step == 1 { outside } else { format!("{outside} || ({name} - {}) % {} != 0", range.least, range.step) }
    }

    /// The value of its symbol, which is unsigned too.
    pub fn symbol_value(&self) -> String {
        let (name, range) = (&self.identifier, self.symbol.range);
        if range.least == 1 && range.step == 1 {
            name.clone()
        } else {
            format!("({name} - {}) / {} + 1", range.least, range.step)
        }
    }
}

/// `extent` in terms of the array `sizes`.
fn extent_text(extent: &Extent) -> String {
    let mut terms = Vec::new();
    for &(symbol, slope) in &extent.terms {
        terms.push(if slope == 1 { format!("sizes[{symbol}]") } else { format!("{slope} * sizes[{symbol}]") });
    }
    if extent.constant != 0 || terms.is_empty() {
        terms.push(extent.constant.to_string());
    }
    terms.join(" + ")
}

/// The size of an axis in terms of the array `sizes`.
pub(crate) fn size_text(axis: &Layout) -> String {
    match axis.prefix() {
        Some(extent) => extent_text(&extent),
        None => Vec::from_iter(axis.factors().iter().map(|it| format!("({})", extent_text(&it.extent)))).join(" * "),
    }
}

/// The tests of which any refuses a call whose sizes are each in range, as when one may not exceed another.
pub(crate) fn conflicts(open: &Open) -> Vec<String> {
    open.domain.constraints.iter().map(|constraint| format!("{} < 0", extent_text(constraint))).collect()
}
