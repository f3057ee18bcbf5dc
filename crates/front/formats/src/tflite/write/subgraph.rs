//! One region as a subgraph.

use rustc_hash::{FxHashMap, FxHashSet};
use tenrace_ir::{Attr, Graph, Kind, Op, Region, Type, UNKNOWN, Value};
use tenrace_tensor::{Buffer, Error, Result, bail, ensure};

use super::{Body, Writer, options};
use crate::tflite::constants::{encode, type_number};
use crate::tflite::flat::{Record, union_number};
use crate::tflite::flex;
use crate::tflite::operators::{Builtin, INTERMEDIATES};

/// How deep calls may nest.
const MAX_DEPTH: usize = 64;

struct Slot {
    name: String,
    ty: Type,
    buffer: usize,
    is_variable: bool,
}

pub struct Subgraph<'a, 'g> {
    writer: &'a mut Writer<'g>,
    graph: &'g Graph,
    tensors: Vec<Slot>,
    /// The tensor that holds each value; -1 for an operand that is left out.
    indices: FxHashMap<Value, i64>,
    /// Constants with the same bytes and type are one tensor.
    constants: FxHashMap<(usize, Type), i64>,
    operators: Vec<Record>,
    pub inputs: Vec<i64>,
    pub outputs: Vec<i64>,
}

/// Whether `op` makes no operator: a subgraph that needs its result has a tensor of its own for it.
fn is_source(graph: &Graph, op: Op) -> bool {
    use Kind::*;
    matches!(graph.kind(op), TfConst | ArithConstant | TflPseudoConst | TflPseudoQconst | TflNoValue | TflVariable)
}

impl<'a, 'g> Subgraph<'a, 'g> {
    pub fn of(writer: &'a mut Writer<'g>, body: &Body, is_entry: bool) -> Result<Subgraph<'a, 'g>> {
        let graph = writer.graph;
        let (tensors, indices, constants, operators, inputs, outputs) = Default::default();
        let mut this = Subgraph { writer, graph, tensors, indices, constants, operators, inputs, outputs };
        let arguments = [graph.arguments(body.region), &body.captured].concat();
        this.inputs = arguments.into_iter().map(|argument| this.define(argument, "argument")).collect();
        let initializers = graph.ops(graph.top()).filter(|&op| graph.kind(op) == Kind::TfSavedModelSessionInitializer);
        for op in initializers.filter(|_| is_entry) {
            graph.references(op).into_iter().try_for_each(|name| this.call_once(op, name))?;
        }
        this.outputs = this.region(body.region, 0)?;
        if body.passes_on {
            this.outputs.extend(&this.inputs[this.inputs.len() - body.captured.len()..]);
        }
        Ok(this)
    }

    /// Gives `tensors` these names, and returns the entries of a signature for them.
    pub fn name_tensors(&mut self, names: &[String], tensors: Vec<i64>) -> Vec<Record> {
        let entry = |(name, tensor): (&String, i64)| {
            self.tensors[tensor as usize].name = name.clone();
            Record::new("TensorMap").with("name", name.as_str()).with("tensor_index", tensor)
        };
        names.iter().zip(tensors).map(entry).collect()
    }

    pub fn finish(mut self, name: &str) -> Result<Record> {
        // Inputs and outputs have the first claim on a name.
        let ends = self.inputs.iter().chain(&self.outputs).map(|&index| index as usize);
        let (mut named, mut taken) = (FxHashSet::default(), FxHashSet::default());
        for index in ends.chain(0..self.tensors.len()).filter(|&index| named.insert(index)) {
            let name = &mut self.tensors[index].name;
            while !taken.insert(name.clone()) {
                *name = format!("{name}_{index}");
            }
        }
        let tensors = self.tensors.iter().map(tensor_record).collect::<Result<Vec<_>>>()?;
        let record = Record::new("SubGraph").with("tensors", tensors).with("inputs", self.inputs);
        Ok(record.with("outputs", self.outputs).with("operators", self.operators).with("name", name))
    }

    fn add_tensor(&mut self, name: &str, ty: Type, buffer: usize, is_variable: bool) -> i64 {
        self.tensors.push(Slot { name: name.to_owned(), ty, buffer, is_variable });
        self.tensors.len() as i64 - 1
    }

    fn define(&mut self, value: Value, name: &str) -> i64 {
        let index = self.add_tensor(name, self.graph.ty(value).clone(), 0, false);
        self.indices.insert(value, index);
        index
    }

