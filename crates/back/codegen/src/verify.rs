//! Checks that a function is well formed:
//!
//! - each op has the operands, types and attributes that its row asks for;
//! - each operand is a constant, or is defined earlier in a region that is still open;
//! - regions nest, each `If` and `Repeat` follows its test, and the body ends with its only `Return`;
//! - every edge passes the block's parameters, in number and type.
//!
//! Lowering keeps only register classes apart, so types are not checked after it.

use smallvec::SmallVec;

use crate::ir::{Inst, PerValue};
use crate::ops::Role;
use crate::{Error, Function, Kind, Ty, Value};

/// The most scalars that a function takes or passes.
const MAX_ARGUMENTS: usize = 6;

/// Checks one generic op on its own.
pub(crate) fn check_types(function: &Function, op: Value) -> Result<(), String> {
    let inst = &function[op];
    let types: SmallVec<[Ty; 4]> = inst.operands.iter().map(|&operand| function[operand].ty).collect();
    if operands_match_row(inst, &types) && attrs_are_in_range(inst, function.lanes) && meets_own_rule(inst, &types) {
        return Ok(());
    }
    Err(format!("`{}` is not valid on {types:?}", function.display(op)))
}

fn operands_match_row(inst: &Inst, types: &[Ty]) -> bool {
    let info = inst.kind.info();
    let count_matches = if info.variadic { types.len() >= info.operands } else { types.len() == info.operands };
    let is_allowed = |ty: &Ty| *ty == types[0] && info.operand_types.contains(ty);
    count_matches && (info.operand_types.is_empty() || types.iter().all(is_allowed))
}

fn attrs_are_in_range(inst: &Inst, lanes: usize) -> bool {
    inst.kind.info().attrs.iter().zip(inst.attrs).all(|(&name, value)| match name {
        "count" => (1..=lanes as i64).contains(&value),
        "distance" => (0..lanes as i64).contains(&value),
        _ => true,
    })
}

/// Checks what a row cannot say: operands of different types, and results whose type the builder chooses.
fn meets_own_rule(inst: &Inst, types: &[Ty]) -> bool {
    use Ty::*;
    let all_scalar = types.iter().all(|ty| !ty.is_vector());
    match inst.kind {
        Kind::Param => matches!(inst.ty, I64 | Ptr) && inst.attrs[0] < MAX_ARGUMENTS as i64,
        Kind::Call => all_scalar && types.first() == Some(&Ptr) && types.len() <= 1 + MAX_ARGUMENTS,
        Kind::Return => all_scalar && types.len() <= 1,
        Kind::Select => {
            let [condition, yes, no] = *types else { return false };
            let wanted = if yes.is_vector() { Mask } else { Flag };
            yes == no && yes != I16x && condition == wanted
        }
        Kind::Cast => matches!(
            (types, inst.ty),
            ([I64 | Ptr | Flag | I32x], I64 | Ptr)
                | ([I64 | Ptr | F32x], I32x)
                | ([I32x], F32x)
                | ([Flag], Mask)
                | ([Mask], Flag)
        ),
        Kind::LoadInt => matches!(inst.ty, I64 | Ptr),
        Kind::Load => matches!(inst.ty, F32x | I32x | I16x | F64x),
        Kind::LoadSplat => matches!(inst.ty, F32x | I32x | F64x),
        Kind::DotBfloats => types == [I32x, I32x, F32x],
        Kind::Gather => types == [Ptr, I32x] && matches!(inst.ty, F32x | I32x),
        Kind::StoreInt | Kind::AtomicStore | Kind::AtomicAdd | Kind::AtomicAnd | Kind::AtomicOr => {
            matches!(types, [Ptr, I64 | Ptr | Flag])
        }
        Kind::AtomicCas => matches!(types, [Ptr, I64 | Ptr, I64 | Ptr]),
        Kind::Store => matches!(types, [Ptr, F32x | I32x | I16x | F64x]),
        Kind::StoreBytes => types == [Ptr, I32x],
        _ => true,
    }
}

/// Checks the whole function, and with `typed`, its types.
pub(crate) fn verify(function: &Function, typed: bool) -> Result<(), Error> {
    let mut verifier = Verifier {
        function,
        typed,
        is_visible: function.per_value(false),
        in_scope: Vec::new(),
        open_regions: Vec::new(),
        awaited: &[],
    };
    verifier.check_body().map_err(|message| Error::new(format!("kernel {}: {message}", function.name)))
}

