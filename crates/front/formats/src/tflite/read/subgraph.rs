//! One subgraph as a function.

use std::sync::Arc;

use tenrace_ir::{Attr, Graph, Kind, NewOp, Op, Place, Type, Value};
use tenrace_tensor::{DType, Error, Result, Tensor, bail};

use super::tensors::{blocks, contents, declared_type, located, shape};
use super::{Model, function_name, item, options, stablehlo};
use crate::tflite::flat::{Table, enum_name};
use crate::tflite::flex;
use crate::tflite::operators::{Builtin, INTERMEDIATES, op_name};

pub struct Subgraph<'a, 'g> {
    model: &'a Model<'a>,
    graph: &'g mut Graph,
    index: i64,
    function: Op,
    pub table: Table<'a>,
    tensors: Vec<Table<'a>>,
    /// What each tensor holds so far.
    values: Vec<Option<Value>>,
    absent: Option<Value>,
    /// The subgraphs that its operators run.
    pub called: Vec<i64>,
}

impl<'a, 'g> Subgraph<'a, 'g> {
    /// Adds a function with the inputs and operators of the subgraph at `index`.
    pub fn read(model: &'a Model<'a>, graph: &'g mut Graph, index: i64, name: &str) -> Result<Subgraph<'a, 'g>> {
        let table = item(&model.subgraphs, index, "subgraph")?;
        let (tensors, function) = (table.tables("tensors")?, graph.add_function(name, &[]));
        let values = vec![None; tensors.len()];
        let mut this = Subgraph { model, graph, index, function, table, tensors, values, absent: None, called: vec![] };
        for input in table.ints("inputs")? {
            let ty = this.ty(input)?;
            this.values[input as usize] = Some(this.graph.add_argument(this.graph.body(function), ty));
        }
        for (place, operator) in table.tables("operators")?.into_iter().enumerate() {
            this.operator(operator).map_err(|error| error.within(format_args!("operator {place}")))?;
        }
        Ok(this)
    }

    /// Ends the function, which returns these tensors.
    pub fn finish(&mut self, outputs: &[i64]) -> Result<Op> {
        let results = outputs.iter().map(|&output| self.value(output)).collect::<Result<Vec<_>>>()?;
        self.graph.finish_function(self.function, &results);
        Ok(self.function)
    }

