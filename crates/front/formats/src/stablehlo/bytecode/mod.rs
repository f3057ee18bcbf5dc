//! MLIR's bytecode, as far as StableHLO's portable artifacts use it.
//!
//! Such a file holds VHLO, in which each op of StableHLO has a version that never changes: `vhlo.gather_v2` is read as
//! `stablehlo.gather`. Sections hold the strings, the names of ops, the attributes and types, and the ops themselves,
//! which refer to all of those by index. Values are numbered in the order of their definitions, afresh in each function.

mod entities;
mod input;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tenrace_ir::{Attr, Attrs, Graph, Kind, NewOp, Op, Place, Region, Value};
use tenrace_tensor::{Error, Result, bail, ensure};

use self::entities::Entities;
use self::input::{Input, damaged, entry};

pub const MAGIC: &[u8] = b"ML\xEFR";
/// How deeply regions may nest.
const MAX_DEPTH: usize = 128;

/// The version of the bytecode that brought each feature.
mod since {
    pub const DIALECT_VERSIONS: u64 = 1;
    pub const NESTED_SECTIONS: u64 = 2;
    pub const USE_ORDERS: u64 = 3;
    pub const OPTIONAL_LOCATIONS: u64 = 4;
    pub const PROPERTIES: u64 = 5;
    pub const LATEST: u64 = 6;
}

/// The bits of an op's mask, which says what parts it has.
mod has {
    pub const ATTRS: u8 = 0x01;
    pub const RESULTS: u8 = 0x02;
    pub const OPERANDS: u8 = 0x04;
    pub const SUCCESSORS: u8 = 0x08;
    pub const REGIONS: u8 = 0x10;
    pub const USE_ORDERS: u8 = 0x20;
    pub const PROPERTIES: u8 = 0x40;
}

static PROPERTIES: LazyLock<FxHashMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let mut properties = FxHashMap::default();
    for row in crate::tflite::rows(include_str!("properties.txt")) {
        let last_op = row.iter().position(|word| word.ends_with(':')).expect("each row has a colon");
        let (ops, attrs) = row.split_at(last_op + 1);
        properties.extend(ops.iter().map(|op| (op.trim_end_matches(':'), attrs.to_vec())));
    }
    properties
});

/// The name of an op.
#[derive(Clone, Copy)]
struct OpName<'a> {
    dialect: &'a str,
    name: &'a str,
}

/// Reads a module.
pub fn read(bytes: &[u8]) -> Result<Graph> {
    let mut input = Input::new(bytes);
    ensure!(input.take(MAGIC.len())?.rest() == MAGIC, "it is not MLIR's bytecode");
    let (version, producer) = (input.number()?, String::from_utf8_lossy(input.terminated()?));
    if version > since::LATEST {
        let message = format!("{producer} wrote it in version {version} of MLIR's bytecode, which is too new");
        return Err(Error::unsupported(message + "; export it for an earlier version of StableHLO"));
    }
    let mut sections = [Input::default(); 9];
    while !input.rest().is_empty() {
        let (number, data) = input.section()?;
        *sections.get_mut(usize::from(number)).ok_or_else(damaged)? = data;
    }
    let [strings, names, entities, sizes, mut ops, _resources, _resource_offsets, _versions, mut properties] = sections;
    let strings = read_strings(strings)?;
    let (dialects, op_names) = read_names(names, &strings, version)?;
    if !dialects.contains(&"vhlo") {
        let remedy = "write it with stablehlo.serialize_portable_artifact, or as text";
        return Err(Error::unsupported(format!(
            "it holds no versioned StableHLO, whose bytecode alone is stable; {remedy}"
        )));
    }
    let mut reader = Reader {
        version,
        entities: Entities::new(&strings, &dialects, [entities, sizes], bytes.len())?,
        op_names,
        properties: if properties.rest().is_empty() { Vec::new() } else { properties.list(Input::blob)? },
        graph: Graph::default(),
        values: Vec::new(),
        depth: 0,
    };
    reader.block(&mut ops, reader.graph.top(), 0)?;
    let graph = without_outer_module(reader.graph)?;
    graph.verify()?;
    Ok(graph)
}

/// The lengths come first, that of the last string in front. Each counts the zero that ends its string.
fn read_strings(mut input: Input<'_>) -> Result<Vec<&[u8]>> {
    let lengths = input.list(Input::index)?;
    lengths.into_iter().rev().map(|length| Ok(input.take(length)?.rest().split_last().ok_or_else(damaged)?.1)).collect()
}

