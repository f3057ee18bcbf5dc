//! Runs kernel SSA directly. It is what machine code is tested against.

use crate::evaluate::{self, extend};
use crate::ir::PerValue;
use crate::verify::verify;
use crate::{Error, Function, Kind, Ty, Value};

/// The lanes of the widest target.
const MAX_LANES: usize = 16;

/// A value, lane by lane as a `Const` would hold it. A scalar is in every lane.
type Lanes = [i64; MAX_LANES];

/// Runs `function` and gives its result, or 0 if it has none. Addresses are real ones, and must lie in `memory`.
/// `call` stands in for the functions that it calls, and receives the callee and then the arguments.
pub fn interpret(function: &Function, args: &[u64], memory: &mut [u8], call: fn(&[u64]) -> u64) -> Result<u64, Error> {
    verify(function, true)?;
    Interpreter { function, values: function.per_value([0; MAX_LANES]), memory, args, call }.run()
}

struct Interpreter<'a> {
    function: &'a Function,
    /// The latest result of each op.
    values: PerValue<Lanes>,
    memory: &'a mut [u8],
    args: &'a [u64],
    call: fn(&[u64]) -> u64,
}

impl Interpreter<'_> {
    fn run(&mut self) -> Result<u64, Error> {
        let function = self.function;
        let region_ends = function.region_ends();
        let mut open_loops = Vec::new();
        let mut test_holds = false;
        let mut position = 0;
        loop {
            let op = function.body[position];
            let operands = &function[op].operands;
            // A jump sets `position` to the control op after which execution goes on.
            match function[op].kind {
                Kind::Return => return Ok(operands.first().map_or(0, |&result| self.lane(result, 0) as u64)),
                Kind::Test => test_holds = self.lane(operands[0], 0) != 0,
                Kind::If if !test_holds => position = region_ends[position],
                Kind::If | Kind::Phi => {}
                Kind::Else => {
                    position = region_ends[position];
                    self.pass(operands, position);
                }
                Kind::EndIf => self.pass(operands, position),
                Kind::Loop => {
                    open_loops.push(position);
                    self.pass(operands, position);
                }
                Kind::Repeat => {
                    if test_holds {
                        position = *open_loops.last().expect("regions nest");
                    } else {
                        open_loops.pop();
                    }
                    self.pass(operands, position);
                }
                _ => {
                    let Some(result) = self.execute(op) else {
                        let op = function.display(op);
                        let message = format!("kernel {}: `{op}` is undefined or out of bounds", function.name);
                        return Err(Error::new(message));
                    };
                    self.values[op] = result;
                }
            }
            position += 1;
        }
    }

    /// Passes `values` to the block that starts at `position`. All are read before any parameter is written.
    fn pass(&mut self, values: &[Value], position: usize) {
        let passed: Vec<Lanes> = values.iter().map(|&value| self.lanes(value)).collect();
        for (&phi, lanes) in self.function.phis(position).iter().zip(passed) {
            self.values[phi] = lanes;
        }
    }

    fn lane(&self, value: Value, index: usize) -> i64 {
        if self.function[value].kind.is_outside_body() {
            self.function.constant_lane(value, index % self.function.lanes)
        } else {
            self.values[value][index]
        }
    }

    fn lanes(&self, value: Value) -> Lanes {
        std::array::from_fn(|index| self.lane(value, index))
    }

    /// The `count` bytes at the address `at`, or `None` if they are not all in `memory`.
    fn bytes(&mut self, at: i64, count: i64) -> Option<&mut [u8]> {
        let offset = self.function.wrap(Ty::Ptr, at.wrapping_sub(self.memory.as_ptr() as i64));
        let start = usize::try_from(offset).ok()?;
        self.memory.get_mut(start..)?.get_mut(..count as usize)
    }

    fn read(&mut self, at: i64, count: i64, signed: bool) -> Option<i64> {
        let mut bytes = [0; 8];
        bytes[..count as usize].copy_from_slice(self.bytes(at, count)?);
        Some(extend(i64::from_le_bytes(bytes), count, signed))
    }

    /// Gives 0, which stands for the result of an op that has none.
    fn write(&mut self, at: i64, count: i64, value: i64) -> Option<i64> {
        self.bytes(at, count)?.copy_from_slice(&value.to_le_bytes()[..count as usize]);
        Some(0)
    }

    /// Runs an op that is not a control op. `None` if it is undefined or out of bounds.
    fn execute(&mut self, op: Value) -> Option<Lanes> {
        let function = self.function;
        let inst = &function[op];
        let mut result = [0; MAX_LANES];
        if matches!(inst.kind, Kind::Store | Kind::StoreBytes) {
            let count = inst.attrs[0] as usize;
            for lane in 0..count {
                self.execute_lane(op, lane)?;
            }
        } else if inst.ty.is_vector() {
            for (lane, value) in result[..function.lanes].iter_mut().enumerate() {
                *value = self.execute_lane(op, lane)?;
            }
        } else {
            let scalar = self.execute_lane(op, 0)?;
            result.fill(function.wrap(inst.ty, scalar));
        }
        Some(result)
    }

    fn execute_lane(&mut self, op: Value, lane: usize) -> Option<i64> {
        let function = self.function;
        let inst = &function[op];
        let operands = &inst.operands;
        match inst.kind {
            Kind::Param => self.args.get(inst.attrs[0] as usize).map(|&arg| arg as i64),
            Kind::Call => {
                let callee_and_args: Vec<u64> = operands.iter().map(|&value| self.lane(value, 0) as u64).collect();
                Some((self.call)(&callee_and_args) as i64)
            }
            Kind::AnyLane => Some(self.lanes(operands[0]).iter().any(|&lane| lane != 0).into()),
            Kind::Permute => {
                let index = self.lane(operands[0], lane) as usize;
                Some(self.lane(operands[1], index % function.lanes))
            }
            Kind::SwapLanes => Some(self.lane(operands[0], lane ^ inst.attrs[0] as usize)),
            Kind::Load | Kind::LoadBytes | Kind::LoadSplat | Kind::LoadInt | Kind::Gather => self.load_lane(op, lane),
            Kind::Store | Kind::StoreBytes | Kind::StoreInt | Kind::AtomicStore => self.store_lane(op, lane),
            Kind::AtomicLoad => self.read(self.lane(operands[0], 0), inst.attrs[0], false),
            Kind::AtomicAdd | Kind::AtomicAnd | Kind::AtomicOr | Kind::AtomicCas => self.update_atomically(op),
            Kind::Prefetch | Kind::Pause => Some(0),
            _ => evaluate::lane(function, op, |value| self.lane(value, lane)),
        }
    }

    fn load_lane(&mut self, op: Value, lane: usize) -> Option<i64> {
        let inst = &self.function[op];
        let at = self.lane(inst.operands[0], 0);
        // The size counts lanes for a vector, and bytes for a scalar.
        let [_stable, size, signed] = inst.attrs;
        match inst.kind {
            Kind::Load | Kind::LoadBytes if lane as i64 >= size => Some(0),
            Kind::Load => self.read(at + (inst.ty.lane_bytes() * lane) as i64, inst.ty.lane_bytes() as i64, true),
            Kind::LoadBytes => self.read(at + lane as i64, 1, signed != 0),
            Kind::LoadSplat => self.read(at, inst.ty.lane_bytes() as i64, true),
            Kind::Gather => self.read(at + self.lane(inst.operands[1], lane), 4, true),
            _ => self.read(at, size, signed != 0),
        }
    }

    fn store_lane(&mut self, op: Value, lane: usize) -> Option<i64> {
        let inst = &self.function[op];
        let at = self.lane(inst.operands[0], 0);
        let value = self.lane(inst.operands[1], lane);
        match inst.kind {
            Kind::Store => {
                let bytes = self.function[inst.operands[1]].ty.lane_bytes() as i64;
                self.write(at + bytes * lane as i64, bytes, value)
            }
            Kind::StoreBytes => self.write(at + lane as i64, 1, value),
            _ => self.write(at, inst.attrs[0], value),
        }
    }

    /// Gives what memory held before.
    fn update_atomically(&mut self, op: Value) -> Option<i64> {
        let inst = &self.function[op];
        let at = self.lane(inst.operands[0], 0);
        let value = self.lane(inst.operands[1], 0);
        let bytes = inst.attrs[0];
        let before = self.read(at, bytes, false)?;
        let after = match inst.kind {
            Kind::AtomicAdd => before.wrapping_add(value),
            Kind::AtomicAnd => before & value,
            Kind::AtomicOr => before | value,
            Kind::AtomicCas if before == extend(value, bytes, false) => self.lane(inst.operands[2], 0),
            _ => before,
        };
        self.write(at, bytes, after)?;
        Some(before)
    }
}
