//! The custom forms of ops. A dialect is a module with a table of forms, listed in [`DIALECTS`].

mod arithmetic;
mod branches;
mod builtin;
mod device;
mod executor;
mod func;
mod layout;
mod runtime;
pub mod stablehlo;

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::Op;
use tenrace_tensor::Result;

use crate::text::parse::{Draft, Parser};
use crate::text::print::Printer;

const DIALECTS: &[&[Form]] = &[
    arithmetic::FORMS,
    branches::FORMS,
    builtin::FORMS,
    device::FORMS,
    executor::FORMS,
    func::FORMS,
    runtime::FORMS,
    runtime::RETURN,
];

/// How to read and print what follows an op's name.
pub struct Form {
    pub name: &'static str,
    pub parse: fn(&mut Parser, &mut Draft) -> Result<()>,
    /// Gives `None` for an op that the form cannot express, which is then printed in the generic form.
    pub print: fn(&mut Printer, Op) -> Option<()>,
}

/// The form of the op with this full name.
pub fn find(name: &str) -> Option<&'static Form> {
    static BY_NAME: LazyLock<HashMap<&str, &Form>> =
        LazyLock::new(|| DIALECTS.iter().copied().flatten().map(|form| (form.name, form)).collect());
    BY_NAME.get(name).copied()
}

/// The form of an op as the text names it, where `func.` and `builtin.` can be left out.
pub fn find_written(name: &str) -> Option<&'static Form> {
    find(name).or_else(|| find(&format!("func.{name}"))).or_else(|| find(&format!("builtin.{name}")))
}

/// `Some` where a form's condition holds.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// A terminator that is written `{attributes} operands : types`.
const fn terminator(name: &'static str) -> Form {
    Form { name, parse: parse_terminator, print: print_terminator }
}

fn parse_terminator(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    parser.optional_dict(&mut draft.new.attrs)?;
    parse_typed_operands(parser, draft)?;
    parser.optional_dict(&mut draft.new.attrs)
}

fn print_terminator(printer: &mut Printer, op: Op) -> Option<()> {
    printer.other_attrs(" ", op, &[]);
    print_typed_operands(printer, op);
    require(printer.graph.results(op).is_empty() && printer.graph.regions(op).is_empty())
}

/// `operands : types`, or nothing.
fn parse_typed_operands(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    let operands = parser.operands()?;
    if operands.is_empty() {
        return Ok(());
    }
    parser.expect(":")?;
    let types = parser.separated(Parser::ty)?;
    parser.add_operands(draft, &operands, &types)
}

fn print_typed_operands(printer: &mut Printer, op: Op) {
    let operands = printer.graph.operands(op);
    if !operands.is_empty() {
        printer.list([" ", " : "], operands, Printer::value);
        printer.separated(operands, Printer::type_of);
    }
}