/// The dialects, and the names of their ops.
fn read_names<'a>(mut input: Input, strings: &[&'a [u8]], version: u64) -> Result<(Vec<&'a str>, Vec<OpName<'a>>)> {
    let name = |input: &mut Input, has_flag: bool| {
        let (index, flag) = if has_flag { input.flagged()? } else { (input.index()?, false) };
        let name = str::from_utf8(entry(strings, index)?).ok().filter(|name| name.len() <= 256);
        Ok::<_, Error>((name.ok_or_else(damaged)?, flag))
    };
    let dialects = input.list(|input| {
        let (dialect, has_version) = name(input, version >= since::DIALECT_VERSIONS)?;
        if has_version {
            input.section()?;
        }
        Ok(dialect)
    })?;
    if version >= since::OPTIONAL_LOCATIONS {
        // The number of names.
        input.index()?;
    }
    let mut op_names = Vec::new();
    while !input.rest().is_empty() {
        let dialect = *entry(&dialects, input.index()?)?;
        op_names
            .extend(input.list(|input| Ok(OpName { dialect, name: name(input, version >= since::PROPERTIES)?.0 }))?);
    }
    Ok((dialects, op_names))
}

fn without_outer_module(mut graph: Graph) -> Result<Graph> {
    let ops = Vec::from_iter(graph.ops(graph.top()));
    let module = match ops[..] {
        [only] if graph.kind(only) == Kind::BuiltinModule && graph.regions(only).len() == 1 => only,
        _ => bail!("it does not hold one module"),
    };
    for op in Vec::from_iter(graph.ops(graph.body(module))) {
        graph.move_to(op, Place::Before(module));
    }
    graph.erase(module);
    Ok(graph)
}

struct Reader<'a> {
    version: u64,
    entities: Entities<'a>,
    op_names: Vec<OpName<'a>>,
    properties: Vec<Input<'a>>,
    graph: Graph,
    /// The values of the function that is being read, by number. A region sets numbers aside for all of its own.
    values: Vec<Option<Value>>,
    depth: usize,
}

