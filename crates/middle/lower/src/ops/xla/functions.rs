//! The functions of scalars that reductions, scatters and sorts are given.
//!
//! A function that is one of the core's ways to combine becomes that. Any other is applied to whole tensors.

use std::collections::HashMap;

use tenrace_ir::{Graph, Kind, Op, Region, Value};
use tenrace_prims::Combine;
use tenrace_tensor::{DType, bail, ensure};

use crate::{Cx, Result, rules, support};

/// The body of a function of scalars that works element by element on tensors too.
#[derive(Clone, Copy)]
pub(crate) struct Function(Region);

/// How a reduction joins two values.
#[derive(Clone, Copy)]
pub(crate) enum Reducer {
    Known(Combine),
    Other(Function),
}

fn steps(graph: &Graph, body: Region) -> impl Iterator<Item = Op> {
    graph.ops(body).filter(|&op| !graph.kind(op).info().terminator)
}

impl Cx<'_> {
    /// The function of the module that is called `name`.
    pub fn reducer(&self, name: String) -> Option<Function> {
        let graph = self.source;
        let function = graph.functions().into_iter().find(|&function| graph.symbol_name(function) == Some(&name))?;
        self.as_function(graph.body(function))
    }

    /// The op's region at `place`.
    pub fn own_function(&self, place: i64) -> Option<Function> {
        self.as_function(*self.source.regions(self.op).get(place as usize)?)
    }

    fn as_function(&self, body: Region) -> Option<Function> {
        let graph = self.source;
        let size = |values: &[Value]| graph.ty(values[0]).dtype().map(DType::size);
        let suits = |op| match graph.kind(op) {
            Kind::TfConst | Kind::ArithConstant => {
                graph.constant(graph.result(op)).is_some_and(|c| c.shape().is_empty())
            }
            Kind::TfIdentity | Kind::TfSelect => true,
            Kind::HloBitcastConvert => size(graph.operands(op)) == size(graph.results(op)),
            kind => kind.info().elementwise && support::supports(graph, op).is_ok(),
        };
        (graph.last(body).is_some() && steps(graph, body).all(suits)).then_some(Function(body))
    }

    /// What `function` does to values of `dtype`.
    pub(super) fn as_reducer(&self, function: Function, dtype: DType) -> Reducer {
        match (self.combine_of(function), dtype) {
            (Some(Combine::Add | Combine::Max), DType::Bool) => Reducer::Known(Combine::Or),
            (Some(Combine::Mul | Combine::Min), DType::Bool) => Reducer::Known(Combine::And),
            (Some(Combine::Max | Combine::Min), DType::C64 | DType::C128) | (None, _) => Reducer::Other(function),
            (Some(combine), _) => Reducer::Known(combine),
        }
    }

    fn combine_of(&self, Function(body): Function) -> Option<Combine> {
        let graph = self.source;
        let (&[old, new], &[result]) = (graph.arguments(body), graph.yielded(body)) else { return None };
        if result == new {
            return Some(Combine::Replace);
        }
        let op =
            graph.producer(result).filter(|&op| [[old, new], [new, old]].iter().any(|o| graph.operands(op) == o))?;
        Some(match graph.kind(op) {
            Kind::TfAdd | Kind::TfAddV2 | Kind::HloAdd => Combine::Add,
            Kind::TfMul | Kind::HloMultiply => Combine::Mul,
            Kind::TfMaximum | Kind::HloMaximum => Combine::Max,
            Kind::TfMinimum | Kind::HloMinimum => Combine::Min,
            Kind::TfLogicalAnd | Kind::TfBitwiseAnd | Kind::HloAnd => Combine::And,
            Kind::TfLogicalOr | Kind::TfBitwiseOr | Kind::HloOr => Combine::Or,
            _ => return None,
        })
    }

    /// `values` in the types of the first arguments of `function`, which may be wider.
    pub(super) fn promoted(&mut self, Function(body): Function, values: &[Value]) -> Result<Vec<Value>> {
        let graph = self.source;
        let mut promoted = values.to_vec();
        for (value, &argument) in promoted.iter_mut().zip(graph.arguments(body)) {
            *value = self.convert(*value, graph.ty(argument).dtype().unwrap_or(self.dtype(*value)))?;
        }
        Ok(promoted)
    }

    /// Applies `function` to each element of `given`, which broadcast.
    pub fn call(&mut self, Function(body): Function, given: Vec<Value>) -> Result<Vec<Value>> {
        let graph = self.source;
        ensure!(graph.arguments(body).len() == given.len(), "its function must take {} values", given.len());
        let (shape, outer, outer_operands) = (self.common_shape(&given)?, self.op, self.operands(self.op).to_vec());
        let mut values: HashMap<Value, Value> = graph.arguments(body).iter().copied().zip(given).collect();
        for op in steps(graph, body) {
            let operands = self.stand_ins(graph.operands(op), &values, &shape)?;
            self.begin(op, operands);
            let results = rules::lower(self, op)?.ok_or_else(|| support::refusal(graph, op))?.0;
            values.extend(graph.results(op).iter().copied().zip(results));
        }
        self.begin(outer, outer_operands);
        self.stand_ins(graph.yielded(body), &values, &shape)
    }

    /// What stands for each of `sources` inside a function, in `shape`.
    fn stand_ins(&mut self, sources: &[Value], values: &HashMap<Value, Value>, shape: &[usize]) -> Result<Vec<Value>> {
        let mut spread = Vec::new();
        for source in sources {
            let value = match (values.get(source), self.source.constant(*source)) {
                (Some(&value), _) => value,
                (_, Some(constant)) if constant.shape().is_empty() => self.constant(constant.clone()),
                _ => bail!("its function uses a value from outside that is not a constant scalar"),
            };
            spread.push(self.broadcast(value, shape)?);
        }
        Ok(spread)
    }

    /// The truth that `function` gives for each element of `given`.
    pub(super) fn test(&mut self, function: Function, given: Vec<Value>) -> Result<Value> {
        match self.call(function, given)?[..] {
            [holds] if self.dtype(holds) == DType::Bool => Ok(holds),
            _ => bail!("its function must return one bool"),
        }
    }

    /// Joins each element of `first` with that of `second`.
    pub(super) fn join(&mut self, reducer: Reducer, first: &[Value], second: &[Value]) -> Result<Vec<Value>> {
        let joined = match reducer {
            Reducer::Other(function) => self.call(function, [first, second].concat())?,
            Reducer::Known(combine) => match combine.prim() {
                Some(prim) => vec![self.apply(prim, &[first, second].concat())?],
                None => vec![self.broadcast_beside(second[0], first[0])?],
            },
        };
        ensure!(joined.len() == first.len(), "its function must return {} values", first.len());
        Ok(joined)
    }
}
