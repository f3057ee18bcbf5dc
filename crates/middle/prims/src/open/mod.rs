//! Open programs: one program for a whole range of shapes.
//!
//! The primitives keep static shapes. An open program is an ordinary one, made for the *capacity* of each open axis,
//! together with a table that says how much of each value a call uses. A back end that runs every loop only over that
//! part computes just what the program for the call's own shapes would.
//!
//! Lowering knows nothing of symbols, so the table is found by experiment. The same ops are lowered for several sizes,
//! and each such lowering is a *probe*. For the mean of each row of `x[n, 4]`, transposed:
//!
//! ```text
//! n = 16, the capacity       n = 15                     n = 11                     so
//! t = transpose x  [4, 16]   t = transpose x  [4, 15]   t = transpose x  [4, 11]   t is [4, n]
//! s = reduce t     [4]       s = reduce t     [4]       s = reduce t     [4]       the sum has n terms
//! c = constant 16            c = constant 15            c = constant 11            c is n
//! y = div s, c     [4]       y = div s, c     [4]       y = div s, c     [4]
//! ```
//!
//! The first two probes give each number as a function of the symbols, and the third tests it. Four things turn that
//! evidence into a program that can be trusted.
//!
//! - `axes` does not take the shapes from the probes. It infers them from the inputs, op by op, and notes the
//!   inequalities under which each op stays inside its operands. So no call in the [`Domain`] reads padding.
//! - Lowering reports each size on which it did anything but add and multiply, such as a remainder. None may vary.
//! - It also reports each comparison of sizes, such as one that clamps a slice, as a *margin*. A call is in the domain
//!   only if every margin has the sign that it had in the probes.
//! - What is left are special cases of small sizes, which `floor` finds by a last probe, at the least sizes.

mod axes;
mod extent;
mod floor;
mod probes;

use std::collections::HashMap;
use std::sync::Arc;

use tenrace_ir::{Op, Value};
use tenrace_tensor::{Result, Tensor};

pub use self::extent::{Extent, Factor, Layout};
use self::probes::Probes;
use crate::Program;

/// What a lowering for some sizes gives. It must come from a [probing builder](crate::Builder::probing).
pub struct Probe {
    pub program: Program,
    /// The values of the program's last arguments. They stand for sizes that the model asks of its tensors.
    pub size_arguments: Vec<Tensor>,
    /// The values that decided what was built, other than through sums and products.
    pub decisive: Vec<Tensor>,
    /// The differences whose signs decided what was built, as where a slice is clamped. Zero goes with either sign.
    pub margins: Vec<i64>,
}

/// The sizes for which an open program holds.
#[derive(Clone, Debug)]
pub struct Domain {
    /// The least and the greatest size of each symbol.
    pub floors: Vec<usize>,
    pub capacities: Vec<usize>,
    /// None of these may be negative.
    pub constraints: Vec<Extent>,
}

impl Domain {
    pub fn contains(&self, sizes: &[usize]) -> bool {
        let is_in_range = |symbol: usize| (self.floors[symbol]..=self.capacities[symbol]).contains(&sizes[symbol]);
        sizes.len() == self.capacities.len()
            && (0..sizes.len()).all(is_in_range)
            && self.constraints.iter().all(|constraint| constraint.at(sizes) >= 0)
    }

    /// Raises the floors to meet the constraints on single symbols, and drops the constraints that are then implied.
    fn simplify(&mut self) {
        for constraint in &self.constraints {
            if let [(symbol, slope @ 1..)] = constraint.terms[..] {
                let least = (-constraint.constant).max(0).unsigned_abs().div_ceil(slope.unsigned_abs());
                self.floors[symbol] = self.floors[symbol].max(least as usize);
            }
        }
        let least = |constraint: &Extent| {
            let mut corner = self.floors.clone();
            for &(symbol, _) in constraint.terms.iter().filter(|&&(_, slope)| slope < 0) {
                corner[symbol] = self.capacities[symbol];
            }
            constraint.at(&corner)
        };
        let mut kept: Vec<Extent> = Vec::new();
        for constraint in &self.constraints {
            if least(constraint) < 0 && !kept.contains(constraint) {
                kept.push(constraint.clone());
            }
        }
        self.constraints = kept;
    }
}

/// One axis of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    /// It has several factors where a reshape has merged open axes.
    pub layout: Layout,
    /// The value is the same all along the axis, as after a broadcast, and only its size is known: the order of the
    /// factors is a guess. Such an axis is computed in full, so that it is right under any order.
    pub is_guess: bool,
}

impl Axis {
    /// The indices for which a value must be computed.
    pub fn computed_layout(&self) -> Layout {
        if self.is_guess { Layout::fixed(self.layout.capacity()) } else { self.layout.clone() }
    }
}

/// A number that is the product of some extents.
pub type Product = Vec<Extent>;

/// What makes a program open.
pub struct Open {
    pub domain: Domain,
    /// How many arguments a call gives. The others are among `numbers`.
    pub inputs: usize,
    /// The axes of each value.
    axes: HashMap<Value, Vec<Axis>>,
    /// The elements of each constant that varies with the symbols, and of each size argument.
    numbers: HashMap<Value, Vec<Product>>,
    /// Where each slice starts.
    starts: HashMap<Op, Vec<Extent>>,
}

impl Open {
    pub fn axes(&self, value: Value) -> &[Axis] {
        &self.axes[&value]
    }

    /// The elements of `value` that mean something.
    pub fn layout(&self, value: Value) -> Layout {
        Layout::of_axes(self.axes(value).iter().map(|axis| &axis.layout))
    }

    /// The elements of `value` that must be computed.
    pub fn computed_layout(&self, value: Value) -> Layout {
        Layout::of_axes(&Vec::from_iter(self.axes(value).iter().map(Axis::computed_layout)))
    }

    /// The elements of `value`, if it is a function of the symbols alone.
    pub fn numbers(&self, value: Value) -> Option<&[Product]> {
        self.numbers.get(&value).map(Vec::as_slice)
    }

    /// Whether the attributes of `op` are the same in every call.
    pub fn is_fixed(&self, op: Op) -> bool {
        self.starts.get(&op).is_none_or(|starts| starts.iter().all(Extent::is_fixed))
    }

    pub fn starts(&self, slice: Op) -> &[Extent] {
        &self.starts[&slice]
    }
}

/// The least capacity of a symbol. It leaves room for probes that are all different, and none of them special.
pub const LEAST_CAPACITY: usize = 8;

/// The open program for symbols up to `capacities`. `probe` lowers the ops for the sizes that it is given. An error
/// says why the ops need a program for each shape.
pub fn generalise(capacities: &[usize], probe: &mut dyn FnMut(&[usize]) -> Result<Probe>) -> Result<Program> {
    assert!(capacities.iter().all(|&capacity| capacity >= LEAST_CAPACITY));
    let probes = Probes::take(capacities, probe)?;
    let mut open = axes::infer(&probes)?;
    open.domain.constraints.extend(probes.margins()?);
    open.domain.floors = floor::find(&probes, &open, probe);
    open.domain.simplify();
    Ok(Program { open: Some(Arc::new(open)), ..probes.into_program() })
}
