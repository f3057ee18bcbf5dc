//! Formulas: expressions that compute weights from constants.
//!
//! A model may cast, scale or round its weights before it multiplies by them. Fusion leaves such ops inside the nest of
//! the product. Packing then takes them out, and evaluates them once, as it lays the weights out for tiles:
//!
//! ```text
//! the nest as it is built                       the packing                    the nest that runs
//! total += x[i, k] * float(bfloat16(w[k, j]))   p[j, k] = bfloat16(w[k, j])    total += x[i, k] * p[j, k]
//! ```
//!
//! So the only copy of the weights is the one that kernels read.

use super::{ExprId, Nest, Term};
use crate::buffer::BufferId;

impl Term {
    fn operands_mut(&mut self) -> Vec<&mut ExprId> {
        match self {
            Term::Load(address) => address.indices.iter_mut().map(|index| &mut index.value).collect(),
            Term::Map(_, operands) => operands.iter_mut().collect(),
            Term::Reduction(_, operand) => vec![operand],
            Term::Constant(_) | Term::Iota(_) | Term::Size(_) | Term::Argument => Vec::new(),
        }
    }
}

impl Nest {
    /// For each expression, whether any of `roots` needs it.
    fn needed_by(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<bool> {
        let mut is_needed = vec![false; self.exprs.len()];
        for root in roots {
            is_needed[root] = true;
        }
        for id in (0..self.exprs.len()).rev() {
            if is_needed[id] {
                for operand in self.exprs[id].term.clone().operands_mut() {
                    is_needed[*operand] = true;
                }
            }
        }
        is_needed
    }

    /// The strides of a factor that is a load without run-time indices, or a formula over buffers that are constant. A
    /// formula has those of whichever of its loads moves furthest along each loop.
    pub fn strides_of_factor(&self, id: ExprId, is_constant: &dyn Fn(BufferId) -> bool) -> Option<Vec<i64>> {
        if let Some(address) = self.direct_load(id) {
            return Some(address.at.strides.clone());
        }
        let mut strides = None;
        for (expr, _) in self.exprs.iter().zip(self.needed_by([id])).filter(|&(_, is_needed)| is_needed) {
            match &expr.term {
                Term::Constant(_) | Term::Map(..) => {}
                Term::Load(address) if address.is_direct() && is_constant(address.buffer) => {
                    let furthest = strides.get_or_insert(vec![0; self.extents.len()]);
                    for (most, stride) in furthest.iter_mut().zip(&address.at.strides) {
                        *most = stride.abs().max(*most);
                    }
                }
                _ => return None,
            }
        }
        strides
    }

    /// The expression `id` and all that it needs, over the given `loops` alone. It is the last of a nest without stores.
    pub fn formula(&self, id: ExprId, loops: &[usize]) -> Nest {
        let mut formula = Nest { exprs: self.exprs.clone(), ..Nest::new(self.extents.clone(), loops.len()) };
        formula.keep(&self.needed_by([id]));
        formula.extents = loops.iter().map(|&dim| self.extents[dim]).collect();
        formula.open = vec![None; loops.len()];
        formula.change_strides(|strides| *strides = loops.iter().map(|&dim| strides[dim]).collect());
        formula
    }

    /// Removes the expressions that no store needs. Gives the new place of each that stays.
    pub fn remove_unused(&mut self) -> Vec<ExprId> {
        let indices = self.stores.iter().flat_map(|store| &store.to.indices).map(|index| index.value);
        let is_needed = self.needed_by(self.stores.iter().map(|store| store.value).chain(indices));
        self.keep(&is_needed)
    }

    fn keep(&mut self, stays: &[bool]) -> Vec<ExprId> {
        let mut places = Vec::new();
        for (mut expr, &stays) in std::mem::take(&mut self.exprs).into_iter().zip(stays) {
            places.push(self.exprs.len());
            if stays {
                for operand in expr.term.operands_mut() {
                    *operand = places[*operand];
                }
                self.exprs.push(expr);
            }
        }
        for store in &mut self.stores {
            store.value = places[store.value];
            for index in &mut store.to.indices {
                index.value = places[index.value];
            }
        }
        for guard in &mut self.guards {
            guard.load = places[guard.load];
        }
        places
    }
}