    fn tensor_of(&mut self, value: Value) -> Result<i64> {
        let (graph, ty) = (self.graph, self.graph.ty(value));
        if let Some(&index) = self.indices.get(&value) {
            return Ok(index);
        }
        let Some(op) = graph.producer(value).filter(|&op| is_source(graph, op)) else {
            bail!("an operand comes from outside its function");
        };
        let name = graph.location(op).unwrap_or_else(|| "constant".into());
        let index = match (graph.kind(op), graph.attrs(op).get("value").and_then(Attr::as_tensor)) {
            (Kind::TflNoValue, _) => -1,
            (Kind::TflVariable, _) => self.add_tensor(&name, ty.clone(), 0, true),
            (_, Some(tensor)) => {
                let key = (self.writer.buffer_index(encode(tensor)?), ty.with_dims(Some(tensor.shape().to_vec())));
                let known = self.constants.get(&key).copied();
                let index = known.unwrap_or_else(|| self.add_tensor(&name, key.1.clone(), key.0, false));
                *self.constants.entry(key).or_insert(index)
            }
            _ => return Err(Error::unsupported("a TFLite file cannot hold this constant").within(graph.describe(op))),
        };
        self.indices.insert(value, index);
        Ok(index)
    }

    fn tensors_of(&mut self, values: &[Value]) -> Result<Vec<i64>> {
        values.iter().map(|&value| self.tensor_of(value)).collect()
    }

    /// Adds the operators of `region`, whose arguments have their tensors, and gives the tensors that it yields.
    fn region(&mut self, region: Region, depth: usize) -> Result<Vec<i64>> {
        let graph = self.graph;
        for op in graph.ops(region).filter(|&op| !is_source(graph, op) && !graph.kind(op).info().terminator) {
            self.op(op, depth).map_err(|error| error.within(graph.describe(op)))?;
        }
        let yielded = self.tensors_of(graph.yielded(region))?;
        ensure!(!yielded.contains(&-1), "a function cannot give `none`");
        Ok(yielded)
    }

    fn text_attr(&self, op: Op, name: &str) -> Result<&'g str> {
        let text = self.graph.attrs(op).get(name).and_then(|attr| attr.as_symbol().or(attr.as_str()));
        text.ok_or_else(|| Error::invalid(format_args!("the attribute '{name}' is missing")))
    }

    fn op(&mut self, op: Op, depth: usize) -> Result<()> {
        let (graph, kind) = (self.graph, self.graph.kind(op));
        match kind {
            Kind::FuncCall => {
                let callee = self.writer.function(self.text_attr(op, "callee")?)?;
                self.inline(op, callee, depth)
            }
            // Constants are written dense, and LiteRT refuses to densify those.
            Kind::TflDensify => {
                let dense = self.tensor_of(graph.operands(op)[0])?;
                self.indices.insert(graph.result(op), dense);
                Ok(())
            }
            Kind::TflCustomTf => self.inline(op, graph.regions(op)[0], depth),
            Kind::TflCallOnce => self.call_once(op, self.text_attr(op, "session_init_function")?),
            Kind::TflWhile | Kind::TflIf => self.with_regions(op),
            Kind::TfIf | Kind::TfStatelessIf => {
                let then = self.writer.subgraph_named(self.text_attr(op, "then_branch")?)?;
                let otherwise = self.writer.subgraph_named(self.text_attr(op, "else_branch")?)?;
                self.control(op, Kind::TflIf, [then, otherwise], &[])
            }
            Kind::TflCustom => {
                let options = graph.attrs(op).get("custom_option").map_or(Some(Vec::new()), custom_bytes);
                let options = options.ok_or_else(|| Error::invalid("its custom_option is not bytes"))?;
                self.custom(op, self.text_attr(op, "custom_code")?.to_owned(), &options)
            }
            _ => match (Builtin::of(kind), graph.name(op).strip_prefix("tf.")) {
                (Some(builtin), _) => {
                    let options = builtin.options.map(|name| options::record(graph, op, name)).transpose()?;
                    let operator = self.builtin(op, builtin, options);
                    self.add(op, operator, &[])
                }
                (_, Some(name)) if graph.regions(op).is_empty() && graph.references(op).is_empty() => {
                    self.custom(op, format!("{}{name}", flex::PREFIX), &flex::encode(graph, op, name)?)
                }
                _ => Err(Error::unsupported("a TFLite file cannot hold this op")),
            },
        }
    }

    fn inline(&mut self, op: Op, region: Region, depth: usize) -> Result<()> {
        ensure!(depth < MAX_DEPTH, "calls nest more than {MAX_DEPTH} deep");
        let given = self.tensors_of(self.graph.operands(op))?;
        self.indices.extend(self.graph.arguments(region).iter().copied().zip(given));
        let yielded = self.region(region, depth + 1)?;
        self.indices.extend(self.graph.results(op).iter().copied().zip(yielded));
        Ok(())
    }

    fn call_once(&mut self, op: Op, function: &str) -> Result<()> {
        let options = Record::new("CallOnceOptions").with("init_subgraph_index", self.writer.subgraph_named(function)?);
        let operator = self.builtin(op, Builtin::of(Kind::TflCallOnce).expect("it is listed"), Some(options));
        self.add(op, operator, &[])
    }

    /// The subgraphs of a loop or a branch take what its regions use from outside as further inputs.
    fn with_regions(&mut self, op: Op) -> Result<()> {
        let (graph, kind) = (self.graph, self.graph.kind(op));
        let mut captured = graph.captures(op);
        captured.retain(|&value| !graph.producer(value).is_some_and(|producer| is_source(graph, producer)));
        let subgraphs = [0, 1].map(|place| {
            let (region, passes_on) = (graph.regions(op)[place], kind == Kind::TflWhile && place == 1);
            self.writer.subgraph_of(Body { region, captured: captured.clone(), passes_on })
        });
        self.control(op, kind, subgraphs, &captured)
    }

    fn control(&mut self, op: Op, kind: Kind, subgraphs: [usize; 2], captured: &[Value]) -> Result<()> {
        let builtin = Builtin::of(kind).expect("it is listed");
        let mut options = Record::new(builtin.options.expect("it names its subgraphs"));
        for (field, subgraph) in options.fields().iter().zip(subgraphs) {
            options = options.with(field.name, subgraph);
        }
        let operator = self.builtin(op, builtin, Some(options));
        self.add(op, operator, captured)
    }

    /// An operator without inputs and outputs.
    fn builtin(&mut self, op: Op, builtin: &Builtin, options: Option<Record>) -> Record {
        let code = self.writer.code_index((builtin.code, String::new(), builtin.version(self.graph, op)));
        let operator = Record::new("Operator").with("opcode_index", code);
        let Some(options) = options else { return operator };
        if let Some(sort) = union_number("BuiltinOptions", options.name) {
            return operator.with("builtin_options_type", sort).with("builtin_options", options);
        }
        // The first union is full, so the newer builtins have their options in a second.
        let sort = union_number("BuiltinOptions2", options.name).expect("the schema has each table of options");
        operator.with("builtin_options2_type", sort).with("builtin_options2", options)
    }

    fn custom(&mut self, op: Op, code: String, options: &[u8]) -> Result<()> {
        let code = self.writer.code_index((Builtin::of(Kind::TflCustom).expect("it is listed").code, code, 1));
        let operator = Record::new("Operator").with("opcode_index", code);
        self.add(op, operator.with("custom_options", Buffer::copy_of(options)), &[])
    }

    fn add(&mut self, op: Op, mut operator: Record, captured: &[Value]) -> Result<()> {
        let (graph, kind) = (self.graph, self.graph.kind(op));
        let mut inputs = self.tensors_of(&[graph.operands(op), captured].concat())?;
        // The first versions of this operator have no place for a bias.
        if kind == Kind::TflTransposeConv {
            inputs.pop_if(|bias| *bias == -1);
        }
        let name = graph.location(op).unwrap_or_else(|| graph.name(op).into());
        let mut outputs = Vec::from_iter(graph.results(op).iter().map(|&result| self.define(result, &name)));
        for &value in captured.iter().filter(|_| kind == Kind::TflWhile) {
            outputs.push(self.add_tensor(&name, graph.ty(value).clone(), 0, false));
        }
        let types = INTERMEDIATES.iter().filter_map(|name| Some((name, graph.attrs(op).get(name)?.as_type()?)));
        let intermediates = Vec::from_iter(types.map(|(name, ty)| self.add_tensor(name, ty.clone(), 0, false)));
        if !intermediates.is_empty() {
            operator = operator.with("intermediates", intermediates);
        }
        self.operators.push(operator.with("inputs", inputs).with("outputs", outputs));
        Ok(())
    }
}

