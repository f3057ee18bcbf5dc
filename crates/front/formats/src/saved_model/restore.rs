//! Finds what the checkpoint holds for each variable and table, by following the graph that would restore them.

use foldhash::{HashMap, HashSet};
use tenrace_ir::Attr;
use tenrace_tensor::{Result, Tensor, bail, ensure};

use crate::checkpoint::Stored;
use crate::graph::{Library, Nodes, TensorName};
use crate::proto::NodeDef;

/// How many calls a restore graph may make. Real ones make one for each device.
const MAX_CALLS: usize = 1 << 10;
const MAX_CALL_DEPTH: usize = 16;

/// What restoring would do.
#[derive(Default)]
pub struct Restored<'a> {
    /// Each variable's node and what it is given: `None` if that is not simply a tensor of the checkpoint.
    pub variables: Vec<(&'a NodeDef, Option<Stored>)>,
    /// Each table's node, with its keys and values.
    pub tables: Vec<(&'a NodeDef, [Stored; 2])>,
}

impl<'a> Restored<'a> {
    /// Adds what `other` restores. For a node that both restore, `other` counts.
    pub fn override_with(&mut self, other: Restored<'a>) {
        let variables = other.variables.iter().map(|(node, _)| &*node.name);
        let tables = other.tables.iter().map(|(node, _)| &*node.name);
        let overridden: HashSet<&str> = variables.chain(tables).collect();
        self.variables.retain(|(node, _)| !overridden.contains(&*node.name));
        self.tables.retain(|(node, _)| !overridden.contains(&*node.name));
        self.variables.extend(other.variables);
        self.tables.extend(other.tables);
    }
}

/// What is known of a tensor of the restore graph.
#[derive(Clone)]
enum Known<'a> {
    Nothing,
    Constant(&'a NodeDef),
    /// The output of a node of the main graph, such as a handle.
    Node(&'a NodeDef),
    Stored(Stored),
}

type Scope<'a> = HashMap<&'a str, Vec<Known<'a>>>;

struct Tracer<'a> {
    library: &'a Library,
    calls: usize,
    found: Restored<'a>,
}

/// Follows the saver's `restore_op`.
pub fn trace<'a>(nodes: &Nodes<'a>, library: &'a Library, restore_op: &str) -> Result<Restored<'a>> {
    let mut tracer = Tracer { library, calls: 0, found: Restored::default() };
    let order = nodes.order(&[], &[TensorName::parse(restore_op).node], |_| false)?;
    tracer.run(&order, &mut Scope::default(), 0)?;
    Ok(tracer.found)
}

/// Every op that is followed has one group of results, so the name of a tensor's port does not matter.
fn look_up<'a>(scope: &Scope<'a>, name: TensorName) -> Known<'a> {
    scope.get(name.node).and_then(|outputs| outputs.get(name.index)).cloned().unwrap_or(Known::Nothing)
}

impl<'a> Tracer<'a> {
    fn run(&mut self, order: &[&'a NodeDef], scope: &mut Scope<'a>, depth: usize) -> Result<()> {
        for node in order {
            let inputs = node.operands().map(|name| look_up(scope, name)).collect();
            scope.insert(&node.name, self.step(node, inputs, depth).map_err(|error| node.blame(error))?);
        }
        Ok(())
    }

    fn step(&mut self, node: &'a NodeDef, inputs: Vec<Known<'a>>, depth: usize) -> Result<Vec<Known<'a>>> {
        match (&*node.op, &inputs[..]) {
            ("Const", _) => return Ok(vec![Known::Constant(node)]),
            ("Identity" | "IdentityN" | "RefIdentity", _) => return Ok(inputs),
            _ if node.is_call() => {
                let Some(Attr::Symbol(callee) | Attr::Func(callee, _)) = node.get("f")? else {
                    bail!("it calls nothing")
                };
                let results = self.call(&callee, inputs, depth + 1)?;
                // A model that was loaded and saved again makes each table in a function.
                let is_handle = depth == 0 && matches!(results[..], [Known::Nothing]);
                return Ok(if is_handle { vec![Known::Node(node)] } else { results });
            }
            ("RestoreV2", [_, Known::Constant(keys), Known::Constant(slices)]) => {
                let pairs = strings(keys)?.into_iter().zip(strings(slices)?);
                return Ok(pairs.map(|(key, slice)| Known::Stored(Stored { slice, ..Stored::whole(key) })).collect());
            }
            // As `Saver(reshape=True)` restores.
            ("Reshape", [Known::Stored(stored), Known::Constant(shape)]) => {
                let sizes = value(shape)?.to_i64s()?;
                let reshaped = sizes.into_iter().map(|size| usize::try_from(size).ok()).collect();
                return Ok(vec![Known::Stored(Stored { reshaped, ..stored.clone() })]);
            }
            ("Assign" | "AssignVariableOp", [Known::Node(variable), value]) => {
                let stored = if let Known::Stored(stored) = value { Some(stored.clone()) } else { None };
                self.found.variables.push((variable, stored));
            }
            ("LookupTableImport" | "LookupTableImportV2", operands) => {
                let [Known::Node(table), Known::Stored(keys), Known::Stored(values)] = operands else {
                    bail!("it fills a table with something other than tensors of the checkpoint");
                };
                self.found.tables.push((table, [keys.clone(), values.clone()]));
            }
            _ if depth == 0 => return Ok(vec![Known::Node(node)]),
            _ => {}
        }
        Ok(Vec::new())
    }

    fn call(&mut self, name: &str, arguments: Vec<Known<'a>>, depth: usize) -> Result<Vec<Known<'a>>> {
        self.calls += 1;
        ensure!(self.calls <= MAX_CALLS && depth <= MAX_CALL_DEPTH, "restoring the variables takes too many calls");
        let def = self.library.get(name)?;
        let mut scope: Scope = def.inputs().zip(arguments).map(|((name, _), known)| (name, vec![known])).collect();
        let all = Vec::from_iter(def.node_def.iter().map(|node| &*node.name));
        let is_argument = |name: TensorName| name.port.is_none() && scope.contains_key(name.node);
        let order = Nodes::new(&def.node_def)?.order(&[], &all, is_argument)?;
        self.run(&order, &mut scope, depth)?;
        Ok(def.returned()?.into_iter().map(|name| look_up(&scope, name)).collect())
    }
}

fn value(constant: &NodeDef) -> Result<Tensor> {
    let Some(Attr::Tensor(tensor)) = constant.get("value")? else { bail!("'{}' has no value", constant.name) };
    Ok(tensor)
}

fn strings(constant: &NodeDef) -> Result<Vec<String>> {
    Ok(value(constant)?.strings()?.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect())
}
