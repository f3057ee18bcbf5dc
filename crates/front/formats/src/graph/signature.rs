//! What a function of the model takes, gives and runs, in terms of the graph's tensors and nodes.

use foldhash::HashSet;
use tenrace_ir::{Attr, Kind};
use tenrace_tensor::{Result, bail, ensure};

use super::{ModuleBuilder, TensorName};
use crate::ImportOptions;
use crate::proto::NodeDef;

/// How many names an error lists.
const LISTED: usize = 12;

/// An input or output.
pub struct Port {
    /// What the user calls it.
    pub key: String,
    pub tensor: String,
    /// The sizes that the signature declares, if it does.
    pub dims: Option<Vec<usize>>,
    /// The value of an input that a call leaves out.
    pub default: Option<Attr>,
}

impl Port {
    pub fn new(key: impl Into<String>, tensor: &str) -> Port {
        Port { key: key.into(), tensor: tensor.to_owned(), dims: None, default: None }
    }

    pub fn name(&self) -> TensorName<'_> {
        TensorName::parse(&self.tensor)
    }
}

/// A way to call the graph.
pub struct Signature {
    pub name: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// See [`crate::calling`].
    pub calling: Option<String>,
}

impl Signature {
    /// The signature of feeds and fetches, keyed by the names of their tensors.
    pub fn of_tensors(builder: &ModuleBuilder, options: &ImportOptions) -> Result<Signature> {
        let nodes = builder.nodes;
        let fetches = if options.fetches.is_empty() { final_tensors(builder)? } else { options.fetches.clone() };
        let mut seen = HashSet::default();
        let outputs =
            Vec::from_iter(fetches.iter().filter(|&name| seen.insert(name)).map(|name| Port::new(name, name)));
        let mut inputs = Vec::from_iter(options.feeds.iter().map(|name| Port::new(name, name)));
        let mut fed = HashSet::default();
        for port in &inputs {
            if nodes.get(port.name().node).is_err() {
                let placeholders = nodes.all.iter().filter(|node| node.op.starts_with("Placeholder"));
                bail!("there is no tensor '{}' to feed; the placeholders are {}", port.key, list(placeholders));
            }
            ensure!(fed.insert(port.name()), "the tensor '{}' is fed twice", port.key);
        }
        if let Some(port) = outputs.iter().find(|port| nodes.get(port.name().node).is_err()) {
            bail!("there is no tensor '{}' to fetch; the graph ends in {}", port.key, list(final_nodes(nodes.all)));
        }
        let names = Vec::from_iter(outputs.iter().map(Port::name));
        let needed = nodes.order(&names, &[], |name| fed.contains(&name))?;
        let unfed = needed.iter().filter(|node| node.is_placeholder()).map(|node| format!("{}:0", node.name));
        inputs.extend(unfed.map(|name| Port::new(&name, &name)));
        Ok(Signature { name: "serving_default".to_owned(), inputs, outputs, calling: None })
    }
}

fn list<'a>(nodes: impl IntoIterator<Item = &'a NodeDef>) -> String {
    let mut names = Vec::from_iter(nodes.into_iter().take(LISTED + 1).map(|node| format!("'{}:0'", node.name)));
    if let Some(extra) = names.get_mut(LISTED) {
        *extra = "...".to_owned();
    }
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// The nodes that nothing consumes. Constants and placeholders that are merely left over count only if alone.
fn final_nodes(all: &[NodeDef]) -> Vec<&NodeDef> {
    let inputs = all.iter().flat_map(|node| node.operands().map(|name| name.node).chain(node.controls()));
    let consumed: HashSet<&str> = inputs.collect();
    let (leaves, computed): (Vec<_>, Vec<_>) =
        all.iter().filter(|node| !consumed.contains(&*node.name)).partition(|node| node.input.is_empty());
    if computed.is_empty() { leaves } else { computed }
}

fn final_tensors(builder: &ModuleBuilder) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for node in final_nodes(builder.nodes.all) {
        let new = builder.context.convert(node).map_err(|error| node.blame(error))?.new;
        let count = if new.kind == Kind::Unknown { 1 } else { new.results.len() };
        names.extend((0..count).map(|index| format!("{}:{index}", node.name)));
    }
    ensure!(!names.is_empty(), "the graph does not end in a tensor; name the ones to fetch");
    Ok(names)
}
