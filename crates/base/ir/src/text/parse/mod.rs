//! Reads a module: ops, regions, the names of values, and locations.

mod attrs;
mod blocks;
mod dense;
mod quantized;
mod scan;
mod types;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::{Graph, Kind, NewOp, Op, Place, Region, SecondaryMap, Type, Value};
use tenrace_tensor::Result;

use crate::text::{dialects, print_type};

/// How many bytes the splat constants of one file may fill.
const SPLAT_BYTES: usize = 1 << 30;

/// Reads and verifies a module. An op without a `loc(...)` gets its place in the file as its location.
pub fn parse(file_name: &str, text: &str) -> Result<Graph> {
    let text = text.trim_start_matches('\u{feff}');
    let mut parser = Parser {
        file_name,
        text,
        line_starts: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
        at: 0,
        depth: 0,
        aliases: HashMap::new(),
        alias_budget: (1 << 20) + 32 * text.len(),
        splat_budget: SPLAT_BYTES,
        blobs: dense::blobs(text),
        graph: Graph::default(),
        values: HashMap::new(),
        defined: Vec::new(),
        offsets: SecondaryMap::new(),
        locations: Vec::new(),
    };
    parser.file()?;
    match parser.graph.first_fault() {
        Some((op, message)) => {
            Err(parser.error_at(parser.offsets[op], format!("{}: {message}", parser.graph.name(op))))
        }
        None => Ok(parser.graph),
    }
}

/// The state of reading one file.
pub struct Parser<'a> {
    file_name: &'a str,
    text: &'a str,
    line_starts: Vec<usize>,
    /// The offset of the first byte that is not yet read.
    at: usize,
    depth: usize,
    /// Where each alias is defined. It is read again at each use.
    aliases: HashMap<&'a str, Range<usize>>,
    /// How many more bytes of alias definitions may be read.
    alias_budget: usize,
    splat_budget: usize,
    /// Where the hex string of each resource is.
    blobs: HashMap<&'a str, usize>,
    pub graph: Graph,
    /// The values in scope, by name.
    values: HashMap<&'a str, Vec<Value>>,
    /// The keys of `values`, in the order of their definitions.
    defined: Vec<&'a str>,
    /// Where each op starts.
    offsets: SecondaryMap<Op, usize>,
    /// Where each op's `loc` is. They are read last, since their aliases may come last.
    locations: Vec<(Op, usize)>,
}

/// An op that is being read.
pub struct Draft {
    pub new: NewOp,
    start: usize,
    parent: Region,
    /// Owns the op's regions until its types are known.
    holder: Option<Op>,
}

/// A value as an operand, and the offset of its name.
pub type Use = (Value, usize);

/// The name and type of a region's argument.
pub type Argument<'a> = (&'a str, Type);

impl<'a> Parser<'a> {
    fn file(&mut self) -> Result<()> {
        let top = self.graph.top();
        while self.here() < self.text.len() {
            match self.peek() {
                b'#' => self.alias("#", |parser| parser.attr().map(drop))?,
                b'!' => self.alias("!", |parser| parser.ty().map(drop))?,
                b'{' if self.rest().starts_with("{-#") => self.skip_brackets()?,
                _ => self.op(top)?,
            }
        }
        for (op, offset) in std::mem::take(&mut self.locations) {
            let (old, new) = (self.graph.location(op), self.revisit(offset, Self::location_name)?);
            // The ops that a custom form implies share its location.
            let inside = self.graph.regions(op).iter().flat_map(|&region| self.graph.ops(region));
            for op in Vec::from_iter(inside.filter(|&inner| self.graph.location(inner) == old).chain([op])) {
                self.graph.set_location(op, new.clone());
            }
        }
        let graph = &mut self.graph;
        let only = graph.last(top).filter(|&op| graph.previous(op).is_none() && graph.kind(op) == Kind::BuiltinModule);
        if let Some(module) = only.filter(|&op| graph.regions(op).len() == 1) {
            for op in Vec::from_iter(graph.ops(graph.body(module))) {
                graph.move_to(op, Place::End(top));
            }
            *graph.attrs_mut(graph.module()) = graph.attrs(module).clone();
            self.offsets[graph.module()] = self.offsets[module];
            graph.erase(module);
        }
        Ok(())
    }

