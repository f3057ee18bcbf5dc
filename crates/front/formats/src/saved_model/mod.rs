//! SavedModels of TF1 and TF2: the choice of a MetaGraph, its signatures, and what initialises it.

mod folder;
mod functions;
pub mod meta_graph;
mod objects;
mod restore;
mod structure;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tenrace_ir::Graph;
use tenrace_tensor::{Error, Result, bail, ensure};

use self::folder::Folder;
use self::restore::Restored;
use crate::checkpoint::Saved;
use crate::graph::{Library, ModuleBuilder, Nodes, Port, Signature, TensorName};
use crate::importer::{Candidate, ImportOptions, Importer};
use crate::proto::{self, AssetFileDef, GraphDef, MetaGraphDef, SavedModel, TensorInfo};
use crate::{files, pbtxt, snapshot};

pub const FILE_NAMES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];
const INIT_SIGNATURE: &str = "__saved_model_init_op";
/// The collections that name the nodes to run after loading. The first that a model has counts.
pub const INIT_COLLECTIONS: [&str; 3] = ["saved_model_main_op", "legacy_init_op", "table_initializer"];

/// The file of the SavedModel that `path` stands for: that file, or its folder.
pub fn find(path: &Path) -> Option<PathBuf> {
    let within = FILE_NAMES.iter().map(|name| path.join(name)).find(|file| file.exists());
    within.or_else(|| FILE_NAMES.iter().any(|name| path.ends_with(name)).then(|| path.to_owned()))
}

pub fn read(file: &Path) -> Result<SavedModel> {
    let model =
        pbtxt::to_binary(snapshot::bytes(file)?, "SavedModel").and_then(|bytes| proto::decode(bytes, "SavedModel"));
    model.map_err(|error| error.within(file.display()))
}

pub struct SavedModelImporter;

impl Importer for SavedModelImporter {
    fn recognize(&self, candidate: &Candidate) -> Result<Option<PathBuf>> {
        Ok(find(candidate.path))
    }

    fn import(&self, file: &Path, options: &ImportOptions) -> Result<Graph> {
        Ok(self.import_with_checkpoint(file, options)?.0)
    }

    fn import_with_checkpoint(&self, file: &Path, options: &ImportOptions) -> Result<(Graph, Option<Saved>)> {
        let path = files::folder_of(file);
        let folder = Folder::new(file, options.variables.clone().unwrap_or_else(|| path.join("variables/variables")));
        let model = read(file)?;
        let meta = choose(&model, options.tags.as_deref());
        let graph = meta.and_then(|meta| import_meta_graph(folder, meta, options, |_| Restored::default()));
        graph.map_err(|error| error.within(path.display()))
    }
}

fn tags_of(meta: &MetaGraphDef) -> BTreeSet<&str> {
    meta.meta_info_def.iter().flat_map(|info| &info.tags).map(String::as_str).collect()
}

pub fn choose<'m>(model: &'m SavedModel, tags: Option<&[String]>) -> Result<&'m MetaGraphDef> {
    let all = &model.meta_graphs;
    ensure!(!all.is_empty(), "it holds no MetaGraph; it is empty or cut short");
    let wanted = tags.map_or(BTreeSet::from(["serve"]), |tags| tags.iter().map(String::as_str).collect());
    let candidates = Vec::from_iter(all.iter().filter(|meta| all.len() == 1 || tags_of(meta).is_superset(&wanted)));
    let only = candidates.first().copied().filter(|_| tags.is_none() && candidates.len() == 1);
    all.iter().find(|meta| tags_of(meta) == wanted).or(only).ok_or_else(|| {
        let spell = |tags: BTreeSet<&str>| format!("'{}'", Vec::from_iter(tags).join(","));
        let known = Vec::from_iter(all.iter().map(|meta| spell(tags_of(meta)))).join(", ");
        Error::invalid(format_args!("no MetaGraph has the tags {}; choose tags among {known}", spell(wanted)))
    })
}