struct Verifier<'a> {
    function: &'a Function,
    typed: bool,
    /// Whether the next op may use each value.
    is_visible: PerValue<bool>,
    /// The ops of the open regions, in order.
    in_scope: Vec<Value>,
    open_regions: Vec<OpenRegion>,
    /// The values that the latest edge passes, and whose `Phi`s have not come yet.
    awaited: &'a [Value],
}

struct OpenRegion {
    start: Value,
    /// The length of `in_scope` before the region.
    outer_scope: usize,
}

impl Verifier<'_> {
    fn check_body(&mut self) -> Result<(), String> {
        let function = self.function;
        for (position, &op) in function.body.iter().enumerate() {
            if self.typed {
                check_types(function, op)?;
            }
            self.check_op(position, op).map_err(|fault| format!("`{}` {fault}", function.display(op)))?;
        }
        match self.open_regions.last() {
            Some(region) => Err(format!("`{}` is never closed", function.display(region.start))),
            None => Ok(()),
        }
    }

    /// Checks that `op` may stand at `position`, and brings it into scope. An error says what the op does wrong.
    fn check_op(&mut self, position: usize, op: Value) -> Result<(), String> {
        let function = self.function;
        let kind = function[op].kind;
        if !self.sees_its_inputs(op) {
            return Err("uses a value outside the loop or arm that defines it".into());
        }
        let is_last = position + 1 == function.body.len();
        let is_repeated = self.is_visible[op];
        if kind.is_outside_body() || is_repeated || (kind == Kind::Return) != is_last {
            return Err("is out of place".into());
        }
        match self.awaited {
            [] if kind != Kind::Phi => {}
            [passed, rest @ ..] if kind == Kind::Phi && self.have_same_type(*passed, op) => self.awaited = rest,
            _ => return Err("does not match what the edge before it passes".into()),
        }
        if matches!(kind, Kind::If | Kind::Repeat) && !self.follows_test(position) {
            return Err("has no test".into());
        }

        if kind.closes_region() {
            self.close_region(op)?;
        }
        if kind.opens_region() {
            self.open_regions.push(OpenRegion { start: op, outer_scope: self.in_scope.len() });
        }
        if matches!(kind, Kind::Loop | Kind::Repeat | Kind::EndIf) {
            self.awaited = &function[op].operands;
        }
        self.is_visible[op] = kind.has_result();
        self.in_scope.push(op);
        Ok(())
    }

    fn sees_its_inputs(&self, op: Value) -> bool {
        let mut sees_all = true;
        self.function.for_each_input(op, &mut |input| {
            if !self.is_visible[input] && !self.function[input].kind.is_outside_body() {
                sees_all = false;
            }
        });
        sees_all
    }

    fn follows_test(&self, position: usize) -> bool {
        let previous = self.function.body[position.saturating_sub(1)];
        let kind = self.function[previous].kind;
        // After lowering, a test is a machine op that writes the condition flags.
        if self.typed { kind == Kind::Test } else { kind.role() == Role::Writes }
    }

    /// Checks that `end` matches the start of the innermost region, and takes that region's values out of scope.
    fn close_region(&mut self, end: Value) -> Result<(), String> {
        let function = self.function;
        let start_kind = match function[end].kind {
            Kind::Repeat => Kind::Loop,
            Kind::Else => Kind::If,
            _ => Kind::Else,
        };
        let Some(region) = self.open_regions.pop_if(|region| function[region.start].kind == start_kind) else {
            return Err("ends a region that is not open".into());
        };
        // A `Loop` and its `Repeat` pass values to the same parameters, and so do an `Else` and its `EndIf`.
        if start_kind != Kind::If && !self.pass_same_types(region.start, end) {
            return Err(format!("passes other types than `{}`", function.display(region.start)));
        }
        for value in self.in_scope.drain(region.outer_scope..) {
            self.is_visible[value] = false;
        }
        Ok(())
    }

    fn pass_same_types(&self, first_edge: Value, second_edge: Value) -> bool {
        let first = &self.function[first_edge].operands;
        let second = &self.function[second_edge].operands;
        first.len() == second.len() && first.iter().zip(second).all(|(&a, &b)| self.have_same_type(a, b))
    }

    fn have_same_type(&self, a: Value, b: Value) -> bool {
        !self.typed || self.function[a].ty == self.function[b].ty
    }
}
