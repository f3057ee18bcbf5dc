//! The reference interpreter: the meaning of each primitive, against which rules and generated code are tested.

mod contract;
mod elementwise;
mod movement;
mod number;
mod opaque;
mod reduce;
mod requantize;
mod strided;

use std::collections::HashMap;

use tenrace_ir::{Op, Region, Value};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use crate::infer::{Operand, infer};
use crate::{Interrupt, Prim, Program};
pub(crate) use number::convert;

/// Runs `program` on `arguments`.
pub fn interpret(program: &Program, arguments: &[Tensor], interrupt: &Interrupt) -> Result<Vec<Tensor>> {
    ensure!(program.open().is_none(), "an open program cannot be interpreted");
    let expected = program.graph().arguments(program.body());
    ensure!(arguments.len() == expected.len(), "expected {} arguments, not {}", expected.len(), arguments.len());
    for (given, &value) in arguments.iter().zip(expected) {
        let (dtype, shape) = (program.dtype(value), program.shape(value));
        ensure!(Operand::from(given) == Operand { dtype, shape }, "expected {dtype}{shape:?}, not {given:?}");
    }
    let mut machine = Machine { program, interrupt, values: HashMap::new(), last_uses: last_uses(program) };
    machine.run(program.body(), arguments.to_vec())
}

/// Checks and computes one op that has one result and no regions.
pub fn evaluate(prim: &Prim, operands: &[&Tensor]) -> Result<Tensor> {
    let types: Vec<Operand> = operands.iter().map(|&tensor| tensor.into()).collect();
    let (dtype, shape) = infer(prim, &types)?;
    compute(prim, operands, dtype, &shape)
}

/// What `core.check` does: fails with `message` and the element of `witness` where `ok` is first false.
pub fn check_failure(message: &str, ok: &Tensor, witness: &Tensor) -> Result<()> {
    let Some(place) = ok.values::<bool>()?.iter().position(|&holds| !holds) else { return Ok(()) };
    let mut text = String::new();
    let mut rest = message;
    for place in place.. {
        let Some((before, dtype, after)) = next_placeholder(rest) else { break };
        text = text + before + &shown_element(witness, place.min(witness.len() - 1), dtype)?;
        rest = after;
    }
    text += rest;
    Err(Error::invalid(text))
}

/// The text before the first `{}` or `{:TYPE}` of `message`, the type if it names one, and the text after it.
fn next_placeholder(message: &str) -> Option<(&str, Option<DType>, &str)> {
    message.match_indices('{').find_map(|(start, _)| {
        let (inside, after) = message[start + 1..].split_once('}')?;
        let dtype = if inside.is_empty() { None } else { Some(DType::from_name(inside.strip_prefix(':')?)?) };
        Some((&message[..start], dtype, after))
    })
}

/// With a `dtype`, the element is an int64 whose low bytes are a value of that type.
fn shown_element(tensor: &Tensor, place: usize, dtype: Option<DType>) -> Result<String> {
    let mut element = evaluate(
        &Prim::Slice { starts: vec![place], steps: vec![1], shape: vec![1] },
        &[&tensor.reshaped(&[tensor.len()])?],
    )?;
    if let Some(dtype) = dtype.filter(|dtype| dtype.is_plain())
        && let Some(bytes) = element.bytes().get(..dtype.size())
    {
        element = Tensor::from_buffer(dtype, &[], tenrace_tensor::Buffer::copy_of(bytes))?;
    }
    Ok(match element.dtype() {
        DType::String => String::from_utf8_lossy(&element.strings()?[0]).into_owned(),
        DType::Bool => element.values::<bool>()?[0].to_string(),
        DType::U64 => element.values::<u64>()?[0].to_string(),
        DType::F64 => element.values::<f64>()?[0].to_string(),
        dtype if dtype.is_integer() => element.to_i64s()?[0].to_string(),
        dtype if dtype.is_float() => (element.to_f64s()?[0] as f32).to_string(),
        dtype => format!("a {dtype} value"),
    })
}

