//! Splits each vector of float64 into two *parts*, each of which fills a register.
//!
//! So all vectors have the same count of lanes, and a generator can mix types freely. The walk goes downwards, and
//! replaces each op that gives an `F64x` with two ops on parts, and a `parts.pair` of their results. A user that is split
//! in turn takes the parts out of the pair, so that in the end nothing uses it:
//!
//! ```text
//! x: F64x = Load [8] p       x0 = Load p                      x1 = Load (Add p 32)
//! m: Mask = FLt x 0.0        m0 = FLt x0 0.0                  m1 = FLt x1 0.0
//! y: F64x = Select m 0.0 x   y0 = Select m0 0.0 x0            y1 = Select m1 0.0 x1
//! Store [3] q y              Store q y0
//! ```
//!
//! A mask is joined from its parts only if something other than float64 reads it. Here the store needs only three
//! lanes, so the whole second column is dead.
//!
//! `rules/split.rules` splits the ordinary ops. This file splits block parameters and the operands of edges.

use super::{cse, dead};
use crate::ir::Operands;
use crate::rewrite::Rewriter;
use crate::rewrite::prelude::*;
use crate::{Function, Target, Value};

include!(concat!(env!("OUT_DIR"), "/split.rs"));

pub(super) fn has_doubles(function: &Function) -> bool {
    let is_double = |&value: &Value| function[value].ty == F64x;
    function.body.iter().any(|op| is_double(op) || function[*op].operands.iter().any(is_double))
}

pub(super) fn split_doubles(function: &mut Function, target: &Target) {
    if !has_doubles(function) {
        return;
    }
    let body = function.body.clone();
    let mut replacements = function.per_value(None);
    let mut rewriter = Rewriter::new(function, target, split);
    // Nothing may come between the parameters of a block, so their pairs wait for the last one.
    let mut waiting_pairs = Vec::new();
    for op in body {
        rewriter.function.substitute(op, &replacements);
        let kind = rewriter.kind(op);
        if kind != Kind::Phi {
            rewriter.emitted.append(&mut waiting_pairs);
        }
        if matches!(kind, Kind::Loop | Kind::Repeat | Kind::Else | Kind::EndIf) {
            rewriter.split_edge(op);
        }
        let replacement = if kind == Kind::Phi && rewriter.ty(op) == F64x {
            let parts = [0, 1].map(|_| rewriter.make(Kind::Phi, Some(F64Part), [], []));
            let pair = rewriter.function.create(Kind::PartsPair, None, &parts, &[]);
            waiting_pairs.push(pair);
            pair
        } else {
            rewriter.emit(op)
        };
        if replacement != op {
            replacements[op] = Some(replacement);
        }
    }
    function.body = rewriter.emitted;
    // The two parts of a value that is the same in every lane are computed once.
    cse::share_common_subexpressions(function, target);
    dead::remove_dead_code(function, target);
}

impl Rewriter<'_> {
    /// Passes each `F64x` as its two parts. This emits nothing, so a test stays next to its branch.
    fn split_edge(&mut self, edge: Value) {
        let mut passed = Operands::new();
        for value in self.function[edge].operands.clone() {
            if self.ty(value) == F64x {
                passed.extend([self.lower_part(value), self.upper_part(value)]);
            } else {
                passed.push(value);
            }
        }
        self.function.insts[edge].operands = passed;
    }
}

/// Helpers that `rules/split.rules` calls by name.
impl Rewriter<'_> {
    fn part(&mut self, value: Value, index: i64) -> Value {
        let kind = if self.ty(value) == Mask { Kind::PartsMask } else { Kind::PartsTake };
        self.make(kind, None, [value], [(0, "part", index)])
    }

    fn lower_part(&mut self, value: Value) -> Value {
        self.part(value, 0)
    }

    fn upper_part(&mut self, value: Value) -> Value {
        self.part(value, 1)
    }

    /// The address of the upper part of the vector at `at`.
    fn upper_address(&mut self, at: Value) -> Value {
        let offset = self.function.constant(Ptr, 4 * self.lanes());
        self.make(Kind::Add, None, [at, offset], [])
    }
}
