//! The second step: loop nests. A nest says what one fused group of nodes computes, free of any choice of vectors,
//! tiles or threads.
//!
//! [`fuse`] decides which nodes share a nest, and [`build`] writes each such group as loops.

mod bounds;
pub mod build;
mod formulas;
pub mod fuse;
mod print;
mod vectors;

use tenrace_prims::open::Extent;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::DType;

use crate::affine::{Affine, DynamicIndex};
use crate::arithmetic::Products;
use crate::buffer::BufferId;

/// The place of an expression in its nest.
pub type ExprId = usize;

/// Perfectly nested loops: the *parallel* ones, and inside them the *reduction* loops. A `dim` numbers a loop, from the
/// outside in.
///
/// ```text
/// for each iteration of the parallel loops:
///     for each iteration of the reduction loops where the guards hold:
///         combine one value into the total, and make the stores that are `in_reduction`
///     make the other stores, whose values may use the total (the epilogue)
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Nest {
    /// How many iterations each loop has, or has at most if it is open. None is 0.
    pub extents: Vec<usize>,
    /// For each loop that is *open*, how many iterations it has in a call.
    pub open: Vec<Option<OpenLoop>>,
    /// An open loop may run on to the end of a vector or a tile, since all that it then writes is padding.
    pub may_overrun: bool,
    /// How many of the loops are parallel. There is at least one.
    pub parallel: usize,
    /// Each refers only to earlier ones. At most one is a [`Term::Reduction`].
    pub exprs: Vec<Expr>,
    pub stores: Vec<Store>,
    pub guards: Vec<Guard>,
    pub products: Products,
}

/// A loop that takes `extent` elements, `grain` in each iteration. The last iteration may have fewer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OpenLoop {
    pub extent: Extent,
    pub grain: usize,
}

impl OpenLoop {
    /// `None` if the extent is fixed.
    pub fn over(extent: &Extent) -> Option<OpenLoop> {
        if extent.is_fixed() { None } else { Some(OpenLoop { extent: extent.clone(), grain: 1 }) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub dtype: DType,
    pub term: Term,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// An integer's value, or the bits of a float as registers hold it. A complex constant is real.
    Constant(i64),
    /// The position itself, as an integer.
    Iota(Affine),
    /// An int64 that follows from the sizes of the call.
    Size(Extent),
    Load(Address),
    Map(Prim, Vec<ExprId>),
    /// The total of an expression over the reduction loops.
    Reduction(Combine, ExprId),
    /// A value for each iteration, which comes from the kernel that this nest is the epilogue of.
    Argument,
}

/// A position in a buffer, in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub buffer: BufferId,
    pub at: Affine,
    pub indices: Vec<DynamicIndex>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    pub value: ExprId,
    pub to: Address,
    /// Happens in each iteration of the reduction loops, where the total is the running one.
    pub in_reduction: bool,
    /// Combines with what is there, in loop order, and is dropped if an index is out of range.
    pub scatter: Option<Combine>,
}

/// Keeps one load of a padded window inside its tensor along one axis. It holds where `at` is in `0..limit`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// The index along the axis.
    pub at: Affine,
    pub limit: i64,
    /// The expression that loads the window.
    pub load: ExprId,
    /// How many elements the load moves when `at` grows by one.
    pub stride: i64,
}

/// The [`Term::Reduction`] of a nest.
#[derive(Clone, Copy)]
pub struct Reduction {
    pub id: ExprId,
    pub dtype: DType,
    pub combine: Combine,
    pub operand: ExprId,
}

/// One load or store of a nest.
pub struct Access<'a> {
    pub address: &'a Address,
    pub dtype: DType,
    pub writes: bool,
}

impl Expr {
    /// Its value, if it is a real float that is constant.
    pub fn float_constant(&self) -> Option<f64> {
        match self.term {
            Term::Constant(bits) if self.dtype == DType::F64 => Some(f64::from_bits(bits as u64)),
            Term::Constant(bits) if self.dtype.is_float() => Some(f32::from_bits(bits as u32).into()),
            _ => None,
        }
    }
}