/// Computes a checked op. The operands of an elementwise one may have size 1 along axes where they repeat.
fn compute(prim: &Prim, operands: &[&Tensor], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    use Prim::*;
    if shape.contains(&0) {
        return empty(dtype, shape);
    }
    let x = || operands[0];
    match prim {
        Constant { value } => Ok(value.clone()),
        Reshape { .. } => x().reshaped(shape),
        _ if operands.iter().any(|operand| !operand.dtype().is_plain()) => {
            opaque::compute(prim, operands, dtype, shape)
        }
        Select => movement::select(x(), operands[1], operands[2], shape),
        _ if prim.is_elementwise() => elementwise::compute(prim, operands, dtype, shape),
        Iota { axis, .. } => movement::iota(dtype, shape, *axis),
        Bitcast { .. } => Tensor::from_buffer(dtype, shape, x().buffer().expect("it is plain").clone()),
        Requantize { multipliers, shifts, axis, rounding } => {
            requantize::compute(x(), multipliers, shifts, *axis, rounding != "single")
        }
        Transpose { order } => movement::transpose(x(), order),
        Broadcast { .. } => movement::broadcast(x(), shape),
        Slice { starts, steps, .. } => movement::slice(x(), starts, steps, shape),
        Pad { low, interior, .. } => movement::pad(x(), operands[1], low, interior, shape),
        Concatenate { axis } => movement::concatenate(operands, *axis, shape),
        DynamicSlice { .. } => movement::dynamic_slice(x(), &operands[1..], shape),
        DynamicUpdateSlice => movement::dynamic_update_slice(x(), operands[1], &operands[2..]),
        Gather { axis } => movement::gather(x(), operands[1], *axis, shape),
        Scatter { combine } => reduce::scatter(*combine, x(), operands[1], operands[2]),
        Reduce { combine, axes, accumulator, .. } => {
            convert(&reduce::reduce(*combine, &convert(x(), *accumulator)?, axes)?, dtype)?.reshaped(shape)
        }
        TopK { k } => crate::top_k::compute(x(), *k, shape),
        Scan { combine, axis } => reduce::scan(*combine, x(), *axis),
        Window { combine, sizes, strides, dilations, low, .. } => {
            reduce::window(*combine, x(), [sizes, strides, dilations, low], shape)
        }
        Dot { accumulator, .. } | Conv { accumulator, .. } => {
            convert(&contract::compute(prim, x(), operands[1], *accumulator, shape)?, dtype)
        }
        _ => bail!("{} does not compute one value from its operands alone", prim.kind().name()),
    }
}

/// A tensor of any type whose `shape` has no elements.
pub(crate) fn empty(dtype: DType, shape: &[usize]) -> Result<Tensor> {
    match dtype {
        DType::Resource | DType::Variant => Tensor::from_handles(dtype, shape, Vec::new()),
        _ => Tensor::zeros(dtype, shape),
    }
}

/// For each value, the last op of its own region that needs it.
fn last_uses(program: &Program) -> HashMap<Value, Op> {
    let graph = program.graph();
    let mut last = HashMap::new();
    for op in graph.walk(program.body()) {
        for &operand in graph.operands(op) {
            let home = match graph.source(operand) {
                tenrace_ir::Source::Argument(region, _) => Some(region),
                tenrace_ir::Source::Result(producer, _) => graph.parent(producer),
            };
            let mut enclosing = std::iter::successors(Some(op), |&inner| Some(graph.owner(graph.parent(inner)?)));
            last.extend(enclosing.find(|&user| graph.parent(user) == home).map(|user| (operand, user)));
        }
    }
    last
}

struct Machine<'a> {
    program: &'a Program,
    interrupt: &'a Interrupt,
    values: HashMap<Value, Tensor>,
    last_uses: HashMap<Value, Op>,
}

impl Machine<'_> {
    fn run(&mut self, region: Region, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let graph = self.program.graph();
        self.values.extend(graph.arguments(region).iter().copied().zip(arguments));
        for op in graph.ops(region) {
            let operands = graph.operands(op).iter().map(|value| self.values[value].clone()).collect();
            let results = match self.program.prim(op) {
                None | Some(Prim::Yield) => return Ok(operands),
                Some(prim) => self.step(op, &prim, operands)?,
            };
            for value in graph.operands(op).iter().filter(|value| self.last_uses.get(value) == Some(&op)) {
                self.values.remove(value);
            }
            self.values.extend(graph.results(op).iter().copied().zip(results));
        }
        unreachable!("the builder ends every region")
    }

    fn step(&mut self, op: Op, prim: &Prim, mut operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let graph = self.program.graph();
        let regions = graph.regions(op);
        let outcome = match prim {
            Prim::While => loop {
                self.interrupt.poll()?;
                if !self.run(regions[0], operands.clone())?[0].values::<bool>()?[0] {
                    return Ok(operands);
                }
                operands = self.run(regions[1], operands)?;
            },
            Prim::Case => {
                let index = usize::try_from(operands[0].values::<i32>()?[0]).unwrap_or(usize::MAX);
                return self.run(regions[index.min(regions.len() - 1)], Vec::new());
            }
            Prim::Check { message } => return check_failure(message, &operands[0], &operands[1]).map(|()| Vec::new()),
            // Elementwise ops repeat their operands themselves, which saves a pass over memory.
            Prim::Broadcast { .. } if self.feeds_only_elementwise(graph.result(op)) => Ok(operands),
            _ => {
                self.interrupt.poll()?;
                let (operands, result) = (Vec::from_iter(&operands), graph.result(op));
                compute(prim, &operands, self.program.dtype(result), self.program.shape(result)).map(|x| vec![x])
            }
        };
        outcome.map_err(|error| error.within(graph.describe(op)))
    }

    fn feeds_only_elementwise(&self, value: Value) -> bool {
        let graph = self.program.graph();
        graph.uses(value).all(|(user, _)| graph.kind(user).info().elementwise)
    }
}
