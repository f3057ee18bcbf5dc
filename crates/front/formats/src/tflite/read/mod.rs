//! A file as a module of `tfl` ops.

mod options;
mod served;
mod stablehlo;
mod subgraph;
mod tensors;

use std::collections::BTreeSet;

use tenrace_ir::{Attr, Attrs, Graph};
use tenrace_tensor::{Buffer, Error, Result, ensure};

pub use self::served::signature_defs_metadata;
use self::subgraph::Subgraph;
use crate::tflite::flat::{File, Table};

const SCHEMA_VERSION: i64 = 3;

/// What all subgraphs refer to.
struct Model<'a> {
    bytes: &'a Buffer,
    subgraphs: Vec<Table<'a>>,
    buffers: Vec<Table<'a>>,
    codes: Vec<Table<'a>>,
}

/// The item of a list in the file that `index` counts. `what` names it for the error.
fn item<T: Copy>(items: &[T], index: i64, what: &str) -> Result<T> {
    let found = usize::try_from(index).ok().and_then(|index| items.get(index)).copied();
    found.ok_or_else(|| Error::invalid(format_args!("there is no {what} {index}; the file has {}", items.len())))
}

/// The name of the private function for a subgraph that operators call.
fn function_name(subgraph: i64) -> String {
    format!("subgraph.{subgraph}")
}

/// A way into the model: a subgraph, and names for the tensors that go in and out.
struct Signature {
    key: String,
    subgraph: i64,
    inputs: Vec<(String, i64)>,
    outputs: Vec<(String, i64)>,
}

impl Signature {
    fn declared(table: Table) -> Result<Signature> {
        let named = |side| -> Result<Vec<_>> {
            table.tables(side)?.iter().map(|map| Ok((map.text("name")?, map.int("tensor_index")?))).collect()
        };
        let (key, subgraph) = (table.text("signature_key")?, table.int("subgraph_index")?);
        Ok(Signature { key, subgraph, inputs: named("inputs")?, outputs: named("outputs")? })
    }
}

/// Reads a `.tflite` file. Each signature becomes an exported function, and each subgraph that those call a private
/// one. A file without signatures gets `serving_default`, keyed by the names of its first subgraph's tensors.
pub fn read(bytes: Buffer) -> Result<Graph> {
    read_with(bytes, |_, _| Ok(Vec::new()))
}

/// As [`read`], with the signatures that TensorFlow Serving finds in the file too. They replace their namesakes.
pub fn read_for_server(bytes: Buffer) -> Result<Graph> {
    read_with(bytes, served::signatures)
}

fn read_with(bytes: Buffer, more_signatures: fn(&[u8], &[Table]) -> Result<Vec<Signature>>) -> Result<Graph> {
    let file = File::new(bytes.bytes())?;
    let root = file.model()?;
    let version = root.int("version")?;
    ensure!(version == SCHEMA_VERSION, "its schema has version {version}, and only {SCHEMA_VERSION} is known");
    let (subgraphs, buffers) = (root.tables("subgraphs")?, root.tables("buffers")?);
    let model = Model { bytes: &bytes, subgraphs, buffers, codes: root.tables("operator_codes")? };
    let mut signatures =
        root.tables("signature_defs")?.into_iter().map(Signature::declared).collect::<Result<Vec<_>>>()?;
    for signature in more_signatures(bytes.bytes(), &model.subgraphs)? {
        signatures.retain(|other| other.key != signature.key);
        signatures.push(signature);
    }
    if signatures.is_empty() {
        signatures.push(Signature { key: "serving_default".into(), subgraph: 0, inputs: vec![], outputs: vec![] });
    }
    let (mut graph, mut called, mut done) = (Graph::default(), Vec::new(), BTreeSet::new());
    for signature in &signatures {
        let within = |error: Error| error.within(format_args!("signature '{}'", signature.key));
        called.extend(read_signature(&model, &mut graph, signature).map_err(within)?);
    }
    while let Some(index) = called.pop() {
        if done.insert(index) {
            let mut read = || {
                let mut subgraph = Subgraph::read(&model, &mut graph, index, &function_name(index))?;
                let function = subgraph.finish(&subgraph.table.ints("outputs")?)?;
                called.append(&mut subgraph.called);
                graph.attrs_mut(function).set("sym_visibility", "private");
                Ok(())
            };
            read().map_err(|error: Error| error.within(format_args!("subgraph {index}")))?;
        }
    }
    graph.verify()?;
    Ok(graph)
}

/// Adds the function for `signature`, and gives the subgraphs that it calls.
fn read_signature(model: &Model, graph: &mut Graph, signature: &Signature) -> Result<Vec<i64>> {
    let mut subgraph = Subgraph::read(model, graph, signature.subgraph, &signature.key)?;
    let own_name = |tensor: i64| Ok((subgraph.tensor(tensor)?.text("name")?, tensor));
    let (taken, given) = (subgraph.table.ints("inputs")?, subgraph.table.ints("outputs")?);
    let input = |tensor| {
        let declared = signature.inputs.iter().find(|(_, other)| *other == tensor);
        declared.map_or_else(|| own_name(tensor), |named| Ok(named.clone()))
    };
    let inputs = taken.into_iter().map(input).collect::<Result<Vec<_>>>()?;
    let mut outputs = signature.outputs.clone();
    outputs.sort_by_cached_key(|(_, tensor)| given.iter().position(|other| other == tensor));
    if outputs.is_empty() {
        outputs = given.into_iter().map(own_name).collect::<Result<_>>()?;
    }
    let function = subgraph.finish(&Vec::from_iter(outputs.iter().map(|(_, tensor)| *tensor)))?;
    let called = subgraph.called;
    let attrs = graph.attrs_mut(function);
    attrs.set("tf_saved_model.exported_names", vec![signature.key.as_str()]);
    attrs.set("arg_attrs", index_paths(inputs, "input"));
    attrs.set("res_attrs", index_paths(outputs, "output"));
    Ok(called)
}

/// The attributes that name arguments or results. A name that is empty or taken gets the value's place.
fn index_paths(named: Vec<(String, i64)>, side: &str) -> Attr {
    let mut seen = BTreeSet::new();
    let path = |(place, (name, _)): (usize, (String, i64))| {
        let name = match name {
            _ if name.is_empty() => format!("{side}_{place}"),
            _ if seen.contains(&name) => format!("{name}_{place}"),
            _ => name,
        };
        seen.insert(name.clone());
        Attr::Dict(Attrs::from_iter([("tf_saved_model.index_path", vec![name].into())]))
    };
    Attr::Array(named.into_iter().enumerate().map(path).collect())
}
