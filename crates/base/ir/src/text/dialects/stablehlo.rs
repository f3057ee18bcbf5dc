//! The custom forms of StableHLO and its neighbours, CHLO and Shardy. They are only read: an op gets the attributes of
//! its generic form, and is printed so.
//!
//! Nearly all have one grammar. After the name come operands and `keyword = value` pairs, then further attributes, then
//! the types:
//!
//! ```text
//! stablehlo.pad %x, %zero, low = [0, 1], high = [2, 1], interior = [0, 0] {...} : (tensor<..>, tensor<..>) -> tensor<..>
//! ```

use tenrace_tensor::{DType, Result};

use crate::text::parse::{Draft, Parser};
use crate::{Attr, NewOp, Place, Type};

/// The keywords that are not the names of their attributes: the op, the keyword, and the attribute.
const KEYWORDS: &[(&str, &str, &str)] = &[
    ("broadcast", "sizes", "broadcast_sizes"),
    ("broadcast_in_dim", "dims", "broadcast_dimensions"),
    ("concatenate", "dim", "dimension"),
    ("dot", "precision", "precision_config"),
    ("dot_general", "precision", "precision_config"),
    ("dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"),
    ("dynamic_iota", "dim", "iota_dimension"),
    ("dynamic_slice", "sizes", "slice_sizes"),
    ("einsum", "config", "einsum_config"),
    ("fft", "length", "fft_length"),
    ("fft", "type", "fft_type"),
    ("get_dimension_size", "dim", "dimension"),
    ("iota", "dim", "iota_dimension"),
    ("pad", "high", "edge_padding_high"),
    ("pad", "interior", "interior_padding"),
    ("pad", "low", "edge_padding_low"),
    ("reverse", "dims", "dimensions"),
    ("rng", "distribution", "rng_distribution"),
    ("rng_bit_generator", "algorithm", "rng_algorithm"),
    ("set_dimension_size", "dim", "dimension"),
    ("transpose", "dims", "permutation"),
    ("convolution", "stride", "window_strides"),
    ("convolution", "lhs_dilate", "lhs_dilation"),
    ("convolution", "rhs_dilate", "rhs_dilation"),
    ("convolution", "reverse", "window_reversal"),
];

/// Whether an op of this name is read here.
pub fn has_form(name: &str) -> bool {
    ["stablehlo.", "chlo.", "sdy."].iter().any(|prefix| name.starts_with(prefix))
}

pub fn parse(name: &str, parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    let op = name.split_once('.').map_or(name, |(_, op)| op);
    match op {
        "constant" => return super::builtin::parse_constant(parser, draft),
        "return" => return super::parse_terminator(parser, draft),
        "while" => return parse_loop(parser, draft),
        "reduce" => return parse_reduction(parser, draft),
        "mesh" => return parse_mesh(parser, draft),
        "custom_call" => draft.new.attrs.set("call_target_name", parser.symbol()?),
        "composite" => draft.new.attrs.set("name", parser.name("the name of the composite")?),
        "optimization_barrier" => parser.optional_dict(&mut draft.new.attrs)?,
        _ => {}
    }
    let mut form = Form { op, parser, new: &mut draft.new, dot_numbers: Vec::new() };
    form.items()?;
    if op == "dot_general" {
        let numbers = format!("#stablehlo.dot<{}>", form.dot_numbers.join(", "));
        draft.new.attrs.set("dot_dimension_numbers", Attr::Opaque(numbers.into()));
    }
    parser.optional_dict(&mut draft.new.attrs)?;
    parse_result_types(op, parser, draft)
}

/// The operands' types are known already. Where no arrow sets the results apart, the last type is that of the result.
fn parse_result_types(op: &str, parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    parser.expect(":")?;
    let mut types = match parser.peek() {
        b'(' => {
            draft.new.results = parser.function_type()?.1;
            return Ok(());
        }
        _ => parser.separated(Parser::ty)?,
    };
    draft.new.results = match parser.eat("->") {
        true if parser.peek() == b'(' => parser.list("(", ")", Parser::ty)?,
        true => vec![parser.ty()?],
        false if op == "optimization_barrier" => types,
        false => types.split_off(types.len() - 1),
    };
    Ok(())
}

/// An op whose operands and keywords are being read.
struct Form<'p, 'a> {
    op: &'p str,
    parser: &'p mut Parser<'a>,
    new: &'p mut NewOp,
    /// The entries of a product's `dot_dimension_numbers`.
    dot_numbers: Vec<String>,
}

