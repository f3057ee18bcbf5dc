//! Which loops of a nest may be vectorised. Which one is, the schedule decides.

use tenrace_tensor::DType;

use super::{Address, Expr, Nest, Store, Term};
use crate::arithmetic::{has_lanes, has_vector_form};

/// The lanes of a gather are 32-bit byte offsets, which this stride keeps from overflowing.
const GATHER_STRIDE_LIMIT: i64 = 1 << 23;

impl Nest {
    /// Whether the iterations of the loop `dim` can be the lanes of vectors.
    pub fn can_vectorise(&self, dim: usize) -> bool {
        let check = LoopCheck { nest: self, dim, varies: self.varies_with(dim) };
        let mut stores_in_loop = self.stores.iter().filter(|store| store.in_reduction || dim < self.parallel);
        self.exprs.iter().zip(&check.varies).all(|(expr, &varies)| check.allows_expr(expr, varies))
            && stores_in_loop.all(|store| check.allows_store(store))
            && self.guards.iter().all(|guard| guard.at.strides[dim] == 0)
    }

    /// For each expression, whether it differs between the iterations of the loop `dim`.
    fn varies_with(&self, dim: usize) -> Vec<bool> {
        let mut varies = Vec::with_capacity(self.exprs.len());
        for expr in &self.exprs {
            varies.push(match &expr.term {
                Term::Constant(_) | Term::Size(_) => false,
                Term::Iota(at) => at.strides[dim] != 0,
                Term::Load(from) => from.at.strides[dim] != 0 || from.indices.iter().any(|index| varies[index.value]),
                Term::Map(_, operands) => operands.iter().any(|&id| varies[id]),
                Term::Reduction(..) | Term::Argument => dim < self.parallel,
            });
        }
        varies
    }
}

struct LoopCheck<'a> {
    nest: &'a Nest,
    dim: usize,
    varies: Vec<bool>,
}

impl LoopCheck<'_> {
    fn allows_expr(&self, expr: &Expr, varies: bool) -> bool {
        match &expr.term {
            Term::Reduction(..) => has_lanes(expr.dtype),
            _ if !varies => true,
            Term::Load(from) => {
                let stride = from.at.strides[self.dim];
                let can_gather =
                    (expr.dtype.size() == 4 || expr.dtype == DType::C64) && stride.abs() < GATHER_STRIDE_LIMIT;
                self.allows_access(from, expr.dtype) && (stride == 1 || can_gather)
            }
            Term::Map(prim, operands) => has_vector_form(prim, self.nest.exprs[operands[0]].dtype, expr.dtype),
            Term::Constant(_) | Term::Size(_) | Term::Iota(_) | Term::Argument => has_lanes(expr.dtype),
        }
    }

    fn allows_store(&self, store: &Store) -> bool {
        let value = &self.nest.exprs[store.value];
        // Each lane would have a running total of its own terms alone.
        let is_scan_along_loop = matches!(value.term, Term::Reduction(..)) && self.dim >= self.nest.parallel;
        store.to.at.strides[self.dim] == 1 && self.allows_access(&store.to, value.dtype) && !is_scan_along_loop
    }

    fn allows_access(&self, address: &Address, dtype: DType) -> bool {
        // The parts of complex128 lie interleaved, and there is no op to sort the lanes of float64.
        let fits_lanes = has_lanes(dtype) && dtype != DType::C128;
        fits_lanes && address.indices.iter().all(|index| !self.varies[index.value])
    }
}
