//! The text form of a nest, for dumps. Loop `n` has the index `in`, and expression `n` is called `en`.

use std::fmt::{self, Display, Formatter};

use super::{Address, ExprId, Nest, Store, Term};
use crate::affine::Affine;
use crate::arithmetic::full_name;

impl Display for Nest {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for (dim, extent) in self.extents.iter().enumerate() {
            let kind = if dim < self.parallel { "parallel" } else { "reduction" };
            match &self.open[dim] {
                None => writeln!(out, "{kind} i{dim} in 0..{extent}")?,
                Some(open) => {
                    writeln!(out, "{kind} i{dim} in 0..({}) / {}, at most {extent}", open.extent, open.grain)?
                }
            }
        }
        for guard in &self.guards {
            writeln!(out, "guard e{} by {} in 0..{}", guard.load, position(&guard.at), guard.limit)?;
        }
        for (id, expr) in self.exprs.iter().enumerate() {
            writeln!(out, "e{id}: {} = {}", expr.dtype, self.term(id))?;
        }
        for store in &self.stores {
            writeln!(out, "{}", assignment(store))?;
        }
        Ok(())
    }
}

impl Nest {
    fn term(&self, id: ExprId) -> String {
        let expr = &self.exprs[id];
        match &expr.term {
            Term::Constant(bits) if expr.dtype.is_float() => format!("{:?}", f32::from_bits(*bits as u32)),
            Term::Constant(value) => value.to_string(),
            Term::Iota(at) => position(at),
            Term::Size(extent) => extent.to_string(),
            Term::Load(from) => element(from),
            Term::Map(prim, operands) => {
                let operands = Vec::from_iter(operands.iter().map(|operand| format!("e{operand}")));
                format!("{}({})", full_name(prim), operands.join(", "))
            }
            Term::Reduction(combine, operand) => format!("reduce {}(e{operand})", combine.name()),
            Term::Argument => "argument".to_owned(),
        }
    }
}

fn assignment(store: &Store) -> String {
    let operator = store.scatter.map_or("", |combine| combine.name());
    let place = if store.in_reduction { " in the reduction" } else { "" };
    format!("{} {operator}= e{}{place}", element(&store.to), store.value)
}

fn element(address: &Address) -> String {
    let mut sum = position(&address.at);
    for index in &address.indices {
        sum += &format!(" + {} e{}", index.stride, index.value);
    }
    format!("operand{}[{sum}]", address.buffer.0)
}

fn position(at: &Affine) -> String {
    let mut terms = Vec::new();
    for (dim, &stride) in at.strides.iter().enumerate() {
        match stride {
            0 => {}
            1 => terms.push(format!("i{dim}")),
            _ => terms.push(format!("{stride} i{dim}")),
        }
    }
    if at.offset != 0 || terms.is_empty() {
        terms.push(at.offset.to_string());
    }
    terms.join(" + ")
}
