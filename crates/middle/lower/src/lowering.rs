//! Lowers a run of ops into one program.

use std::collections::HashMap;

use tenrace_ir::{Graph, Op, Type, Value};
use tenrace_prims::open::Probe;
use tenrace_prims::{Builder, Interrupt, Program, interpret};
use tenrace_tensor::{DType, Error, Result, Tensor, element_count, ensure};

use crate::control::{Handles, is_variable_op, may_lower};
use crate::{Cx, Narrowing, is_weights, may_lower_top_k, rules, support};

/// Why an op was not lowered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It needs the value of an operand that only running the program so far can give. This never happens to an op
    /// whose operands are all inputs or constants, unless it is one that only [may lower](may_lower).
    Cut,
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Error(error)
    }
}

/// A program in the making, and the value in it that stands for each value of the source graph.
pub struct Lowering<'a> {
    pub(crate) cx: Cx<'a>,
    pub(crate) bound: HashMap<Value, Value>,
    pub(crate) handles: Handles,
}

impl<'a> Lowering<'a> {
    pub fn new(source: &'a Graph) -> Lowering<'a> {
        Lowering { cx: Cx::new(source), bound: HashMap::new(), handles: Handles::default() }
    }

    /// Makes this lowering, which has just begun, a probe of an open program. All its inputs must be bound before its
    /// first op.
    pub fn probing(mut self) -> Lowering<'a> {
        self.cx.builder = Builder::probing();
        self
    }

