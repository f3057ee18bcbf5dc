//! Modules, constants and casts.

use crate::{Attr, Op};
use tenrace_tensor::Result;

use super::{Form, parse_typed_operands, print_typed_operands, require, terminator};
use crate::text::parse::{Draft, Parser};
use crate::text::print::Printer;

pub const FORMS: &[Form] = &[
    Form { name: "builtin.module", parse: parse_module, print: print_module },
    Form { name: "builtin.unrealized_conversion_cast", parse: parse_conversion, print: print_conversion },
    Form { name: "arith.constant", parse: parse_constant, print: print_constant },
    Form { name: "tensor.cast", parse: parse_cast, print: print_cast },
    terminator("tf_device.return"),
];

fn parse_module(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    if parser.peek() == b'@' {
        draft.new.attrs.set("sym_name", parser.symbol()?);
    }
    if parser.eat("attributes") {
        parser.dict_into(&mut draft.new.attrs)?;
    }
    parser.region(draft, Vec::new()).map(drop)
}

fn print_module(printer: &mut Printer, op: Op) -> Option<()> {
    let (&[body], name) = (printer.graph.regions(op), printer.graph.symbol_name(op)) else { return None };
    if let Some(name) = name {
        printer.put(" ");
        printer.symbol(name);
    }
    printer.other_attrs(" attributes ", op, name.map(|_| "sym_name").as_slice());
    printer.put(" ");
    printer.region(body, true);
    Some(())
}

fn parse_conversion(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    parse_typed_operands(parser, draft)?;
    parser.expect("to")?;
    draft.new.results = parser.separated(Parser::ty)?;
    parser.optional_dict(&mut draft.new.attrs)
}

fn print_conversion(printer: &mut Printer, op: Op) -> Option<()> {
    let results = printer.graph.results(op);
    print_typed_operands(printer, op);
    printer.list([" to ", ""], results, Printer::type_of);
    printer.other_attrs(" ", op, &[]);
    require(!results.is_empty() && printer.graph.regions(op).is_empty())
}

pub fn parse_constant(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    parser.optional_dict(&mut draft.new.attrs)?;
    let (start, (value, ty)) = (parser.here(), parser.typed_attr()?);
    draft.new.results.push(ty.ok_or_else(|| parser.error_at(start, "a constant must have a type"))?);
    draft.new.attrs.set("value", value);
    Ok(())
}

fn print_constant(printer: &mut Printer, op: Op) -> Option<()> {
    let value = printer.graph.attrs(op).get("value")?;
    require(matches!(value, Attr::Tensor(_) | Attr::Int(..) | Attr::Float(..) | Attr::Bool(_) | Attr::Opaque(_)))?;
    printer.other_attrs(" ", op, &["value"]);
    printer.put(" ");
    printer.attr(value);
    Some(())
}

fn parse_cast(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    let source = parser.operand()?;
    parser.optional_dict(&mut draft.new.attrs)?;
    parser.expect(":")?;
    let from = parser.ty()?;
    parser.expect("to")?;
    draft.new.results.push(parser.ty()?);
    parser.add_operands(draft, &[source], &[from])
}

fn print_cast(printer: &mut Printer, op: Op) -> Option<()> {
    let ([source], [result]) = (printer.graph.operands(op), printer.graph.results(op)) else { return None };
    printer.put(" ");
    printer.value(source);
    printer.other_attrs(" ", op, &[]);
    printer.put(" : ");
    printer.type_of(source);
    printer.put(" to ");
    printer.type_of(result);
    Some(())
}
