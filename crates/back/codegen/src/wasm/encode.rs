//! Writes a lowered function as the body of a WebAssembly function.
//!
//! The values that an edge passes are all pushed before any block parameter is set, so the stack does the parallel move:
//!
//! ```text
//! Loop a b                  get a, get b, set y, set x, loop
//!   x = Phi, y = Phi
//!   Test flag                 get flag
//! Repeat y x                  get y, get x, set y, set x, br_if 0
//! p = Phi, q = Phi          end, get x, get y, set q, set p
//! ```

use wasm_encoder::{BlockType, InstructionSink, MemArg, MemArgTarget, ValType};

use super::PARAMETERS;
use crate::ir::{Inst, PerValue};
use crate::{Code, Error, Function, Isa, Kind, Ty, Value};

include!(concat!(env!("OUT_DIR"), "/wasm.rs"));

/// The byte that each byte of a shuffle's result comes from.
fn shuffled_bytes(size: i64, order: i64) -> [u8; 16] {
    let element = |place: i64| order >> (4 * (place / size)) & 0xf;
    std::array::from_fn(|place| (element(place as i64) * size + place as i64 % size) as u8)
}

fn local_type(ty: Ty) -> ValType {
    match ty {
        Ty::I64 => ValType::I64,
        Ty::Ptr | Ty::Flag => ValType::I32,
        _ => ValType::V128,
    }
}

struct Encoder<'a> {
    function: &'a Function,
    locals: PerValue<Option<u32>>,
    sink: InstructionSink<'a>,
}

pub(crate) fn generate(function: &Function) -> Result<Code, Error> {
    // An engine would build a vector constant again at each use, so those have locals too.
    let mut constants = Vec::new();
    for &op in &function.body {
        let is_vector_constant =
            |&&value: &&Value| function[value].kind.is_outside_body() && function[value].ty.is_vector();
        constants.extend(function[op].operands.iter().filter(is_vector_constant).copied());
    }
    constants.sort_unstable();
    constants.dedup();

    let results = function.body.iter().copied().filter(|&op| function[op].kind.has_result());
    let mut values = Vec::from_iter(results.chain(constants.iter().copied()));
    // Locals of one type are declared together.
    values.sort_by_key(|&value| local_type(function[value].ty));
    let mut locals = function.per_value(None);
    for (number, &value) in (PARAMETERS as u32..).zip(&values) {
        locals[value] = Some(number);
    }
    let mut body =
        wasm_encoder::Function::new_with_locals_types(values.iter().map(|&value| local_type(function[value].ty)));

    let mut encoder = Encoder { function, locals, sink: body.instructions() };
    for constant in constants {
        let word = |index: usize| i128::from(function.constant_word(constant, index) as u32) << (32 * index);
        encoder.sink.v128_const((0..4).fold(0, |bits, index| bits | word(index)));
        encoder.set(&[constant]);
    }
    encoder.body()?;
    let bytes = body.into_raw_body();
    Ok(Code { isa: Isa::Wasm32, text_end: bytes.len(), bytes, inner_loops: Vec::new() })
}

impl Encoder<'_> {
    fn body(&mut self) -> Result<(), Error> {
        let (function, mut open_loops) = (self.function, Vec::new());
        let region_ends = function.region_ends();
        for (position, &op) in function.body.iter().enumerate() {
            let Inst { kind, operands, .. } = &function[op];
            match kind {
                Kind::Phi | Kind::WasmNop => {}
                Kind::Test => self.push(operands),
                Kind::If => _ = self.sink.if_(BlockType::Empty),
                Kind::Else => {
                    self.pass(operands, function.phis(region_ends[position]));
                    self.sink.else_();
                }
                Kind::EndIf => {
                    self.pass(operands, function.phis(position));
                    self.sink.end();
                }
                Kind::Loop => {
                    open_loops.push(function.phis(position));
                    self.pass(operands, function.phis(position));
                    self.sink.loop_(BlockType::Empty);
                }
                Kind::Repeat => {
                    let carried = open_loops.pop().expect("regions nest");
                    self.pass(operands, carried);
                    self.sink.br_if(0).end();
                    self.pass(carried, function.phis(position));
                }
                Kind::Return => {
                    self.push_wide(operands, 1);
                    self.sink.end();
                }
                _ => self.op(op)?,
            }
        }
        Ok(())
    }

    fn op(&mut self, op: Value) -> Result<(), Error> {
        let function = self.function;
        let inst = &function[op];
        match inst.kind {
            Kind::Param => {
                self.sink.local_get(inst.attrs[0] as u32);
                if inst.ty != Ty::I64 {
                    self.sink.i32_wrap_i64();
                }
            }
            Kind::Call => {
                self.push_wide(&inst.operands[1..], PARAMETERS);
                self.push(&inst.operands[..1]);
                self.sink.call_indirect(0, 0);
            }
            _ => {
                self.push(&inst.operands);
                let address = inst.operands.first().map(|&at| &function[at]).filter(|at| at.kind == Kind::WasmMem);
                let access = MemArg {
                    offset: address.map_or(0, |at| at.attrs[0] as u64),
                    align: 0,
                    target: MemArgTarget::Memory(0),
                    ordering: None,
                };
                if !encode(&mut self.sink, inst, access) {
                    let op = function.display(op);
                    return Err(Error::new(format!("kernel {}: WebAssembly has no `{op}`", function.name)));
                }
            }
        }
        if inst.kind.has_result() {
            self.set(&[op]);
        }
        Ok(())
    }

    fn push(&mut self, values: &[Value]) {
        for &value in values {
            let inst = &self.function[value];
            match self.locals[value] {
                Some(local) => _ = self.sink.local_get(local),
                None if inst.kind == Kind::WasmMem => self.push(&inst.operands),
                None if inst.ty == Ty::I64 => _ = self.sink.i64_const(inst.attrs[0]),
                None => _ = self.sink.i32_const(inst.attrs[0] as i32),
            }
        }
    }

    /// Pushes `count` of `i64`: the scalars `values`, and then zeros.
    fn push_wide(&mut self, values: &[Value], count: usize) {
        for &value in values {
            self.push(&[value]);
            if self.function[value].ty != Ty::I64 {
                self.sink.i64_extend_i32_s();
            }
        }
        for _ in values.len()..count {
            self.sink.i64_const(0);
        }
    }

    /// Pops into the locals of `values`, of which the last is on top.
    fn set(&mut self, values: &[Value]) {
        for &value in values.iter().rev() {
            self.sink.local_set(self.locals[value].expect("a result has a local"));
        }
    }

    fn pass(&mut self, values: &[Value], parameters: &[Value]) {
        self.push(values);
        self.set(parameters);
    }
}
