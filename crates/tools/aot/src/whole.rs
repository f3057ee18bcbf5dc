//! Lowers a whole signature, with its variables, to one core program.

use std::fmt;

use tenrace_ir::{Effect, Graph, Kind, Region, Value};
use tenrace_lower::{Contents, Lowering, Narrowing};
use tenrace_prims::Program;
use tenrace_prims::open::Probe;
use tenrace_runtime::{Initial, Module, Signature, Spec};
use tenrace_tensor::{DType, Result, Tensor, element_count};

use crate::refusal::Refusals;

/// An input or an output.
pub struct Port {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}{:?}", self.name, self.dtype, self.shape)
    }
}

/// A program that takes the inputs and then the variables, and gives the outputs and then the variables' new values.
pub struct Whole {
    pub program: Program,
    pub signature: String,
    pub inputs: Vec<Port>,
    /// The inputs that have become constants.
    pub fixed: Vec<Port>,
    pub outputs: Vec<Port>,
    /// The initial value of each variable that the signature can assign.
    pub variables: Vec<Tensor>,
}

struct Attempt {
    whole: Whole,
    /// The places of the inputs whose examples were read.
    keyed: Vec<usize>,
    /// As in a [`Probe`].
    size_arguments: Vec<Tensor>,
    decisive: Vec<Tensor>,
    margins: Vec<i64>,
}

/// The signature to lower.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub module: &'a Module,
    pub index: usize,
    /// Without this, every product is in floats, or as the model has it.
    pub narrowing: Option<&'a Narrowing>,
}

impl Whole {
    /// Lowers a signature, for inputs of the given `shapes` or else of the declared ones. With an
    /// example for each input, those give the shapes, and an input whose value decides a shape is fixed to its example.
    pub fn lower(entry: Entry, shapes: &[(String, Vec<usize>)], examples: &[Tensor]) -> Result<Whole> {
        let attempt = |to_fix: &[usize]| Whole::attempt(entry, shapes, examples, to_fix, false);
        let first = attempt(&[])?;
        Ok(if first.keyed.is_empty() { first.whole } else { attempt(&first.keyed)?.whole })
    }

    /// The same ops as a probe of an open program.
    pub(crate) fn probe(entry: Entry, shapes: &[(String, Vec<usize>)]) -> Result<Probe> {
        let Attempt { whole, size_arguments, decisive, margins, .. } = Whole::attempt(entry, shapes, &[], &[], true)?;
        Ok(Probe { program: whole.program, size_arguments, decisive, margins })
    }

    fn attempt(
        Entry { module, index, narrowing }: Entry,
        shapes: &[(String, Vec<usize>)],
        examples: &[Tensor],
        to_fix: &[usize],
        is_probe: bool,
    ) -> Result<Attempt> {
        let signature = &module.signatures()[index];
        let of_examples =
            signature.inputs.iter().zip(examples).map(|(spec, it)| (spec.name.clone(), it.shape().to_vec()));
        let shapes = &Vec::from_iter(shapes.iter().cloned().chain(of_examples));
        signature.check_runnable()?;
        check_shapes(signature, shapes)?;
        let mut graph = module.graph().clone();
        let body = graph.body(signature.function);
        drop_what_assertions_show(&mut graph, body);
        let graph = &graph;
        let (mut lowering, mut refusals) = (Lowering::with_variables(graph).narrowing(narrowing), Refusals::default());
        if is_probe {
            lowering = lowering.probing();
        }
        graph.walk(body).into_iter().for_each(|op| refusals.vet(graph, op));

        let initials = module.initial_values(index)?;
        let is_input = |value: &&Value| initials.iter().all(|initial| !initial.values.contains(value));
        let (mut inputs, mut fixed) = (Vec::new(), Vec::new());
        let arguments = signature.inputs.iter().zip(graph.arguments(body).iter().filter(is_input));
        for (place, (spec, &argument)) in arguments.enumerate() {
            let Some(port) = input_port(spec, shapes, &mut refusals) else { continue };
            element_count(&port.shape).map_err(|error| error.within(format_args!("input '{}'", port.name)))?;
            match examples.get(place) {
                Some(example) if to_fix.contains(&place) => lowering.fix(argument, example.clone()),
                Some(example) if to_fix.is_empty() => lowering.input(argument, example),
                _ => lowering.opaque_input(argument, port.dtype, &port.shape),
            }
            if to_fix.contains(&place) { fixed.push(port) } else { inputs.push(port) }
        }
        let (places, variables): (Vec<usize>, Vec<Tensor>) =
            initials.into_iter().filter_map(|initial| declare(graph, initial, &mut lowering)).unzip();
        lower_ops(graph, body, &mut lowering, &mut refusals);
        for spec in &signature.outputs {
            refusals.vet_type(|| format!("output '{}'", spec.name), spec.dtype);
        }
        refusals.finish(&signature.name)?;

        let keyed = lowering.keyed();
        let Probe { program, size_arguments, decisive, margins } = lowering.finish_probe(graph.yielded(body), &places);
        let port = |(spec, &value): (&Spec, &Value)| Port {
            name: spec.name.clone(),
            dtype: program.dtype(value),
            shape: program.shape(value).to_vec(),
        };
        let outputs = signature.outputs.iter().zip(program.graph().yielded(program.body())).map(port).collect();
        let whole = Whole { program, signature: signature.name.clone(), inputs, fixed, outputs, variables };
        Ok(Attempt { whole, keyed, size_arguments, decisive, margins })
    }
}