impl Address {
    /// An address without run-time indices.
    pub fn direct(buffer: BufferId, at: Affine) -> Address {
        Address { buffer, at, indices: Vec::new() }
    }

    pub fn is_direct(&self) -> bool {
        self.indices.is_empty()
    }

    /// The address `count` iterations of the loop `dim` further on.
    pub fn advanced(&self, dim: usize, count: usize) -> Address {
        let mut address = self.clone();
        address.at.offset += count as i64 * self.at.strides[dim];
        address
    }
}

impl Store {
    /// A store in the epilogue that replaces what is there.
    pub fn plain(value: ExprId, to: Address) -> Store {
        Store { value, to, in_reduction: false, scatter: None }
    }
}

/// Making and changing nests.
impl Nest {
    /// Loops with nothing in them.
    pub fn new(extents: Vec<usize>, parallel: usize) -> Nest {
        Nest {
            open: vec![None; extents.len()],
            may_overrun: false,
            extents,
            parallel,
            exprs: Vec::new(),
            stores: Vec::new(),
            guards: Vec::new(),
            products: Products::Plain,
        }
    }

    pub fn push(&mut self, dtype: DType, term: Term) -> ExprId {
        self.exprs.push(Expr { dtype, term });
        self.exprs.len() - 1
    }

    /// The address of each store, with the type of its elements.
    pub fn store_addresses_mut(&mut self) -> impl Iterator<Item = (&mut Address, DType)> {
        self.stores.iter_mut().map(|store| (&mut store.to, self.exprs[store.value].dtype))
    }

    /// The address of each load, with the type of its elements.
    pub fn load_addresses_mut(&mut self) -> impl Iterator<Item = (&mut Address, DType)> {
        self.exprs.iter_mut().filter_map(|expr| match &mut expr.term {
            Term::Load(address) => Some((address, expr.dtype)),
            _ => None,
        })
    }

    pub fn for_each_address(&mut self, mut change: impl FnMut(&mut Address)) {
        for (address, _) in self.store_addresses_mut() {
            change(address);
        }
        for (address, _) in self.load_addresses_mut() {
            change(address);
        }
    }

    /// Changes the strides of every position, as a change to the loops must.
    fn change_strides(&mut self, change: impl Fn(&mut Vec<i64>)) {
        for store in &mut self.stores {
            change(&mut store.to.at.strides);
        }
        for guard in &mut self.guards {
            change(&mut guard.at.strides);
        }
        for expr in &mut self.exprs {
            if let Term::Iota(at) | Term::Load(Address { at, .. }) = &mut expr.term {
                change(&mut at.strides);
            }
        }
    }

    /// Inserts a loop of one iteration before `dim`. It is parallel if `dim` is.
    pub fn insert_unit_loop(&mut self, dim: usize) {
        self.extents.insert(dim, 1);
        self.open.insert(dim, None);
        if dim < self.parallel {
            self.parallel += 1;
        }
        self.change_strides(|strides| strides.insert(dim, 0));
    }

    /// Makes the loop `dim` two loops, the inner one with the fixed extent `inner`. Says whether it could: `inner` must
    /// divide the loop's extent in every call.
    #[must_use]
    pub fn split(&mut self, dim: usize, inner: usize) -> bool {
        if !self.extents[dim].is_multiple_of(inner) {
            return false;
        }
        if let Some(open) = &mut self.open[dim] {
            let Some(outer) = open.extent.divided_by(inner as i64).filter(|_| open.grain == 1) else { return false };
            open.extent = outer;
        }
        self.extents.splice(dim..=dim, [self.extents[dim] / inner, inner]);
        self.open.insert(dim + 1, None);
        if dim < self.parallel {
            self.parallel += 1;
        }
        self.change_strides(|strides| strides.insert(dim, strides[dim] * inner as i64));
        true
    }

