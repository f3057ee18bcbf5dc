//! A SavedModel in TF1's layout, which both `tf.saved_model.load` and TensorFlow Serving read: a main graph that holds
//! the variables, the assets and the saver, and calls a function for each signature and initialiser.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use prost::Message;
use tenrace_ir::{Attr, Graph, Kind, Op, Type, Value};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use super::nodes::NodeList;
use super::{Entry, dtype, element, graph_def, placeholder};
use crate::output::replace_folder;
use crate::proto::{self, AssetFileDef, CollectionDef, MetaGraphDef, SaverDef, SignatureDef, TensorInfo, VariableDef};
use crate::saved_model::{FILE_NAMES, INIT_COLLECTIONS};

struct Writer<'a> {
    graph: &'a Graph,
    list: NodeList,
    meta: MetaGraphDef,
    /// The node of each global, by its symbol.
    globals: HashMap<&'a str, String>,
    /// Each variable's value, by its node.
    weights: BTreeMap<String, Tensor>,
    /// Where each asset is now, by its name in the new folder.
    assets: BTreeMap<String, PathBuf>,
    callees: Vec<&'a str>,
}

/// Writes the folder `path`, which must be new or empty.
pub fn write_saved_model(graph: &Graph, entries: &[Entry], path: &Path) -> Result<()> {
    let (list, meta, globals, weights, assets, callees) = Default::default();
    let mut writer = Writer { graph, list, meta, globals, weights, assets, callees };
    for op in graph.ops(graph.top()) {
        writer.global(op).map_err(|error| error.within(graph.describe(op)))?;
    }
    writer.saver()?;
    writer.initializers()?;
    ensure!(!entries.is_empty(), "the module has no public function");
    entries.iter().try_for_each(|entry| writer.signature(entry))?;
    let Writer { list, mut meta, weights, assets, callees, .. } = writer;
    meta.meta_info_def =
        Some(proto::meta_graph_def::MetaInfoDef { tags: vec!["serve".to_owned()], stripped_op_list: None });
    meta.graph_def = graph_def(graph, list, callees)?.into();
    let model = proto::SavedModel { saved_model_schema_version: 1, meta_graphs: vec![meta] };
    replace_folder(path, |folder| {
        fs::write(folder.join(FILE_NAMES[0]), model.encode_to_vec())?;
        fs::create_dir(folder.join("variables"))?;
        if !weights.is_empty() {
            crate::checkpoint::write(&folder.join("variables/variables"), &weights)?;
        }
        for (name, file) in &assets {
            fs::create_dir_all(folder.join("assets"))?;
            fs::copy(file, folder.join("assets").join(name)).map_err(|e| Error::from(e).within(file.display()))?;
        }
        Ok(())
    })
}

fn tensor_info(name: String, ty: &Type) -> Result<TensorInfo> {
    Ok(TensorInfo {
        name: Some(name),
        dtype: dtype(ty)?,
        tensor_shape: Some(crate::node::shape(ty.dims())),
        ..Default::default()
    })
}

impl<'a> Writer<'a> {
    fn strings(&mut self, hint: &str, shape: &[usize], texts: &[&str]) -> Result<String> {
        let value = Tensor::from_strings(shape, texts.iter().map(|text| text.as_bytes().to_vec()).collect())?;
        self.list.add(hint, "Const", &[], &[("dtype", DType::String.into()), ("value", value.into())])
    }

    fn global(&mut self, op: Op) -> Result<()> {
        let (graph, attrs) = (self.graph, self.graph.attrs(op));
        let symbol = graph.symbol_name(op).unwrap_or_default();
        let node = match graph.kind(op) {
            Kind::TfSavedModelAsset => {
                let file = PathBuf::from(attrs.get("filename").and_then(Attr::as_str).unwrap_or_default());
                let mut filename = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                while *self.assets.entry(filename.clone()).or_insert(file.clone()) != file {
                    filename.insert(0, '_');
                }
                let node = self.strings(symbol, &[], &[&filename])?;
                let tensor_info = Some(tensor_info(format!("{node}:0"), &Type::ranked(DType::String, &[]))?);
                self.meta.asset_file_def.push(AssetFileDef { tensor_info, filename });
                node
            }
            Kind::TfSavedModelGlobalTensor => {
                let (Some(Attr::Tensor(value)), Some(Attr::Type(ty))) = (attrs.get("value"), attrs.get("type")) else {
                    bail!("it has no value")
                };
                let node = self.list.reserve(symbol);
                let shape = Attr::Shape(ty.dims().map(<[_]>::to_vec));
                let attrs = [("dtype", value.dtype().into()), ("shape", shape), ("shared_name", node.as_str().into())];
                self.list.push(&node, "VarHandleOp", Vec::new(), &attrs.into_iter().collect())?;
                self.weights.insert(node.clone(), value.clone());
                node
            }
            _ => return Ok(()),
        };
        self.globals.insert(symbol, node);
        Ok(())
    }

