//! Finds the bands that may leave out the keys which a mask removes.
//!
//! A mask makes some scores so low that the softmax gives them a weight of exactly zero. Under a causal or a padding
//! mask those are the last columns of a band, and [its code](crate::emit::masks) finds out how many they are. This
//! file proves that all the stages may then stop before those columns. It follows what such a column holds:
//!
//! ```text
//! s = q k' * scale + mask      Score       far below the row's maximum, which the code checks
//! m = max(s)                   Maximum     is the same without the column
//! e = exp(s - m)               Power       is zero in the column
//! r = 1 / sum(e)               Finite      is the same without it, and the sum is at least 1
//! p = e * r                    Zero
//! y = p v                                  is the same without it if v is finite, which the code checks
//! ```
//!
//! A NaN among the other scores makes the row's whole result NaN, with the column or without.

use foldhash::HashMap;
use tenrace_prims::open::Extent;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::DType;

use super::bands::Bands;
use super::kernel::Kernel;
use super::tiling::column_loop;
use crate::buffer::BufferId;
use crate::nests::{Address, ExprId, Nest, OpenLoop, Term};

/// With fewer keys than this, looking for masked ones costs as much as it saves.
const FEWEST_KEYS: usize = 128;
/// The search has code for each column of the values.
const MOST_VALUE_COLUMNS: usize = 1024;

/// What a value is in a column that the mask removes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Masked {
    Score,
    /// The score less the maximum.
    Shifted,
    Power,
    Zero,
    Maximum,
    /// The sum of the powers.
    Total,
    Finite,
    Unknown,
}

/// Whether the stages of `bands` are a masked product, a softmax and a product.
pub fn can_skip(bands: &Bands) -> bool {
    let [Kernel::Tiles(first, _), between @ .., Kernel::Tiles(last, tiling)] = &bands.stages[..] else { return false };
    let [scores] = &first.stores[..] else { return false };
    let keys = first.extents[column_loop(first)];
    let has_plain_loops = |nest: &Nest, other_loop: usize| {
        let are_floats = |ids: [ExprId; 2]| ids.iter().all(|&id| nest.exprs[id].dtype == DType::F32);
        let is_on_floats = nest.factors().is_some_and(are_floats);
        is_on_floats && nest.extents.len() == bands.shared + 2 && nest.open[other_loop].is_none()
    };
    if keys < FEWEST_KEYS
        || first.exprs[scores.value].dtype != DType::F32
        || !has_plain_loops(first, bands.shared + 1)
        || !has_plain_loops(last, bands.shared)
    {
        return false;
    }
    if last.extents[column_loop(last)] > MOST_VALUE_COLUMNS
        || !is_monotonic(first, scores.value)
        || !has_mask(first, scores.value)
    {
        return false;
    }

    let mut proof = Proof { bands, first, locals: HashMap::default() };
    proof.store(&scores.to, Masked::Score, column_loop(first)).is_some()
        && between.iter().flat_map(Kernel::nests).all(|nest| proof.follow(nest).is_some())
        && proof.ends_in(last, tiling.left_factor(last))
}

/// Makes the loops over the keys open in `stages`, which are those of `bands`, so that they take their extent from the
/// band.
pub fn open_key_loops(bands: &Bands, stages: &mut [Kernel]) {
    for (place, stage) in stages.iter_mut().enumerate() {
        let is_product = matches!(stage, Kernel::Tiles(..));
        for nest in stage.nests_mut() {
            // The keys are the columns of the first product, and the terms of the last.
            let dim = if is_product { Some(bands.shared + usize::from(place > 0)) } else { key_loop(bands, nest) };
            if let Some(dim) = dim {
                nest.open[dim] = Some(OpenLoop { extent: Extent::fixed(nest.extents[dim] as i64), grain: 1 });
            }
        }
    }
}

/// The first loop that a nest between the products has of its own.
fn key_loop(bands: &Bands, nest: &Nest) -> Option<usize> {
    (bands.shared..nest.extents.len()).find(|&dim| nest.extents[dim] > 1)
}

fn depends_on_sum(nest: &Nest, id: ExprId) -> bool {
    // Each expression refers only to earlier ones.
    let mut depends = Vec::new();
    for expr in &nest.exprs[..=id] {
        depends.push(match &expr.term {
            Term::Reduction(..) => true,
            Term::Map(_, operands) => operands.iter().any(|&operand| depends[operand]),
            Term::Load(address) => address.indices.iter().any(|index| depends[index.value]),
            _ => false,
        });
    }
    depends[id]
}