/// `without_saver` says what to restore if the MetaGraph does not.
fn import_meta_graph(
    folder: Folder,
    meta: &MetaGraphDef,
    options: &ImportOptions,
    without_saver: for<'a> fn(&Nodes<'a>) -> Restored<'a>,
) -> Result<(Graph, Option<Saved>)> {
    let (mut def, assets): (GraphDef, _) = (proto::decode(meta.graph_def.clone(), "graph")?, assets(meta)?);
    let mut signatures = if options.fetches.is_empty() { signatures(meta)? } else { Vec::new() };
    let (has_signatures, for_python) = (!signatures.is_empty(), options.for_python);
    let needs_functions = options.fetches.is_empty() && (for_python || !has_signatures);
    if let Some(model) = meta.object_graph_def.as_ref().filter(|_| needs_functions) {
        signatures.extend(functions::add_signatures(&mut def, model, &assets, has_signatures, for_python)?);
    }
    let (nodes, mut library) = (Nodes::new(&def.node)?, Library::new(&def)?);
    library
        .ops
        .extend(meta.meta_info_def.iter().flat_map(|info| &info.stripped_op_list).flat_map(|list| list.op.clone()));
    let mut restored = match meta.saver_def.as_ref().filter(|saver| !saver.restore_op_name.is_empty()) {
        Some(saver) => restore::trace(&nodes, &library, &saver.restore_op_name).map_err(|e| e.within("the saver"))?,
        None => without_saver(&nodes),
    };
    // Moved here, it may borrow from the graph.
    let mut folder = folder;
    if let Some(model) = &meta.object_graph_def {
        restored.override_with(objects::restored(model, &nodes, &mut folder)?);
    }
    folder.add_variables(&nodes, restored.variables)?;
    assets.iter().for_each(|asset| folder.add_asset(asset));
    let mut tables = Vec::new();
    for (table, [keys, values]) in &restored.tables {
        tables.push((&table.name, [&*keys.key, &*values.key], [folder.read(keys)?, folder.read(values)?]));
    }

    let mut builder = ModuleBuilder::new(&def, &nodes, &library).with_externals(&mut folder);
    if !options.fetches.is_empty() {
        signatures.push(Signature::of_tensors(&builder, options)?);
    }
    let remedy = "name tensors to fetch, or save it with `signatures=...`";
    ensure!(!signatures.is_empty(), "it has no signature, and no function that was traced; {remedy}");
    for signature in &signatures {
        builder.signature(signature).map_err(|error| error.within(format_args!("signature '{}'", signature.name)))?;
    }
    for (table, keys, contents) in tables {
        builder.table_initializer(table, keys, contents)?;
    }
    builder.initializer(&init_nodes(meta)).map_err(|error| error.within("the init op"))?;
    let (bound, graph) = (builder.bound(), builder.finish()?);
    Ok((graph, folder.finish(bound)?))
}

fn signatures(meta: &MetaGraphDef) -> Result<Vec<Signature>> {
    let ports = |infos: &BTreeMap<String, TensorInfo>| {
        let mut ports = Vec::new();
        infos.iter().try_for_each(|(key, info)| add_ports(key, info, &mut ports)).map(|()| ports)
    };
    let public = meta.signature_def.iter().filter(|(name, _)| !name.starts_with("__saved_model_"));
    public
        .map(|(name, def)| {
            let mut inputs = ports(&def.inputs)?;
            for port in &mut inputs {
                let default = def.defaults.get(&port.key).cloned().map(proto::constant).transpose();
                port.default = default.map_err(|error| error.within(format_args!("the default of '{}'", port.key)))?;
            }
            Ok(Signature { name: name.clone(), inputs, outputs: ports(&def.outputs)?, calling: None })
        })
        .collect()
}

/// A sparse tensor is three ports, and any other composite one for each of its parts.
fn add_ports(key: &str, info: &TensorInfo, ports: &mut Vec<Port>) -> Result<()> {
    if let Some(sparse) = &info.coo_sparse {
        ports.push(Port::new(format!("{key}.indices"), &sparse.indices_tensor_name));
        ports.push(Port::new(format!("{key}.values"), &sparse.values_tensor_name));
        ports.push(Port::new(format!("{key}.dense_shape"), &sparse.dense_shape_tensor_name));
    } else if let Some(composite) = &info.composite_tensor {
        let spec: proto::structured_value::TypeSpec = proto::decode(composite.type_spec.clone(), "TypeSpec")?;
        for (name, part) in spec.part_names(composite.components.len()).into_iter().zip(&composite.components) {
            add_ports(&format!("{key}.{name}"), part, ports)?;
        }
    } else if info.name().is_empty() {
        bail!("'{key}' of a signature names no tensor");
    } else {
        // Old exporters wrote an empty shape where they knew none.
        let declared = info.tensor_shape.as_ref().filter(|shape| !shape.dim.is_empty());
        ports.push(Port { dims: declared.map_or(Ok(None), |shape| shape.dims())?, ..Port::new(key, info.name()) });
    }
    Ok(())
}

fn assets(meta: &MetaGraphDef) -> Result<Vec<AssetFileDef>> {
    let collected = meta.collection_def.get("saved_model_assets").and_then(|collection| collection.any_list.as_ref());
    let collected = collected.iter().flat_map(|list| &list.value).map(|any| proto::decode(any.value.clone(), "asset"));
    collected.chain(meta.asset_file_def.iter().cloned().map(Ok)).collect()
}

fn init_nodes(meta: &MetaGraphDef) -> Vec<&str> {
    let of_signature = meta.signature_def.get(INIT_SIGNATURE).and_then(|def| def.outputs.get(INIT_SIGNATURE));
    let of_collection = || {
        let lists = INIT_COLLECTIONS.iter().filter_map(|&name| meta.collection_def.get(name)?.node_list.as_ref());
        lists.map(|list| &list.value[..]).find(|names| !names.is_empty()).unwrap_or_default()
    };
    let names = of_signature.map_or_else(of_collection, |info| info.name.as_slice());
    names.iter().map(|name| TensorName::parse(name).node).collect()
}
