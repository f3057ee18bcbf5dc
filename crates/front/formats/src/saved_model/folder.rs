//! What a SavedModel keeps beside its graph: the values of its variables, and its assets.

use std::path::{Component, Path, PathBuf};
use std::thread::{self, JoinHandle};

use foldhash::HashMap;
use tenrace_ir::text::print_type;
use tenrace_ir::{Attr, Kind, NewOp, Type};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use crate::checkpoint::{Checkpoint, Saved, SavedVariable, Stored};
use crate::graph::{ANONYMOUS, Externals, Nodes, TensorName};
use crate::proto::{AssetFileDef, NodeDef};

enum External {
    Variable(Option<Stored>),
    Asset(String),
}

/// A SavedModel's folder. A fault in one of its files is an error only if that file is needed.
pub struct Folder<'a> {
    /// The file that holds the graph.
    file: &'a Path,
    /// The start of the names of the checkpoint's files.
    prefix: PathBuf,
    checkpoint: Option<Checkpoint>,
    /// A thread that reads the checkpoint while this one reads the graph.
    reader: Option<JoinHandle<Result<Checkpoint>>>,
    /// For each node, the name of its external: that of the first node that stands for the same thing.
    names: HashMap<&'a str, &'a str>,
    externals: HashMap<&'a str, External>,
}

/// The container and name by which the nodes of one variable find it.
fn shared_name(node: &NodeDef) -> Result<Option<(String, String)>> {
    if !node.is_variable() {
        return Ok(None);
    }
    let text = |name| Ok::<_, Error>(node.get(name)?.as_ref().and_then(Attr::as_str).unwrap_or_default().to_owned());
    let name = Some(text("shared_name")?).filter(|name| !name.is_empty() && name != ANONYMOUS);
    Ok(Some((text("container")?, name.unwrap_or_else(|| node.name.clone()))))
}

impl<'a> Folder<'a> {
    pub fn new(file: &'a Path, prefix: PathBuf) -> Folder<'a> {
        let own_prefix = prefix.clone();
        let reader = thread::Builder::new().spawn(move || Checkpoint::open_and_read(&own_prefix)).ok();
        Folder { file, prefix, checkpoint: None, reader, names: HashMap::default(), externals: HashMap::default() }
    }

    /// Lets each restored variable stand in for its node, and for any other with the same shared name.
    pub fn add_variables(&mut self, nodes: &Nodes<'a>, restored: Vec<(&'a NodeDef, Option<Stored>)>) -> Result<()> {
        let mut shared = HashMap::default();
        for (node, stored) in restored {
            shared.extend(shared_name(node)?.map(|name| (name, &*node.name)));
            self.add(&node.name, External::Variable(stored));
        }
        for node in nodes.all {
            if let Some(&first) = shared_name(node)?.and_then(|name| shared.get(&name)) {
                self.names.entry(&node.name).or_insert(first);
            }
        }
        Ok(())
    }

    /// Lets an asset's path stand in for its tensor.
    pub fn add_asset(&mut self, asset: &'a AssetFileDef) {
        if let Some(info) = &asset.tensor_info {
            self.add(TensorName::parse(info.name()).node, External::Asset(asset.filename.clone()));
        }
    }

    fn add(&mut self, node: &'a str, external: External) {
        self.names.insert(node, node);
        self.externals.insert(node, external);
    }

    pub fn checkpoint(&mut self) -> Result<&mut Checkpoint> {
        if let Some(reader) = self.reader.take() {
            // If it failed, the same fault is met again below, or when a tensor is read.
            self.checkpoint = reader.join().ok().and_then(Result::ok);
        }
        Ok(match &mut self.checkpoint {
            Some(checkpoint) => checkpoint,
            closed => closed.insert(Checkpoint::open(&self.prefix)?),
        })
    }

    /// The checkpoint, if anything was read from it. `bound` has the name and the symbol of each external that is used. It
    /// fails if a tensor that has been read is damaged.
    pub fn finish(self, bound: Vec<(String, String)>) -> Result<Option<Saved>> {
        let Some(mut checkpoint) = self.checkpoint else { return Ok(None) };
        checkpoint.finish()?;
        let variable = |(name, symbol): (String, String)| match &self.externals[&*name] {
            External::Variable(Some(stored)) => Some((name, SavedVariable { symbol, stored: stored.clone() })),
            _ => None,
        };
        Ok(Some(Saved { checkpoint, variables: bound.into_iter().filter_map(variable).collect() }))
    }

    /// A tensor of the checkpoint.
    pub fn read(&mut self, stored: &Stored) -> Result<Tensor> {
        self.checkpoint()?.read(stored)
    }

    fn variable(&mut self, stored: Option<Stored>, handle: &Type) -> Result<NewOp> {
        let (Some(stored), Type::Resource(held)) = (stored, handle.element()) else {
            return Err(Error::unsupported("it is not restored straight from a V2 checkpoint; save the model again"));
        };
        let value = self.read(&stored)?;
        let Some(ty) = held.first() else { bail!("it lacks a type or shape") };
        let (found, declared) = (print_type(&Type::of(&value)), print_type(ty));
        let fits = ty.dtype() == Some(value.dtype()) && ty.admits(value.shape());
        ensure!(fits, "it is a {declared}, but the checkpoint holds a {found} as '{}'", stored.key);
        let new = NewOp::new(Kind::TfSavedModelGlobalTensor, &[], Vec::new());
        Ok(new.attr("value", value).attr("type", ty.clone()).attr("is_mutable", Attr::Unit))
    }

    /// An asset, by its full path.
    fn asset(&self, file: &str, ty: &Type) -> Result<NewOp> {
        ensure!(ty.dtype() == Some(DType::String), "it stands for the asset '{file}', but is not a string");
        let outside = || Error::invalid(format_args!("the asset '{file}' lies outside the model's folder"));
        if !Path::new(file).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let folder = crate::files::folder_of(self.file);
        let path = folder.join("assets").join(file);
        let real = path.canonicalize().map_err(|error| Error::from(error).within(path.display()))?;
        // Where every file of the folder is a link, the model really lies where its graph does.
        let graph = self.file.canonicalize()?;
        if !real.starts_with(folder.canonicalize()?) && !graph.parent().is_some_and(|home| real.starts_with(home)) {
            return Err(outside());
        }
        // The model sees the file's own name, and not a link's target: a forest finds its other files by it.
        let named = folder.canonicalize()?.join("assets").join(file);
        let filename = Attr::Str(named.as_os_str().as_encoded_bytes().into());
        Ok(NewOp::new(Kind::TfSavedModelAsset, &[], Vec::new()).attr("filename", filename))
    }
}

impl Externals for Folder<'_> {
    fn name_for(&self, node: &str) -> Option<&str> {
        self.names.get(node).copied()
    }

    fn define(&mut self, name: &str, ty: &Type) -> Result<NewOp> {
        match &self.externals[name] {
            External::Variable(stored) => self.variable(stored.clone(), ty),
            External::Asset(file) => self.asset(file, ty),
        }
    }
}