impl Form<'_, '_> {
    /// All up to the further attributes or the types. Commas and parentheses mean nothing.
    fn items(&mut self) -> Result<()> {
        loop {
            match self.parser.peek() {
                b'{' | b':' => return Ok(()),
                b',' | b'(' | b')' => _ = [",", "(", ")"].iter().any(|mark| self.parser.eat(mark)),
                b'%' => self.new.operands.push(self.parser.operand()?.0),
                b'[' if self.op == "slice" => self.ranges()?,
                b'[' => self.new.attrs.set("index", integers(self.parser)?.first().copied().unwrap_or(-1)),
                // A sharding.
                b'<' => self.parser.skip_brackets()?,
                _ => self.keyword()?,
            }
        }
    }

    fn keyword(&mut self) -> Result<()> {
        let word = self.parser.word("an operand or a keyword")?;
        if !self.parser.eat("=") {
            // A comparison has its direction in front of the operands, and its type behind them.
            match self.new.operands.is_empty() {
                true => self.new.attrs.set("comparison_direction", choice("comparison_direction", word)),
                false => self.new.attrs.set("compare_type", choice("comparison_type", word)),
            }
            return Ok(());
        }
        let start = self.parser.here();
        match (self.op, word) {
            ("dot_general", "batching_dims" | "contracting_dims") => {
                let lhs = integers(self.parser)?;
                self.parser.times()?;
                let (rhs, role) = (integers(self.parser)?, word.trim_end_matches("_dims"));
                self.dot_numbers.push(format!("lhs_{role}_dimensions = {lhs:?}, rhs_{role}_dimensions = {rhs:?}"));
            }
            ("dot_general", "algorithm") => {
                self.parser.skip_brackets()?;
                let text = format!("#stablehlo.dot_algorithm{}", self.parser.text_since(start)?);
                self.new.attrs.set("algorithm", Attr::Opaque(text.into()));
            }
            ("convolution", "dim_numbers") => {
                self.parser.skip_brackets()?;
                self.parser.times()?;
                self.parser.skip_brackets()?;
                self.parser.expect("->")?;
                self.parser.here();
                self.parser.skip_brackets()?;
                let text = format!("#stablehlo.conv<{}>", self.parser.text_since(start)?);
                self.new.attrs.set("dimension_numbers", Attr::Opaque(text.into()));
            }
            ("convolution", "window") => {
                self.parser.expect("{")?;
                while !self.parser.eat("}") {
                    self.window_entry()?;
                    self.parser.eat(",");
                }
            }
            ("reduce_precision", "format") => self.float_format()?,
            _ => self.value_of(word)?,
        }
        Ok(())
    }

    fn window_entry(&mut self) -> Result<()> {
        let word = self.parser.word("a keyword")?;
        self.parser.expect("=")?;
        if word != "pad" {
            return self.value_of(word);
        }
        let edges = self.parser.list("[", "]", integers)?;
        let matrix = tenrace_tensor::Tensor::new(&[edges.len(), 2], &edges.concat());
        self.new.attrs.set("padding", matrix.or_else(|_| self.parser.fail("each axis needs two edges"))?);
        Ok(())
    }

    fn value_of(&mut self, keyword: &str) -> Result<()> {
        let row = KEYWORDS.iter().find(|row| (row.0, row.1) == (self.op, keyword));
        let name = row.map_or(keyword, |row| row.2);
        let value = match self.parser.peek() {
            b'[' => {
                let items = self.parser.list("[", "]", |parser| scalar(parser, keyword))?;
                let integers = items.iter().map(Attr::as_int).collect::<Option<_>>();
                integers.map_or(Attr::Array(items), |integers| Attr::DenseArray(DType::I64, integers))
            }
            _ => scalar(self.parser, name)?,
        };
        self.new.attrs.set(name.to_owned(), value);
        Ok(())
    }

    /// `e5m10`
    fn float_format(&mut self) -> Result<()> {
        let sizes = self.parser.word("a format")?.strip_prefix('e').and_then(|sizes| sizes.split_once('m'));
        let Some((Ok(exponent), Ok(mantissa))) = sizes.map(|(e, m)| (e.parse::<i32>(), m.parse::<i32>())) else {
            return self.parser.fail("a format is written as e5m10");
        };
        self.new.attrs.set("exponent_bits", Attr::Int(exponent.into(), DType::I32.into()));
        self.new.attrs.set("mantissa_bits", Attr::Int(mantissa.into(), DType::I32.into()));
        Ok(())
    }

    /// `[start:limit, start:limit:stride]`
    fn ranges(&mut self) -> Result<()> {
        let ranges = self.parser.list("[", "]", |parser| {
            let start = integer(parser)?;
            parser.expect(":")?;
            Ok([start, integer(parser)?, if parser.eat(":") { integer(parser)? } else { 1 }])
        })?;
        for (place, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            self.new.attrs.set(name, Attr::DenseArray(DType::I64, ranges.iter().map(|range| range[place]).collect()));
        }
        Ok(())
    }
}