    fn alias(&mut self, sigil: &str, definition: fn(&mut Self) -> Result<()>) -> Result<()> {
        let (at, name) = (self.here(), self.prefixed(sigil)?);
        self.expect("=")?;
        let start = self.here();
        if self.eat("loc") { self.skip_brackets() } else { definition(self) }?;
        match self.aliases.insert(name, start..self.at) {
            Some(_) => Err(self.error_at(at, format_args!("the alias {name} is defined twice"))),
            None => Ok(()),
        }
    }

    /// The first node name or file position in a `loc(...)`.
    fn location_name(&mut self) -> Result<Option<Arc<str>>> {
        self.expect("loc")?;
        let start = self.here();
        self.skip_brackets()?;
        let end = std::mem::replace(&mut self.at, start);
        while self.here() < end {
            let found = match self.peek() {
                b'"' => {
                    let mut name = String::from_utf8_lossy(&self.string()?).into_owned();
                    name += self.take_while(|byte| byte == b':' || byte.is_ascii_digit());
                    // TensorFlow puts "OpType:" in front of a node's name.
                    (!name.ends_with(':')).then(|| name.into())
                }
                b'#' => self.prefixed("#").and_then(|name| self.expand(name, Self::location_name))?.flatten(),
                b'<' => self.skip_brackets().map(|()| None)?,
                _ => {
                    self.at = self.text.ceil_char_boundary(self.at + 1);
                    None
                }
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Passes over a `loc(...)`, if one is next, and gives its offset.
    pub fn skip_location(&mut self) -> Result<Option<usize>> {
        let start = self.here();
        if self.eat("loc") { self.skip_brackets().map(|()| Some(start)) } else { Ok(None) }
    }

    fn op(&mut self, parent: Region) -> Result<()> {
        let mut names = Vec::new();
        if self.peek() == b'%' {
            names = self.separated(|parser| {
                Ok((parser.here(), parser.prefixed("%")?, if parser.eat(":") { parser.count()? } else { 1 }))
            })?;
            self.expect("=")?;
        }
        let start = self.here();
        let op = if self.peek() == b'"' { self.generic_op(parent)? } else { self.custom_op(parent)? };
        let location = self.skip_location()?;
        self.locations.extend(location.map(|offset| (op, offset)));
        let mut results = self.graph.results(op).to_vec();
        let named = names.iter().fold(0usize, |sum, name| sum.saturating_add(name.2));
        if !names.is_empty() && named != results.len() {
            return Err(self.error_at(start, format_args!("the op has {} results, not {named}", results.len())));
        }
        names.into_iter().try_for_each(|(at, name, count)| self.define(name, results.drain(..count).collect(), at))
    }

    fn define(&mut self, name: &'a str, values: Vec<Value>, offset: usize) -> Result<()> {
        if self.values.insert(name, values).is_some() {
            return Err(self.error_at(offset, format_args!("{name} is defined twice")));
        }
        self.defined.push(name);
        Ok(())
    }

    fn draft(&self, name: &str, start: usize, parent: Region) -> Draft {
        let new = NewOp::named(name, &[], Vec::new()).at(Some(self.position_of(start).into()));
        Draft { new, start, parent, holder: None }
    }

    fn finish(&mut self, draft: Draft) -> Op {
        let op = self.graph.insert(Place::End(draft.parent), draft.new);
        self.offsets[op] = draft.start;
        if let Some(holder) = draft.holder {
            self.graph.move_regions(holder, op);
            self.graph.erase(holder);
        }
        op
    }

    fn custom_op(&mut self, parent: Region) -> Result<Op> {
        let (start, name) = (self.here(), self.word("an op")?);
        if dialects::stablehlo::has_form(name) {
            let mut draft = self.draft(name, start, parent);
            dialects::stablehlo::parse(name, self, &mut draft)?;
            return Ok(self.finish(draft));
        }
        let Some(form) = dialects::find_written(name) else {
            return Err(self.error_at(start, format_args!("unknown op '{name}'; write it as \"{name}\"(...) : ...")));
        };
        let mut draft = self.draft(form.name, start, parent);
        (form.parse)(self, &mut draft)?;
        Ok(self.finish(draft))
    }

    /// `"name"(operands) <{properties}> (regions) {attributes} : type`, at the end of `parent`.
    pub fn generic_op(&mut self, parent: Region) -> Result<Op> {
        let (start, name) = (self.here(), self.name("an op")?);
        let mut draft = self.draft(&name, start, parent);
        self.generic_rest(&mut draft)?;
        Ok(self.finish(draft))
    }

    /// What follows the name in the generic form.
    pub fn generic_rest(&mut self, draft: &mut Draft) -> Result<()> {
        let operands = self.list("(", ")", Self::operand)?;
        if self.eat("<") {
            self.dict_into(&mut draft.new.attrs)?;
            self.expect(">")?;
        }
        if self.peek() == b'(' {
            self.list("(", ")", |parser| parser.region(draft, Vec::new()))?;
        }
        self.optional_dict(&mut draft.new.attrs)?;
        self.expect(":")?;
        let (inputs, results) = self.function_type()?;
        draft.new.results = results;
        self.add_operands(draft, &operands, &inputs)
    }

    pub fn operand(&mut self) -> Result<Use> {
        let (start, name) = (self.here(), self.prefixed("%")?);
        let index = if self.eat("#") { self.count()? } else { 0 };
        match self.values.get(name).map(|values| values.get(index)) {
            Some(Some(&value)) => Ok((value, start)),
            Some(None) => Err(self.error_at(start, format_args!("{name} has no result #{index}"))),
            None => Err(self.error_at(start, format_args!("{name} is not defined"))),
        }
    }

    /// Any number of operands, with commas between them.
    pub fn operands(&mut self) -> Result<Vec<Use>> {
        if self.peek() == b'%' { self.separated(Self::operand) } else { Ok(Vec::new()) }
    }

    /// Gives the op operands, which must be of the types that the text states.
    pub fn add_operands(&mut self, draft: &mut Draft, operands: &[Use], types: &[Type]) -> Result<()> {
        if operands.len() != types.len() {
            let message = format!("the op has {} operands, but {} operand types", operands.len(), types.len());
            return Err(self.error_at(draft.start, message));
        }
        for (&(value, offset), stated) in operands.iter().zip(types) {
            if self.graph.ty(value) != stated {
                let (actual, stated) = (print_type(self.graph.ty(value)), print_type(stated));
                return Err(self.error_at(offset, format_args!("this value is of type {actual}, not {stated}")));
            }
            draft.new.operands.push(value);
        }
        Ok(())
    }

    /// `%name: type`
    pub fn argument(&mut self) -> Result<Argument<'a>> {
        let name = self.prefixed("%")?;
        self.expect(":")?;
        Ok((name, self.ty()?))
    }

    /// Gives the op a region with nothing in it.
    pub fn empty_region(&mut self, draft: &mut Draft) -> Region {
        let holder = || self.graph.insert(Place::End(draft.parent), NewOp::new(Kind::Unknown, &[], Vec::new()));
        let holder = *draft.holder.get_or_insert_with(holder);
        self.graph.add_region(holder, &[])
    }

    /// Ends `region` with a terminator that the text leaves out.
    pub fn add_terminator(&mut self, draft: &Draft, region: Region, kind: Kind, operands: &[Value]) {
        let new = NewOp::new(kind, operands, Vec::new()).at(draft.new.location.clone());
        let op = self.graph.insert(Place::End(region), new);
        self.offsets[op] = draft.start;
    }
}