/// Bytes as a string, or as MLIR's `#tfl<const_bytes : "0x...">`.
fn custom_bytes(attr: &Attr) -> Option<Vec<u8>> {
    let Attr::Opaque(text) = attr else { return attr.as_bytes().map(<[u8]>::to_vec) };
    let digits = text.split('"').nth(1)?.strip_prefix("0x")?.as_bytes();
    digits.chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
}

fn tensor_record(slot: &Slot) -> Result<Record> {
    let Some(dtype) = slot.ty.dtype() else { bail!("a TFLite file cannot hold the type of '{}'", slot.name) };
    let dims = slot.ty.dims().unwrap_or_default();
    let sizes =
        |unknown: i64| Vec::from_iter(dims.iter().map(|&size| if size == UNKNOWN { unknown } else { size as i64 }));
    let mut record = (Record::new("Tensor").with("shape", sizes(1)).with("type", type_number(dtype)))
        .with("buffer", slot.buffer)
        .with("name", slot.name.as_str())
        .with("is_variable", slot.is_variable)
        .with("has_rank", slot.ty.dims().is_some());
    if dims.contains(&UNKNOWN) {
        record = record.with("shape_signature", sizes(-1));
    }
    let Some(quantization) = slot.ty.quantization() else { return Ok(record) };
    let parameters = (Record::new("QuantizationParameters").with("scale", quantization.scales.clone()))
        .with("zero_point", quantization.zero_points.clone())
        .with("quantized_dimension", quantization.axis.unwrap_or(0));
    Ok(record.with("quantization", parameters))
}