/// The value `word` of the enumeration `sort`.
fn choice(sort: &str, word: &str) -> Attr {
    Attr::Opaque(format!("#stablehlo<{sort} {word}>").into())
}

/// Unlike an attribute, it has no type behind it.
fn integer(parser: &mut Parser) -> Result<i64> {
    let sign = if parser.eat("-") { -1 } else { 1 };
    Ok(sign * parser.count()? as i64)
}

fn integers(parser: &mut Parser) -> Result<Vec<i64>> {
    let values = parser.list("[", "]", integer)?;
    parser.here();
    Ok(values)
}

fn scalar(parser: &mut Parser, sort: &str) -> Result<Attr> {
    Ok(match parser.peek() {
        b'-' | b'0'..=b'9' => integer(parser)?.into(),
        b'"' => Attr::Str(parser.string()?.into()),
        _ => match parser.word("a value")? {
            word @ ("true" | "false") => Attr::Bool(word == "true"),
            word => choice(sort, word),
        },
    })
}

/// `(%carried = %initial, ...) : types cond { ... } do { ... }`
fn parse_loop(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    let carried = parser.list("(", ")", |parser| {
        let name = parser.prefixed("%")?;
        parser.expect("=")?;
        Ok((name, parser.operand()?))
    })?;
    let (names, operands): (Vec<_>, Vec<_>) = carried.into_iter().unzip();
    let types = if parser.eat(":") { parser.separated(Parser::ty)? } else { Vec::new() };
    parser.add_operands(draft, &operands, &types)?;
    if parser.eat("attributes") {
        parser.dict_into(&mut draft.new.attrs)?;
    }
    for keyword in ["cond", "do"] {
        parser.expect(keyword)?;
        parser.region(draft, names.iter().copied().zip(types.iter().cloned()).collect())?;
    }
    draft.new.results = types;
    Ok(())
}

/// `(%x init: %zero), ... across dimensions = [1] : types reducer(%a: type, %b: type) ... { ... }`, or with
/// `applies stablehlo.add` in the place of the reducer.
fn parse_reduction(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    let pairs = parser.separated(|parser| {
        parser.expect("(")?;
        let input = parser.operand()?.0;
        ["init", ":"].iter().try_for_each(|token| parser.expect(token))?;
        let initial = parser.operand()?.0;
        parser.expect(")").map(|()| [input, initial])
    })?;
    draft.new.operands = pairs.iter().map(|pair| pair[0]).chain(pairs.iter().map(|pair| pair[1])).collect();
    let applied = if parser.eat("applies") { Some(parser.word("an op")?) } else { None };
    ["across", "dimensions", "="].iter().try_for_each(|token| parser.expect(token))?;
    draft.new.attrs.set("dimensions", Attr::DenseArray(DType::I64, integers(parser)?));
    parser.optional_dict(&mut draft.new.attrs)?;
    parse_result_types("reduce", parser, draft)?;
    if let Some(applied) = applied {
        let scalar = Type::ranked(parser.graph.ty(pairs[0][1]).element().clone(), &[]);
        let region = parser.empty_region(draft);
        let arguments = [0, 1].map(|_| parser.graph.add_argument(region, scalar.clone()));
        let new = NewOp::named(applied, &arguments, vec![scalar]).at(draft.new.location.clone());
        let joined = parser.graph.insert(Place::End(region), new);
        let end = NewOp::named("stablehlo.return", parser.graph.results(joined), Vec::new());
        parser.graph.insert(Place::End(region), end);
        return Ok(());
    }
    parser.expect("reducer")?;
    let mut sides = [Vec::new(), Vec::new()];
    while parser.peek() == b'(' {
        let pair = parser.list("(", ")", |parser| Ok((parser.argument()?, parser.skip_location()?).0))?;
        sides.iter_mut().zip(pair).for_each(|(side, argument)| side.push(argument));
    }
    parser.region(draft, sides.concat()).map(drop)
}

/// `@name = <[axes]>`
fn parse_mesh(parser: &mut Parser, draft: &mut Draft) -> Result<()> {
    draft.new.attrs.set("sym_name", parser.symbol()?);
    parser.expect("=")?;
    let start = parser.here();
    parser.skip_brackets()?;
    draft.new.attrs.set("mesh", Attr::Opaque(format!("#sdy.mesh{}", parser.text_since(start)?).into()));
    parser.optional_dict(&mut draft.new.attrs)
}