/// Whether the expression only rises or only falls with the nest's sum, so that bounds on the sum bound it.
fn is_monotonic(nest: &Nest, mut id: ExprId) -> bool {
    while let Term::Map(prim, operands) = &nest.exprs[id].term {
        let moving = Vec::from_iter((0..operands.len()).filter(|&place| depends_on_sum(nest, operands[place])));
        id = match (prim, &moving[..]) {
            (Prim::Add | Prim::Sub | Prim::Mul, &[place])
            | (Prim::Div | Prim::Neg, &[place @ 0])
            | (Prim::Select, &[place @ (1 | 2)]) => operands[place],
            _ => return false,
        };
    }
    matches!(nest.exprs[id].term, Term::Reduction(..))
}

/// Whether anything but the sum makes the expression differ from column to column.
fn has_mask(nest: &Nest, id: ExprId) -> bool {
    let mut varies = Vec::new();
    for expr in &nest.exprs[..=id] {
        varies.push(match &expr.term {
            Term::Iota(at) | Term::Load(Address { at, .. }) => at.strides[column_loop(nest)] != 0,
            Term::Map(_, operands) => operands.iter().any(|&operand| varies[operand]),
            _ => false,
        });
    }
    varies[id]
}

struct Proof<'a> {
    bands: &'a Bands,
    first: &'a Nest,
    /// What each local holds so far, and its stride along the keys: 1, or 0 if it has one value for each row.
    locals: HashMap<BufferId, (Masked, i64)>,
}

impl Proof<'_> {
    fn is_over_keys(&self, nest: &Nest, dim: usize) -> bool {
        let keys = column_loop(self.first);
        nest.extents[dim] == self.first.extents[keys] && nest.open[dim] == self.first.open[keys]
    }

    /// Notes a store in a nest whose loop `keys` may be cut short. Only a local may be left partly written.
    fn store(&mut self, to: &Address, value: Masked, keys: usize) -> Option<()> {
        let stride = to.at.strides[keys];
        let is_local = self.bands.locals.iter().any(|local| local.buffer == to.buffer);
        if !is_local || !to.is_direct() || !matches!(stride, 0 | 1) {
            return None;
        }
        self.locals.insert(to.buffer, (value, stride));
        Some(())
    }

    /// `None` for a load that could see a column which has been left out.
    fn load(&self, address: &Address, keys: usize) -> Option<Masked> {
        let Some(&(value, stride)) = self.locals.get(&address.buffer) else { return Some(Masked::Unknown) };
        if address.is_direct() && address.at.strides[keys] == stride { Some(value) } else { None }
    }

    /// Goes through a nest between the products. `None` if it needs the masked columns.
    fn follow(&mut self, nest: &Nest) -> Option<()> {
        use Masked::*;
        let keys = key_loop(self.bands, nest)?;
        if !self.is_over_keys(nest, keys) || nest.extents[keys + 1..].iter().any(|&extent| extent > 1) {
            return None;
        }
        let mut values: Vec<Masked> = Vec::new();
        for expr in &nest.exprs {
            values.push(match &expr.term {
                Term::Load(address) => self.load(address, keys)?,
                Term::Constant(_) if expr.float_constant().is_some_and(f64::is_finite) => Finite,
                Term::Reduction(combine, operand) => match (combine, values[*operand]) {
                    _ if keys < nest.parallel => return None,
                    (Combine::Max, Score) => Maximum,
                    (Combine::Add, Power) => Total,
                    _ => return None,
                },
                Term::Map(Prim::Convert { .. }, from) if nest.exprs[from[0]].dtype == DType::Bool => Finite,
                Term::Map(prim, operands) => match (prim, &Vec::from_iter(operands.iter().map(|&id| values[id]))[..]) {
                    (Prim::Sub, [Score, Maximum]) => Shifted,
                    (Prim::Exp, [Shifted]) => Power,
                    (Prim::Div, [Finite, Total]) => Finite,
                    (Prim::Div, [Power, Total]) => Zero,
                    (Prim::Mul, [Power | Zero, Finite] | [Finite, Power | Zero]) => Zero,
                    _ => Unknown,
                },
                _ => Unknown,
            });
        }
        for store in &nest.stores {
            let is_running_total = store.in_reduction && depends_on_sum(nest, store.value);
            let is_for_each_key = store.in_reduction || keys < nest.parallel;
            if is_running_total || store.scatter.is_some() || (store.to.at.strides[keys] == 1) != is_for_each_key {
                return None;
            }
            self.store(&store.to, values[store.value], keys)?;
        }
        Some(())
    }

    /// Whether the masked columns add nothing to the product `last`, whose left factor is `weights`.
    fn ends_in(&self, last: &Nest, weights: &Address) -> bool {
        let keys = self.bands.shared + 1;
        self.is_over_keys(last, keys)
            && matches!(self.load(weights, keys), Some(Masked::Power | Masked::Zero))
            && last.loads().all(|load| self.load(load.address, keys).is_some())
    }
}