    /// Moves the loop `from` inwards to `to`. Both are parallel.
    pub fn move_inwards(&mut self, from: usize, to: usize) {
        self.extents[from..=to].rotate_left(1);
        self.open[from..=to].rotate_left(1);
        self.change_strides(|strides| strides[from..=to].rotate_left(1));
    }
}

/// Questions about nests.
impl Nest {
    pub fn parallel_extents(&self) -> &[usize] {
        &self.extents[..self.parallel]
    }

    pub fn reduction_extents(&self) -> &[usize] {
        &self.extents[self.parallel..]
    }

    /// How often the innermost loop's body runs.
    pub fn iterations(&self) -> usize {
        self.extents.iter().product()
    }

    /// How many values go into each total.
    pub fn reduction_length(&self) -> usize {
        self.reduction_extents().iter().product()
    }

    /// Whether it needs the sizes of the call.
    pub fn is_open(&self) -> bool {
        self.open.iter().any(Option::is_some) || self.exprs.iter().any(|expr| matches!(expr.term, Term::Size(_)))
    }

    pub fn reduction(&self) -> Option<Reduction> {
        self.exprs.iter().enumerate().find_map(|(id, expr)| match expr.term {
            Term::Reduction(combine, operand) => Some(Reduction { id, dtype: expr.dtype, combine, operand }),
            _ => None,
        })
    }

    /// The expression that is the [`Term::Argument`].
    pub fn argument(&self) -> Option<ExprId> {
        self.exprs.iter().position(|expr| expr.term == Term::Argument)
    }

    /// The two factors, where the reduction is a sum of products that one instruction can add to.
    pub fn factors(&self) -> Option<[ExprId; 2]> {
        let reduction = self.reduction()?;
        let product = &self.exprs[self.scaled_product().map_or(reduction.operand, |[product, _]| product)];
        let Term::Map(Prim::Mul, factors) = &product.term else { return None };
        let has_instruction = matches!(product.dtype, DType::F32 | DType::F64) || self.products != Products::Plain;
        if reduction.combine != Combine::Add || !has_instruction {
            return None;
        }
        Some([factors[0], factors[1]])
    }

    /// The float by which each product of words is multiplied, where weights have a scale for each block of terms.
    pub fn block_scale(&self) -> Option<ExprId> {
        self.scaled_product().map(|[_, scale]| scale)
    }

    /// The product and the scale, if the terms of the sum are `float(product) * scale` with a product of words.
    fn scaled_product(&self) -> Option<[ExprId; 2]> {
        let Term::Map(Prim::Mul, factors) = &self.exprs[self.reduction()?.operand].term else { return None };
        match &self.exprs[factors[0]] {
            Expr { dtype: DType::F32, term: Term::Map(Prim::Convert { .. }, from) }
                if self.products != Products::Plain =>
            {
                Some([from[0], factors[1]])
            }
            _ => None,
        }
    }

    /// The address that the expression `id` loads, if it is a load without run-time indices.
    pub fn direct_load(&self, id: ExprId) -> Option<&Address> {
        match &self.exprs[id].term {
            Term::Load(address) if address.is_direct() => Some(address),
            _ => None,
        }
    }

    pub fn loads(&self) -> impl Iterator<Item = Access<'_>> {
        self.exprs.iter().filter_map(|expr| match &expr.term {
            Term::Load(address) => Some(Access { address, dtype: expr.dtype, writes: false }),
            _ => None,
        })
    }

    /// The loads, and then the stores.
    pub fn accesses(&self) -> impl Iterator<Item = Access<'_>> {
        let stores = self.stores.iter().map(|store| {
            let dtype = self.exprs[store.value].dtype;
            Access { address: &store.to, dtype, writes: true }
        });
        self.loads().chain(stores)
    }

    /// Whether the running total is stored in each iteration of the reduction loops.
    pub fn is_scan(&self) -> bool {
        let is_total = |id: ExprId| matches!(self.exprs[id].term, Term::Reduction(..));
        self.stores.iter().any(|store| store.in_reduction && is_total(store.value))
    }

    pub fn scatters(&self) -> bool {
        self.stores.iter().any(|store| store.scatter.is_some())
    }
}
