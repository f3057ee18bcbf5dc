//! The nodes of a graph or function, their edges and their order; and the library of functions.

use std::cell::OnceCell;

use bytes::Bytes;
use foldhash::{HashMap, HashMapExt};
use tenrace_tensor::{Error, Result, bail, ensure};

use crate::proto::{self, FunctionDef, FunctionName, GraphDef, NodeDef};

/// A tensor by name: `node` or `node:1` in a graph; `argument` or `node:port:1` in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorName<'a> {
    pub node: &'a str,
    pub port: Option<&'a str>,
    pub index: usize,
}

impl<'a> TensorName<'a> {
    pub fn parse(text: &'a str) -> TensorName<'a> {
        let indexed = text.rsplit_once(':').and_then(|(rest, index)| Some((rest, index.parse().ok()?)));
        let (rest, index) = indexed.unwrap_or((text, 0));
        let (node, port) = rest.split_once(':').map_or((rest, None), |(node, port)| (node, Some(port)));
        TensorName { node, port, index }
    }
}

impl NodeDef {
    /// The tensors that the node takes.
    pub fn operands(&self) -> impl Iterator<Item = TensorName<'_>> {
        self.input.iter().filter(|input| !input.starts_with('^')).map(|input| TensorName::parse(input))
    }

    /// The nodes that must run before this one.
    pub fn controls(&self) -> impl Iterator<Item = &str> {
        self.input.iter().filter_map(|input| input.strip_prefix('^'))
    }

    pub fn is_placeholder(&self) -> bool {
        matches!(&*self.op, "Placeholder" | "PlaceholderV2")
    }

    pub fn is_variable(&self) -> bool {
        matches!(&*self.op, "VarHandleOp" | "VariableV2" | "Variable")
    }

    pub fn is_call(&self) -> bool {
        matches!(&*self.op, "PartitionedCall" | "StatefulPartitionedCall")
    }

    /// Whether this node closes a loop, so that its inputs come after it.
    pub fn is_back_edge(&self) -> bool {
        matches!(&*self.op, "NextIteration" | "RefNextIteration")
    }
}

/// Nodes by name.
pub struct Nodes<'a> {
    pub all: &'a [NodeDef],
    by_name: HashMap<&'a str, usize>,
}

impl<'a> Nodes<'a> {
    pub fn new(all: &'a [NodeDef]) -> Result<Nodes<'a>> {
        let mut by_name = HashMap::with_capacity(all.len());
        for (index, node) in all.iter().enumerate() {
            ensure!(by_name.insert(&*node.name, index).is_none(), "two nodes are named '{}'", node.name);
        }
        Ok(Nodes { all, by_name })
    }

    fn index(&self, name: &str) -> Result<usize> {
        self.by_name.get(name).copied().ok_or_else(|| Error::invalid(format_args!("there is no node '{name}'")))
    }

    pub fn get(&self, name: &str) -> Result<&'a NodeDef> {
        Ok(&self.all[self.index(name)?])
    }

    /// The nodes that `outputs` and `targets` need, given the tensors that `is_given` accepts.
    /// Each comes after its inputs, and otherwise in the order of the file.
    pub fn order<'n>(
        &self,
        outputs: &[TensorName<'n>],
        targets: &[&'n str],
        is_given: impl Fn(TensorName) -> bool,
    ) -> Result<Vec<&'a NodeDef>> {
        // Waiting for a placeholder or argument that is given is waiting for nothing.
        let must_run = |name: &&str| {
            let is_input = |node: &NodeDef| node.op.starts_with("Placeholder") || node.input.is_empty();
            !(is_given(TensorName::parse(name)) && self.get(name).ok().is_none_or(is_input))
        };
        let needs = |outputs: Vec<TensorName>, targets: Vec<&str>| -> Result<Vec<usize>> {
            let producers = outputs.into_iter().filter(|&name| !is_given(name)).map(|name| name.node);
            producers.chain(targets.into_iter().filter(must_run)).map(|name| self.index(name)).collect()
        };
        let mut inputs: Vec<Option<Vec<usize>>> = vec![None; self.all.len()];
        let mut pending = needs(outputs.to_vec(), targets.to_vec())?;
        while let Some(index) = pending.pop() {
            if inputs[index].is_none() {
                let node = &self.all[index];
                let own = needs(node.operands().collect(), node.controls().collect()).map_err(|e| node.blame(e))?;
                pending.extend(&own);
                inputs[index] = Some(if node.is_back_edge() { Vec::new() } else { own });
            }
        }
        self.sort(inputs)
    }

    /// Sorts the nodes that have a list of inputs, depth first.
    fn sort(&self, mut inputs: Vec<Option<Vec<usize>>>) -> Result<Vec<&'a NodeDef>> {
        let (mut order, mut is_placed) = (Vec::new(), vec![false; inputs.len()]);
        for root in 0..inputs.len() {
            let mut path = Vec::from_iter(inputs[root].take().map(|own| (root, own.into_iter())));
            while let Some((index, left)) = path.last_mut() {
                let Some(input) = left.find(|&input| !is_placed[input]) else {
                    is_placed[*index] = true;
                    order.push(&self.all[*index]);
                    path.pop();
                    continue;
                };
                let Some(own) = inputs[input].take() else {
                    bail!("node '{}' depends on itself", self.all[input].name)
                };
                path.push((input, own.into_iter()));
            }
        }
        Ok(order)
    }
}

/// A graph's functions, each decoded when it is first asked for: most are never called.
pub struct Library {
    functions: HashMap<String, (Bytes, OnceCell<Result<FunctionDef>>)>,
    /// The ops that the model declares, which its custom ones are among.
    pub ops: Vec<proto::OpDef>,
}

impl Library {
    pub fn new(graph: &GraphDef) -> Result<Library> {
        let entry = |bytes: &Bytes| {
            let head: FunctionName = proto::decode(bytes.clone(), "function library")?;
            Ok((head.signature.unwrap_or_default().name, (bytes.clone(), OnceCell::new())))
        };
        let functions = graph.library.iter().flat_map(|library| &library.function).map(entry);
        Ok(Library { functions: functions.collect::<Result<_>>()?, ops: Vec::new() })
    }

    pub fn contains(&self, name: &str) -> bool {
        self.functions.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Result<&FunctionDef> {
        let Some((bytes, decoded)) = self.functions.get(name) else { bail!("the library has no function '{name}'") };
        decoded.get_or_init(|| proto::decode(bytes.clone(), "function")).as_ref().map_err(Clone::clone)
    }
}

impl FunctionDef {
    /// The names and element types of the arguments.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, i32)> {
        self.signature.iter().flat_map(|signature| &signature.input_arg).map(|arg| (&*arg.name, arg.r#type))
    }

    /// The names and element types of the results.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, i32)> {
        self.signature.iter().flat_map(|signature| &signature.output_arg).map(|arg| (&*arg.name, arg.r#type))
    }

    /// The tensors that the function returns.
    pub fn returned(&self) -> Result<Vec<TensorName<'_>>> {
        let find = |(name, _)| match self.ret.get(name) {
            Some(tensor) => Ok(TensorName::parse(tensor)),
            None => bail!("nothing is returned as '{name}'"),
        };
        self.outputs().map(find).collect()
    }
}