    /// Lets products with constant weights be narrow, where the model or `narrowing` asks for that.
    pub fn narrowing(mut self, narrowing: Option<&'a Narrowing>) -> Lowering<'a> {
        self.cx.narrowing = narrowing;
        self
    }

    /// Binds `source` to the program's next argument, of the example's type. Rules may read the example.
    pub fn input(&mut self, source: Value, example: &Tensor) {
        self.argument(source, example.dtype(), example.shape(), Some(example.clone()));
    }

    /// Binds `source` to the program's next argument, whose value no rule may read.
    pub fn opaque_input(&mut self, source: Value, dtype: DType, shape: &[usize]) {
        self.argument(source, dtype, shape, None);
    }

    /// Binds `source` to a constant.
    pub fn fix(&mut self, source: Value, tensor: Tensor) {
        self.bound.insert(source, self.cx.builder.constant(tensor));
    }

    /// Whether `source` is an input, the result of a lowered op, a constant or weights.
    pub fn is_bound(&self, source: Value) -> bool {
        self.bound.contains_key(&source)
            || self.is_internal(source)
            || self.cx.source.constant(source).is_some()
            || is_weights(self.cx.source, source)
    }

    /// Adds `op`, whose operands must be bound, and binds its results. After a [`Stop`], what was lowered before can
    /// still be finished.
    pub fn lower(&mut self, op: Op) -> Result<(), Stop> {
        if matches!(*self.cx.source.results(op), [value] if is_weights(self.cx.source, value)) {
            return Ok(());
        }
        self.lower_now(op)
    }

    /// As [`Lowering::lower`], which leaves an op that gives weights until those are used.
    fn lower_now(&mut self, op: Op) -> Result<(), Stop> {
        let keyed = self.cx.keyed.clone();
        self.apply_rules(op).map_err(|stop| {
            self.cx.keyed = keyed;
            match stop {
                Stop::Cut => Stop::Cut,
                Stop::Error(error) => error.within(self.cx.source.describe(op)).into(),
            }
        })
    }

    /// The places of the inputs whose examples were read, ascending. The program holds only for those values.
    pub fn keyed(&self) -> Vec<usize> {
        let sizes = &self.cx.size_arguments;
        let inputs = self.cx.keyed.iter().filter(|place| !sizes.contains(place));
        inputs.map(|&place| place - sizes.partition_point(|&size| size < place)).collect()
    }

    /// As [`Lowering::finish_with_variables`], for a probe.
    pub fn finish_probe(self, results: &[Value], variables: &[usize]) -> Probe {
        let example = |&place: &usize| self.cx.examples[place].clone();
        let size_arguments = self.cx.size_arguments.iter().filter_map(example).collect();
        let decisive = self.cx.decisive.iter().filter_map(example).collect();
        let margins = self.cx.margins.clone();
        Probe { program: self.finish_with_variables(results, variables), size_arguments, decisive, margins }
    }

    /// The program that returns `results`, which must be bound.
    pub fn finish(self, results: &[Value]) -> Program {
        self.finish_with_variables(results, &[])
    }

    fn argument(&mut self, source: Value, dtype: DType, shape: &[usize], example: Option<Tensor>) {
        self.bound.insert(source, self.cx.argument(dtype, shape, example));
    }

    pub(crate) fn lowered(&mut self, source: Value) -> Option<Value> {
        let bound = self.bound.get(&source).copied();
        bound.or_else(|| Some(self.cx.builder.constant(self.cx.source.constant(source)?.clone())))
    }

    /// As [`Lowering::lowered`], for an operand that may be [weights](is_weights). Like a constant, those are built where
    /// they are used.
    fn operand(&mut self, source: Value) -> Result<Value, Stop> {
        let graph = self.cx.source;
        match graph.producer(source) {
            Some(op) if !self.bound.contains_key(&source) && is_weights(graph, source) => {
                self.apply_rules(op)?;
                Ok(self.bound.remove(&source).expect("it has just been lowered"))
            }
            _ => Ok(self.lowered(source).ok_or_else(|| Error::invalid("an operand is used before it is computed"))?),
        }
    }

    fn apply_rules(&mut self, op: Op) -> Result<(), Stop> {
        let source = self.cx.source;
        if may_lower(source, op) {
            return self.lower_control(op);
        } else if self.handles.declared.is_some() && is_variable_op(source.kind(op)) {
            return self.lower_variable_op(op);
        } else if source.operands(op).iter().any(|&operand| self.is_internal(operand)) {
            return Err(Stop::Cut);
        }
        let is_top_k = may_lower_top_k(source, op);
        if !is_top_k {
            support::known_names(source, op)?;
        }
        let operands = source.operands(op).iter().map(|&operand| self.operand(operand)).collect::<Result<_, _>>()?;
        self.cx.builder.locate(source.location(op));
        self.cx.begin(op, operands);
        let values = if is_top_k {
            self.cx.top_k(self.cx.operands(op)[0])?
        } else {
            rules::lower(&mut self.cx, op)?.ok_or_else(|| support::refusal(source, op))?.0
        };
        let results = source.results(op);
        ensure!(values.len() == results.len(), "it gives {} results, not {}", values.len(), results.len());
        for (&result, &value) in results.iter().zip(&values) {
            let found = self.cx.dtype(value);
            let declared = source.ty(result).dtype().unwrap_or(found);
            ensure!(found == declared, "it gives {found}, but the model expects {declared}");
        }
        self.bound.extend(results.iter().copied().zip(values));
        Ok(())
    }
}

/// Computes the results of `op` from the values of its operands.
pub fn evaluate(graph: &Graph, op: Op, operands: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut lowering = Lowering::new(graph);
    graph.operands(op).iter().zip(operands).for_each(|(&source, tensor)| lowering.input(source, tensor));
    match lowering.lower_now(op) {
        Ok(()) => interpret(&lowering.finish(graph.results(op)), operands, &Interrupt::default()),
        Err(Stop::Error(error)) => Err(error),
        Err(Stop::Cut) => Err(Error::invalid("the value of an operand is missing").within(graph.describe(op))),
    }
}

/// The types of the results of `op`, if its operands have static shapes, and those whose values matter are constants.
pub fn result_types(graph: &Graph, op: Op) -> Option<Vec<Type>> {
    if !rules::lower_covers(graph.kind(op)) {
        return None;
    }
    let mut lowering = Lowering::new(graph);
    for &operand in graph.operands(op) {
        if !lowering.is_bound(operand) {
            let shape = graph.ty(operand).static_shape().filter(|shape| element_count(shape).is_ok())?;
            lowering.argument(operand, graph.ty(operand).dtype()?, shape, None);
        }
    }
    lowering.lower_now(op).ok()?;
    let result_type = |result: &Value| {
        let (declared, value) = (graph.ty(*result), lowering.bound[result]);
        // The declared element type may say what a resource or variant holds.
        let element =
            if declared.dtype().is_some() { declared.element().clone() } else { lowering.cx.dtype(value).into() };
        Type::tensor(element, Some(lowering.cx.shape(value)))
    };
    Some(graph.results(op).iter().map(result_type).collect())
}