    /// The nodes that save and restore the variables, and the collection by which Python finds those.
    fn saver(&mut self) -> Result<()> {
        let weights = self.weights.clone();
        if weights.is_empty() {
            return Ok(());
        }
        let (keys, count) = (Vec::from_iter(weights.keys().map(String::as_str)), weights.len());
        let mut inputs = vec![
            self.strings("save/file", &[], &["model"])?,
            self.strings("save/names", &[count], &keys)?,
            self.strings("save/slices", &[count], &vec![""; count])?,
        ];
        let dtypes = [("dtypes", Vec::from_iter(weights.values().map(Tensor::dtype)).into())];
        let stored = self.list.add("save/RestoreV2", "RestoreV2", &inputs, &dtypes)?;
        let (mut assignments, mut variables) = (Vec::new(), Vec::new());
        for (index, (node, value)) in weights.iter().enumerate() {
            let (operands, attrs) = ([node.clone(), format!("{stored}:{index}")], [("dtype", value.dtype().into())]);
            let assign = self.list.add(&format!("{node}/Assign"), "AssignVariableOp", &operands, &attrs)?;
            let read = self.list.add(&format!("{node}/Read"), "ReadVariableOp", &operands[..1], &attrs)?;
            assignments.push(format!("^{assign}"));
            let (variable_name, snapshot_name) = (format!("{node}:0"), format!("{read}:0"));
            let def = VariableDef { variable_name, initializer_name: assign, snapshot_name, is_resource: true };
            variables.push(def.encode_to_vec().into());
            inputs.push(read);
        }
        let saved = [inputs[0].clone(), format!("^{}", self.list.add("save/SaveV2", "SaveV2", &inputs, &dtypes)?)];
        self.meta.saver_def = Some(SaverDef {
            filename_tensor_name: format!("{}:0", inputs[0]),
            save_tensor_name: self.list.add("save/done", "Identity", &saved, &[("T", DType::String.into())])? + ":0",
            restore_op_name: self.list.add("save/restore_all", "NoOp", &assignments, &[])?,
        });
        let bytes_list = Some(proto::collection_def::BytesList { value: variables });
        self.meta.collection_def.insert("variables".into(), CollectionDef { bytes_list, ..Default::default() });
        Ok(())
    }

    /// The node that stands for the function's argument at `index`, unless that is an input.
    fn bound(&self, function: Op, index: usize) -> Option<String> {
        let symbol = self.graph.argument_attrs(function, index)?.get("tf_saved_model.bound_input")?.as_symbol()?;
        self.globals.get(symbol).cloned()
    }

    fn call(&mut self, function: Op, inputs: &[String]) -> Result<String> {
        let (graph, body) = (self.graph, self.graph.body(function));
        let name = graph.symbol_name(function).unwrap_or_default();
        self.callees.push(name);
        let types = |values: &[Value]| Vec::from_iter(values.iter().map(|&value| element(graph, value))).into();
        let attrs = [
            ("f", Attr::Symbol(name.into())),
            ("Tin", types(graph.arguments(body))),
            ("Tout", types(graph.yielded(body))),
        ];
        self.list.add(&format!("{name}/call"), "StatefulPartitionedCall", inputs, &attrs)
    }

    fn initializers(&mut self) -> Result<()> {
        let (graph, symbols) = (self.graph, self.graph.symbols());
        let lists = graph.ops(graph.top()).filter(|&op| graph.kind(op) == Kind::TfSavedModelSessionInitializer);
        let mut previous = None;
        for &function in lists.flat_map(|op| graph.references(op)).filter_map(|name| symbols.get(name)) {
            let bound = (0..graph.arguments(graph.body(function)).len()).filter_map(|at| self.bound(function, at));
            let inputs = Vec::from_iter(bound.chain(previous));
            previous = Some(format!("^{}", self.call(function, &inputs)?));
        }
        if let Some(last) = previous {
            let value = vec![self.list.add("init_all", "NoOp", &[last], &[])?];
            let nodes =
                CollectionDef { node_list: Some(proto::collection_def::NodeList { value }), ..Default::default() };
            self.meta.collection_def.insert(INIT_COLLECTIONS[0].to_owned(), nodes);
        }
        Ok(())
    }

    fn signature(&mut self, entry: &Entry) -> Result<()> {
        let (graph, body) = (self.graph, self.graph.body(entry.function));
        let mut def = SignatureDef { method_name: "tensorflow/serving/predict".to_owned(), ..Default::default() };
        let (mut inputs, mut keys) = (Vec::new(), entry.inputs.iter());
        for (index, &value) in graph.arguments(body).iter().enumerate() {
            if let Some(node) = self.bound(entry.function, index) {
                inputs.push(node);
            } else if let Some(key) = keys.next() {
                let node = placeholder(&mut self.list, &format!("{}_{key}", entry.name), graph.ty(value))?;
                def.inputs.insert(key.clone(), tensor_info(format!("{node}:0"), graph.ty(value))?);
                let default =
                    graph.argument_attrs(entry.function, index).and_then(|attrs| attrs.get("tenrace.default"));
                def.defaults
                    .extend(default.and_then(|attr| Some((key.clone(), crate::node::tensor(attr.as_tensor()?)?))));
                inputs.push(node);
            }
        }
        let call = self.call(entry.function, &inputs)?;
        for (index, (key, &value)) in entry.outputs.iter().zip(graph.yielded(body)).enumerate() {
            def.outputs.insert(key.clone(), tensor_info(format!("{call}:{index}"), graph.ty(value))?);
        }
        self.meta.signature_def.insert(entry.name.clone(), def);
        Ok(())
    }
}
