//! The text form of kernel SSA. Ops are written as rules write them, with constants and address modes in place.

use std::fmt::{self, Display, Formatter};

use crate::{Function, Kind, Ty, Value};

impl Function {
    /// One op, with the name of its result.
    pub(crate) fn display(&self, value: Value) -> impl Display {
        fmt::from_fn(move |f| {
            if self[value].kind.has_result() {
                write!(f, "v{}: {:?} = ", value.index(), self[value].ty)?;
            }
            self.write_op(f, value)
        })
    }

    fn write_op(&self, f: &mut Formatter, value: Value) -> fmt::Result {
        let inst = &self[value];
        f.write_str(inst.kind.name())?;
        let attr_count = inst.kind.info().attrs.len();
        if attr_count > 0 {
            write!(f, " {:?}", &inst.attrs[..attr_count])?;
        }
        for &operand in &inst.operands {
            f.write_str(" ")?;
            self.write_operand(f, operand)?;
        }
        Ok(())
    }

    fn write_operand(&self, f: &mut Formatter, operand: Value) -> fmt::Result {
        let inst = &self[operand];
        match inst.kind {
            Kind::Const if inst.ty == Ty::F32x => write!(f, "{:?}", f32::from_bits(inst.attrs[0] as u32)),
            Kind::Const if inst.ty.is_float() => write!(f, "{:?}", f64::from_bits(inst.attrs[0] as u64)),
            Kind::Const => write!(f, "{}", inst.attrs[0]),
            Kind::Lanes => write!(f, "{:?}", self.lane_lists[inst.attrs[0] as usize]),
            kind if kind.is_outside_body() => {
                f.write_str("(")?;
                self.write_op(f, operand)?;
                f.write_str(")")
            }
            _ => write!(f, "v{}", operand.index()),
        }
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "kernel {}", self.name)?;
        let mut depth = 1;
        for &value in &self.body {
            let kind = self[value].kind;
            // A function that the verifier will refuse may close more regions than it opens.
            if kind.closes_region() && depth > 1 {
                depth -= 1;
            }
            writeln!(f, "{:indent$}{}", "", self.display(value), indent = 2 * depth)?;
            if kind.opens_region() {
                depth += 1;
            }
        }
        Ok(())
    }
}