fn check_shapes(signature: &Signature, shapes: &[(String, Vec<usize>)]) -> Result<()> {
    for (place, (name, shape)) in shapes.iter().enumerate() {
        let fits = |dims: &Vec<Option<usize>>| {
            dims.len() == shape.len() && dims.iter().zip(shape).all(|(dim, &size)| dim.is_none_or(|dim| dim == size))
        };
        let problem = match signature.inputs.iter().find(|spec| spec.name == *name) {
            None => format!("a shape is given for '{name}', which is not an input"),
            Some(_) if shapes[..place].iter().any(|(other, _)| other == name) => format!("'{name}' has two shapes"),
            Some(spec) if !spec.shape.as_ref().is_none_or(fits) => format!("'{name}' cannot have the shape {shape:?}"),
            Some(_) => continue,
        };
        return Err(signature.misfit(problem));
    }
    Ok(())
}

fn input_port(spec: &Spec, shapes: &[(String, Vec<usize>)], refusals: &mut Refusals) -> Option<Port> {
    refusals.vet_type(|| format!("input '{}'", spec.name), spec.dtype).then_some(())?;
    let given = shapes.iter().find(|(name, _)| *name == spec.name).map(|(_, shape)| shape.clone());
    let shape = given.or_else(|| spec.shape.as_ref()?.iter().copied().collect());
    if shape.is_none() {
        let sizes = |dims: &Vec<Option<usize>>| Vec::from_iter(dims.iter().map(|dim| dim.unwrap_or(1).to_string()));
        let example = spec.shape.as_ref().map_or("1x8".to_owned(), |dims| sizes(dims).join("x"));
        let place = format!("input {spec}, as in --shape {}={example}", spec.name);
        refusals.add(place, "every size must be known; give the input a shape");
    }
    Some(Port { name: spec.name.clone(), dtype: spec.dtype?, shape: shape? })
}

/// An error code cannot show data, so the ops that only compute or format the data of an assertion can go.
fn drop_what_assertions_show(graph: &mut Graph, body: Region) {
    for op in graph.walk(body).into_iter().rev() {
        if graph.kind(op) == Kind::TfAssert {
            let operands = graph.operands(op).iter().copied().enumerate();
            let kept = operands.filter(|&(place, value)| place == 0 || graph.constant(value).is_some());
            let kept = Vec::from_iter(kept.map(|(_, value)| value));
            graph.set_operands(op, &kept);
        } else if graph.kind(op).info().effect == Effect::None
            && graph.regions(op).is_empty()
            && matches!(graph.results(op), &[value] if graph.ty(value).dtype() == Some(DType::String) && !graph.is_used(value))
        {
            graph.erase(op);
        }
    }
}

/// Binds a global or a variable. If it is part of the state, returns its number and its initial value. One that this
/// signature only reads is a weight like any other.
fn declare(graph: &Graph, Initial { values, contents }: Initial, lowering: &mut Lowering) -> Option<(usize, Tensor)> {
    let only_reads =
        |(op, _)| matches!(graph.kind(op), Kind::TfReadVariableOp | Kind::TfVariableShape | Kind::TfVarIsInitializedOp);
    match contents {
        Some(tensor) if graph.ty(values[0]).dtype() != Some(DType::Resource) => {
            values.iter().for_each(|&value| lowering.fix(value, tensor.clone()));
        }
        Some(tensor) if values.iter().flat_map(|&handle| graph.uses(handle)).all(only_reads) => {
            lowering.variable(&values, Contents::Constant(&tensor));
        }
        Some(tensor) if tensor.dtype().is_plain() => {
            return Some((lowering.variable(&values, Contents::ArgumentLike(&tensor)), tensor));
        }
        _ => _ = lowering.variable(&values, Contents::Nothing),
    }
    None
}

/// Goes on after an op that cannot be lowered, with all that does not depend on it, so that one report has everything.
fn lower_ops(graph: &Graph, body: Region, lowering: &mut Lowering, refusals: &mut Refusals) {
    for op in graph.ops(body).filter(|&op| !graph.kind(op).info().terminator) {
        let is_constant = matches!(graph.results(op), &[value] if graph.constant(value).is_some());
        let is_ready = graph.operands(op).iter().chain(&graph.captures(op)).all(|&value| lowering.is_bound(value));
        if !is_constant
            && is_ready
            && !refusals.has(op)
            && let Err(stop) = lowering.lower(op)
        {
            let (culprit, stop) = lowering.take_culprit().unwrap_or((op, stop));
            refusals.stopped(graph, culprit, stop);
        }
    }
}
