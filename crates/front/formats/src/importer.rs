//! The interface that every format of model meets, and the table of formats.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tenrace_ir::Graph;
use tenrace_tensor::{Error, Result, bail};

use crate::checkpoint::Saved;
use crate::graph_def::GraphDefImporter;
use crate::keras::KerasImporter;
use crate::mlir::MlirImporter;
use crate::saved_model::meta_graph::MetaGraphImporter;
use crate::saved_model::{self, SavedModelImporter};
use crate::stablehlo::BytecodeImporter;
use crate::tflite::TfliteImporter;

/// The formats, in the order that they are asked. A GraphDef has neither a magic number nor a fixed name, so it comes
/// last and takes any file that is left.
const IMPORTERS: &[&dyn Importer] = &[
    &TfliteImporter,
    &BytecodeImporter,
    &SavedModelImporter,
    &KerasImporter,
    &MetaGraphImporter,
    &MlirImporter,
    &GraphDefImporter,
];

/// The formats as an error lists them.
pub const FORMATS: &str =
    "a model is a SavedModel folder, a Keras file, a GraphDef, a .meta, a .mlir, a .mlirbc or a .tflite file";

/// How many bytes of a file are enough to tell its format. The magic number of a tar archive lies furthest in.
const HEAD_BYTES: u64 = 512;

/// Reads the models of one format into the graph IR.
pub trait Importer {
    /// The file to import, if the name or the contents of `candidate` say that it is a model of this format. A folder
    /// or a checkpoint's prefix stands for another file than itself.
    fn recognize(&self, candidate: &Candidate) -> Result<Option<PathBuf>>;

    /// Reads the `file` that [`recognize`](Importer::recognize) gave. An error names the file or its folder.
    fn import(&self, file: &Path, options: &ImportOptions) -> Result<Graph>;

    /// As [`Importer::import`], with the checkpoint that the variables come from, if this format has one.
    fn import_with_checkpoint(&self, file: &Path, options: &ImportOptions) -> Result<(Graph, Option<Saved>)> {
        Ok((self.import(file, options)?, None))
    }
}

/// What to take from a model.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// The tags of a SavedModel's MetaGraph. By default: its only one, or the one tagged `serve`.
    pub tags: Option<Vec<String>>,
    /// Tensors of a GraphDef to take as inputs, besides the placeholders that the fetches need.
    pub feeds: Vec<String>,
    /// Tensors of a GraphDef to give as outputs; by default, those of the nodes that nothing consumes.
    /// For a SavedModel, they and the feeds take the place of its signatures.
    pub fetches: Vec<String>,
    /// Also takes the signatures that only TensorFlow Serving finds in a `.tflite` file.
    pub for_server: bool,
    /// Also notes how Python calls the model, and makes a signature of that call if need be.
    pub for_python: bool,
    /// The prefix of a checkpoint to take the place of the model's own.
    pub variables: Option<PathBuf>,
}

/// A path that may be a model.
pub struct Candidate<'a> {
    pub path: &'a Path,
    /// The first bytes of a regular file. It is empty for anything else: a pipe can be read only once.
    pub head: Vec<u8>,
}

impl Candidate<'_> {
    pub fn at(path: &Path) -> Result<Candidate<'_>> {
        let mut head = Vec::new();
        if path.is_file() {
            File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
        }
        Ok(Candidate { path, head })
    }

    /// The importer of its format, and the file that this reads.
    pub fn recognize(&self) -> Result<Option<(&'static dyn Importer, PathBuf)>> {
        for &importer in IMPORTERS {
            if let Some(file) = importer.recognize(self)? {
                return Ok(Some((importer, file)));
            }
        }
        Ok(None)
    }
}

/// Reads the model at `path`, in any format. Only what its signatures reach is imported.
pub fn import(path: &Path, options: &ImportOptions) -> Result<Graph> {
    Ok(import_with_checkpoint(path, options)?.0)
}

/// As [`import`], with the checkpoint that the variables come from, if the model has one.
pub fn import_with_checkpoint(path: &Path, options: &ImportOptions) -> Result<(Graph, Option<Saved>)> {
    let candidate = Candidate::at(path).map_err(|error: Error| error.within(path.display()))?;
    let Some((importer, file)) = candidate.recognize()? else {
        // Any file is taken for a GraphDef, so this is a folder.
        bail!("{}: it is not a SavedModel, since it holds no {}", path.display(), saved_model::FILE_NAMES[0]);
    };
    importer.import_with_checkpoint(&file, options)
}