impl Reader<'_> {
    /// Reads the one block of `region`, whose first value has the number `next`.
    fn block(&mut self, input: &mut Input, region: Region, mut next: usize) -> Result<()> {
        let (count, has_arguments) = input.flagged()?;
        if has_arguments {
            let types = input.list(|input| {
                let is_optional = self.version >= since::OPTIONAL_LOCATIONS;
                let (ty, has_location) = if is_optional { input.flagged()? } else { (input.index()?, true) };
                if has_location {
                    input.index()?;
                }
                self.entities.type_at(ty)
            })?;
            let arguments = Vec::from_iter(types.into_iter().map(|ty| self.graph.add_argument(region, ty)));
            self.define(&arguments, &mut next)?;
            if self.version >= since::USE_ORDERS && input.byte()? != 0 {
                skip_use_orders(input, arguments.len())?;
            }
        }
        (0..count).try_for_each(|_| self.op(input, region, &mut next))
    }

    fn define(&mut self, values: &[Value], next: &mut usize) -> Result<()> {
        for &value in values {
            *self.values.get_mut(*next).ok_or_else(damaged)? = Some(value);
            *next += 1;
        }
        Ok(())
    }

    fn op(&mut self, input: &mut Input, region: Region, next: &mut usize) -> Result<()> {
        let (name, mask) = (*entry(&self.op_names, input.index()?)?, input.byte()?);
        let is_in_function = self.graph.kind(self.graph.owner(region)) == Kind::FuncFunc;
        let mut new = new_op(name, is_in_function).at(self.entities.location(input)?);
        if mask & has::ATTRS != 0 {
            let Attr::Dict(attrs) = self.entities.attr(input)? else { return Err(damaged()) };
            new.attrs = attrs;
        }
        if mask & has::PROPERTIES != 0 {
            let mut values = *entry(&self.properties, input.index()?)?;
            match PROPERTIES.get(name.name).filter(|_| name.dialect == "vhlo") {
                Some(attrs) => {
                    for &attr in attrs {
                        new.attrs.set(attr, self.entities.attr(&mut values)?);
                    }
                }
                // A later version of an op must not pass for the one that is known.
                None if name.dialect == "vhlo" => new.unknown_name = Some(format!("vhlo.{}", name.name).into()),
                None => {}
            }
        }
        if mask & has::RESULTS != 0 {
            new.results = input.list(|input| self.entities.ty(input))?;
        }
        if mask & has::OPERANDS != 0 {
            new.operands = input.list(|input| entry(&self.values, input.index()?)?.ok_or_else(damaged))?;
        }
        ensure!(mask & has::SUCCESSORS == 0, "it has branches between blocks, which StableHLO does not have");
        if mask & has::USE_ORDERS != 0 {
            skip_use_orders(input, new.results.len())?;
        }
        if new.unknown_name.as_deref() == Some("builtin.unrealized_conversion_cast") && new.operands.len() == 1 {
            // It only turns a type of VHLO into the same type as Shardy spells it, or back.
            return self.define(&new.operands, next);
        }
        restore_symbols(&mut new.attrs);
        if new.kind == Kind::FuncFunc {
            restore_defaults(&mut new.attrs);
        }
        let op = self.graph.insert(Place::End(region), new);
        let results = self.graph.results(op).to_vec();
        self.define(&results, next)?;
        if mask & has::REGIONS != 0 { self.regions(input, op) } else { Ok(()) }
    }

    fn regions(&mut self, input: &mut Input, op: Op) -> Result<()> {
        let (count, is_isolated) = input.flagged()?;
        ensure!(self.depth < MAX_DEPTH, "its regions nest more than {MAX_DEPTH} deep");
        let mut section;
        let input = if is_isolated && self.version >= since::NESTED_SECTIONS {
            section = input.section()?.1;
            &mut section
        } else {
            input
        };
        let outer = is_isolated.then(|| std::mem::take(&mut self.values));
        self.depth += 1;
        for _ in 0..count {
            let (region, blocks) = (self.graph.add_region(op, &[]), input.index()?);
            ensure!(blocks <= 1, "a region has {blocks} blocks, but one of StableHLO has one");
            if blocks == 1 {
                let (first, values) = (self.values.len(), input.index()?);
                ensure!(values <= input.rest().len(), "{}", damaged());
                self.values.resize(first + values, None);
                self.block(input, region, first)?;
                self.values.truncate(first);
            }
        }
        self.depth -= 1;
        if let Some(outer) = outer {
            self.values = outer;
        }
        Ok(())
    }
}

/// The op of this name, without its version.
fn new_op(OpName { dialect, name }: OpName, is_in_function: bool) -> NewOp {
    let unversioned = name.rsplit_once("_v").map_or(name, |(name, _)| name);
    let name = match (dialect, unversioned) {
        ("vhlo", "func" | "call") => format!("func.{unversioned}"),
        ("vhlo", "return") if is_in_function => "func.return".to_owned(),
        ("vhlo", _) => format!("stablehlo.{unversioned}"),
        _ => format!("{dialect}.{name}"),
    };
    // No other dialect's op may pass for one that has a row.
    let has_row = dialect == "vhlo" || name == "builtin.module";
    let new = NewOp::named(&name, &[], Vec::new());
    if has_row { new } else { NewOp { kind: Kind::Unknown, unknown_name: Some(name.into()), ..new } }
}

/// VHLO has strings in the place of symbols.
fn restore_symbols(attrs: &mut Attrs) {
    let symbol = |attr: &Attr| attr.as_str().map(|name| Attr::Symbol(name.into()));
    for name in ["callee", "decomposition", "called_computations"] {
        let restored = attrs.get(name).and_then(|attr| symbol(attr).or_else(|| attr.as_list(symbol).map(Attr::Array)));
        restored.into_iter().for_each(|restored| attrs.set(name, restored));
    }
}

/// VHLO spells out the attributes that a function lacks, as empty ones.
fn restore_defaults(attrs: &mut Attrs) {
    for name in ["arg_attrs", "res_attrs", "sym_visibility"] {
        if attrs.get(name).is_some_and(|attr| attr.as_array() == Some(&[]) || attr.as_bytes() == Some(&[])) {
            attrs.remove(name);
        }
    }
}

/// Passes over the order in which the uses of `count` values were made, which changes nothing.
fn skip_use_orders(input: &mut Input, count: usize) -> Result<()> {
    for _ in 0..if count > 1 { input.index()? } else { 1 } {
        if count > 1 {
            input.index()?;
        }
        (0..input.flagged()?.0).try_for_each(|_| input.number().map(drop))?;
    }
    Ok(())
}