    pub fn tensor(&self, index: i64) -> Result<Table<'a>> {
        item(&self.tensors, index, "tensor")
    }

    fn ty(&self, index: i64) -> Result<Type> {
        let tensor = self.tensor(index)?;
        if blocks(tensor)?.is_some() {
            return Err(blame(tensor, Error::unsupported("only a constant can have a scale for each block")));
        }
        declared_type(tensor).map_err(|error| blame(tensor, error))
    }

    fn append(&mut self, new: NewOp) -> Op {
        self.graph.insert(Place::End(self.graph.body(self.function)), new)
    }

    fn append_value(&mut self, new: NewOp) -> Value {
        let op = self.append(new);
        self.graph.result(op)
    }

    /// The value of a tensor. A constant or a variable gets its op on first use.
    fn value(&mut self, index: i64) -> Result<Value> {
        let tensor = self.tensor(index)?;
        if let Some(value) = self.values[index as usize] {
            return Ok(value);
        }
        let new = self.source(tensor, index).map_err(|error| blame(tensor, error))?;
        let mut value = self.append_value(new.at(location(tensor)?));
        if let Some(blocks) = blocks(tensor)? {
            value = self.dequantized(value, blocks).map_err(|error| blame(tensor, error))?;
        }
        self.values[index as usize] = Some(value);
        Ok(value)
    }

    /// The real numbers that a constant of integers stands for. The scales of its `blocks` are tensors of their own.
    fn dequantized(&mut self, integers: Value, blocks: Table) -> Result<Value> {
        let mut operands = vec![integers];
        for field in ["scales", "zero_points"] {
            let table = match blocks.int(field)? {
                // Writers leave the zero points out in either way.
                index if field == "zero_points" && index <= 0 => Tensor::zeros(DType::I8, &[0])?,
                index => contents(self.model, self.tensor(index)?)?
                    .ok_or_else(|| Error::invalid(format_args!("the {field} of its blocks are not constant")))?,
            };
            let constant = NewOp::new(Kind::TflPseudoConst, &[], vec![Type::of(&table)]).attr("value", table);
            operands.push(self.append_value(constant));
        }
        let ty = Type::tensor(DType::F32, self.graph.ty(integers).dims().map(<[_]>::to_vec));
        let new =
            NewOp::new(Kind::TflBlockwiseDequantize, &operands, vec![ty]).attr("block_size", blocks.int("block_size")?);
        let location = self.graph.producer(integers).and_then(|op| self.graph.location(op));
        Ok(self.append_value(new.at(location)))
    }

    fn source(&self, tensor: Table, index: i64) -> Result<NewOp> {
        let ty = declared_type(tensor)?.with_dims(Some(shape(tensor)?));
        if tensor.int("is_variable")? != 0 {
            return Ok(NewOp::new(Kind::TflVariable, &[], vec![ty]).attr("name", format!("{}.{index}", self.index)));
        }
        let Some(value) = contents(self.model, tensor)? else { bail!("it is used, but nothing gives it a value") };
        Ok(match ty.quantization() {
            Some(_) => NewOp::new(Kind::TflPseudoQconst, &[], vec![ty.clone()]).attr("qtype", ty).attr("value", value),
            None => NewOp::new(Kind::TflPseudoConst, &[], vec![ty]).attr("value", value),
        })
    }

    fn operand(&mut self, index: i64) -> Result<Value> {
        match (index, self.absent) {
            (-1, Some(absent)) => Ok(absent),
            (-1, None) => {
                let new = NewOp::new(Kind::TflNoValue, &[], vec![Type::none()]).attr("value", Attr::Unit);
                let absent = self.append_value(new);
                Ok(*self.absent.insert(absent))
            }
            _ => self.value(index),
        }
    }

    fn operator(&mut self, operator: Table<'a>) -> Result<()> {
        let code = item(&self.model.codes, operator.int("opcode_index")?, "operator code")?;
        let number = code.int("builtin_code")?.max(code.int("deprecated_builtin_code")?);
        let builtin = Builtin::with_code(number);
        let expected = builtin.and_then(|builtin| builtin.options).unwrap_or("?");
        let options = [operator.table("builtin_options")?, operator.table("builtin_options2")?];
        let options = options.into_iter().flatten().find(|options| options.name == expected);
        let options = options.unwrap_or(Table::empty(operator.file, expected));
        let mut regions = Vec::new();
        let mut new = match builtin.map(|builtin| builtin.kind) {
            Some(Kind::TflCustom) => custom(code.text("custom_code")?, operator)?,
            Some(Kind::TflLstm) if options.word("kernel_type")? == "BASIC" => {
                NewOp::named("tfl.basic_lstm", &[], vec![])
            }
            Some(kind) => NewOp { attrs: options::attributes(kind, options)?, ..NewOp::new(kind, &[], vec![]) },
            None => self.other(number, operator, &mut regions)?,
        };
        let (inputs, outputs) = (operator.ints("inputs")?, operator.ints("outputs")?);
        new.operands = inputs.into_iter().map(|input| self.operand(input)).collect::<Result<_>>()?;
        new.results = outputs.iter().map(|&output| self.ty(output)).collect::<Result<_>>()?;
        new.location = outputs.first().map_or(Ok(None), |&first| location(self.tensor(first)?))?;
        let op = match new.kind {
            Kind::TflWhile => self.loop_op(new, options)?,
            Kind::TflIf => self.branch_op(new, options)?,
            _ if !regions.is_empty() => self.stablehlo_op(new, &regions)?,
            _ => {
                self.complete(&mut new, operator, options, &outputs)?;
                self.append(new)
            }
        };
        for (output, &result) in outputs.into_iter().zip(self.graph.results(op)) {
            self.values[output as usize] = Some(result);
        }
        Ok(())
    }

    /// An operator that has no `tfl` op. A composite is a call of what it stands for. Another op of StableHLO is that op,
    /// with the subgraphs of its `regions`. Any other keeps only its name.
    fn other(&mut self, number: i64, operator: Table, regions: &mut Vec<i64>) -> Result<NewOp> {
        let options = operator.table("builtin_options2")?;
        if let Some(composite) = options.filter(|options| options.name == "StableHLOCompositeOptions") {
            return Ok(self.call(composite.int("decomposition_subgraph_index")?, &[], Vec::new()));
        }
        let name = enum_name("BuiltinOperator", number);
        if let Some(name) = name.and_then(|name| name.strip_prefix(stablehlo::PREFIX)) {
            let new;
            (new, *regions) = stablehlo::op(name, options)?;
            return Ok(new);
        }
        Ok(NewOp::named(&name.map_or_else(|| format!("tfl.builtin_{number}"), op_name), &[], Vec::new()))
    }

    /// Adds an op of StableHLO whose regions call these subgraphs. The branches of a case take its further operands.
    fn stablehlo_op(&mut self, mut new: NewOp, subgraphs: &[i64]) -> Result<Op> {
        let is_case = new.unknown_name.as_deref() == Some("stablehlo.case");
        let outer = new.operands.split_off(if is_case { new.operands.len().min(1) } else { new.operands.len() });
        let op = self.append(new);
        for &subgraph in subgraphs {
            let table = item(&self.model.subgraphs, subgraph, "subgraph")?;
            let tensors = table.tables("tensors")?;
            let types = |side| {
                table.ints(side)?.into_iter().map(|index| declared_type(item(&tensors, index, "tensor")?)).collect()
            };
            let [takes, gives]: [Result<Vec<Type>>; 2] = ["inputs", "outputs"].map(types);
            let takes = if is_case { Vec::new() } else { takes? };
            self.add_calling_region(op, subgraph, &takes, &outer, gives?);
        }
        Ok(op)
    }

    /// Adds what the file states in other ways than the dialect does.
    fn complete(&mut self, new: &mut NewOp, operator: Table, options: Table, outputs: &[i64]) -> Result<()> {
        match (new.kind, &new.results[..]) {
            (Kind::TflReshape, [_]) if !self.is_shape_operand(new.operands.get(1)) => {
                let sizes = match options.ints("new_shape")? {
                    sizes if sizes == [0] => Vec::new(),
                    sizes if options.has("new_shape") => sizes,
                    _ => self.tensor(outputs[0])?.ints("shape")?,
                };
                let sizes = Tensor::vector(&Vec::from_iter(sizes.into_iter().map(|size| size as i32)));
                let constant = NewOp::new(Kind::TflPseudoConst, &[], vec![Type::of(&sizes)]).attr("value", sizes);
                new.operands.truncate(1);
                new.operands.push(self.append_value(constant));
            }
            (Kind::TflQuantize, [ty]) => new.attrs.set("qtype", ty.clone()),
            (Kind::TflCallOnce, _) => {
                let subgraph = options.int("init_subgraph_index")?;
                self.called.push(subgraph);
                new.attrs.set("session_init_function", function_name(subgraph));
            }
            (Kind::TflLstm | Kind::TflUnidirectionalSequenceLstm, _) => {
                for (name, tensor) in INTERMEDIATES.into_iter().zip(operator.ints("intermediates")?) {
                    new.attrs.set(name, self.ty(tensor)?);
                }
            }
            _ => {}
        }
        let ports = new.kind.info().operands;
        if ports.last().is_some_and(|port| port.name == "bias") && new.operands.len() + 1 == ports.len() {
            new.operands.push(self.operand(-1)?);
        }
        Ok(())
    }

    /// LiteRT takes a reshape's sizes from its second input only if that is a vector of int32.
    fn is_shape_operand(&self, operand: Option<&Value>) -> bool {
        let ty = operand.map(|&operand| self.graph.ty(operand));
        ty.is_some_and(|ty| ty.dtype() == Some(DType::I32) && ty.dims().is_none_or(|dims| dims.len() == 1))
    }

    fn call(&mut self, subgraph: i64, arguments: &[Value], results: Vec<Type>) -> NewOp {
        self.called.push(subgraph);
        NewOp::new(Kind::FuncCall, arguments, results).attr("callee", Attr::Symbol(function_name(subgraph).into()))
    }

    /// Gives `op` a region that yields what a subgraph makes of the region's arguments and of `outer`.
    fn add_calling_region(&mut self, op: Op, subgraph: i64, arguments: &[Type], outer: &[Value], results: Vec<Type>) {
        let region = self.graph.add_region(op, arguments);
        let call = self.call(subgraph, &[self.graph.arguments(region), outer].concat(), results);
        let call = self.graph.insert(Place::End(region), call.at(self.graph.location(op)));
        let end = if self.graph.kind(op) == Kind::Unknown { Kind::TfYield } else { Kind::TflYield };
        let end = NewOp::new(end, self.graph.results(call), Vec::new());
        self.graph.insert(Place::End(region), end);
    }

    fn loop_op(&mut self, new: NewOp, options: Table) -> Result<Op> {
        let carried = new.results.clone();
        if carried.len() != new.operands.len() {
            bail!("a loop takes {} values, but gives {}", new.operands.len(), carried.len());
        }
        let (op, condition) = (self.append(new), vec![Type::unranked(DType::Bool)]);
        self.add_calling_region(op, options.int("cond_subgraph_index")?, &carried, &[], condition);
        self.add_calling_region(op, options.int("body_subgraph_index")?, &carried, &[], carried.clone());
        Ok(op)
    }

    fn branch_op(&mut self, mut new: NewOp, options: Table) -> Result<Op> {
        let (inputs, results) = (new.operands.split_off(new.operands.len().min(1)), new.results.clone());
        let op = self.append(new);
        for branch in ["then_subgraph_index", "else_subgraph_index"] {
            self.add_calling_region(op, options.int(branch)?, &[], &inputs, results.clone());
        }
        Ok(op)
    }
}

fn location(tensor: Table) -> Result<Option<Arc<str>>> {
    Ok(Some(tensor.text("name")?).filter(|name| !name.is_empty()).map(Arc::from))
}

fn blame(tensor: Table, error: Error) -> Error {
    error.within(format_args!("tensor '{}'", tensor.text("name").unwrap_or_default()))
}

fn custom(code: String, operator: Table) -> Result<NewOp> {
    let range = located(operator, ["custom_options", "large_custom_options_offset", "large_custom_options_size"])?;
    operator.file.spend(range.len())?;
    let options = operator.file.bytes(range);
    if code.starts_with(flex::PREFIX) {
        return flex::decode(options).map_err(|error| error.within(code));
    }
    let new = NewOp::new(Kind::TflCustom, &[], Vec::new());
    Ok(new.attr("custom_code", code).attr("custom_option", Attr::Str(options.into())))
}
