//! The choices that are made at load.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenrace_ir::Graph;
use tenrace_lower::Precisions;
use tenrace_prims::Interrupt;
use tenrace_tensor::Result;

/// How to load a model.
#[derive(Clone, Debug)]
pub struct Options {
    /// The tags of the MetaGraph to take from a SavedModel.
    pub tags: Option<Vec<String>>,
    /// The tensors of a GraphDef that become inputs.
    pub feeds: Vec<String>,
    /// The tensors of a GraphDef that become outputs.
    pub fetches: Vec<String>,
    /// `None` for one a core.
    pub threads: Option<usize>,
    /// Threads to share with other models, in place of `threads` of its own.
    pub pool: Option<Arc<crate::Pool>>,
    /// As `--device` spells it; `None` for the CPU.
    pub device: Option<String>,
    /// Where Python's packages are, to find a GPU's plugin. With `None`, the `python3` on `PATH` is asked.
    pub packages: Option<Vec<PathBuf>>,
    /// Lets a GPU multiply float32 as TF32.
    pub tf32: bool,
    /// Among how many threads or devices a batch is divided.
    pub replicas: usize,
    pub interpret: bool,
    pub no_fallback: bool,
    pub fast_math: bool,
    /// As `--precision` spells it: the name of one for all layers, or a file with one for each.
    pub precision: Option<PathBuf>,
    /// What applies without `precision`. Loading settles that into this.
    pub precisions: Precisions,
    /// Runs the ops as they are written, with no pass that only makes them faster.
    pub as_written: bool,
    /// Numbers the nodes that share a name, as those of different functions can, so that a profile tells them apart.
    pub distinct_names: bool,
    /// Where each layer writes what it made. The default is `TENRACE_DUMP`.
    pub dump: Option<PathBuf>,
    /// What can end the model's initialisers.
    pub interrupt: Interrupt,
    /// Runs kernels against guard pages, slowly. The default is whether `TENRACE_GUARD` is 1.
    pub guard: bool,
    /// The compiled plans that are kept for later calls may take this much.
    pub max_plan_bytes: usize,
    /// Lets the module make [variants](crate::Variant), and reads a `.tflite` file as TensorFlow Serving does.
    pub for_server: bool,
    /// Also finds out how Python calls the model; see [`Signature::calling`](crate::Signature::calling).
    pub for_python: bool,
    /// Turns the ops of dialects that the runtime does not know, such as TFRT's, into `tf` ops before the first pass.
    pub raise: Option<fn(&mut Graph) -> Result<()>>,
    /// The prefix of a checkpoint that the variables and tables start from, in place of the model's own.
    pub variables: Option<PathBuf>,
    /// The folder in which the model's ops may read and write files.
    pub allow_files: Option<PathBuf>,
    /// Files of the user's rules, which rewrite the model as soon as it is read.
    pub rules: Vec<PathBuf>,
    /// The interpreter of rules, which is not part of the runtime.
    pub apply_rules: Option<ApplyRules>,
    /// What runs the ops that nothing else can.
    pub callbacks: crate::Callbacks,
}

/// Rewrites a graph by the rules in a file. The flag allows those that are tagged `@inexact`.
pub type ApplyRules = fn(&mut Graph, &Path, bool) -> Result<()>;

impl Default for Options {
    fn default() -> Options {
        Options {
            tags: None,
            feeds: Vec::new(),
            fetches: Vec::new(),
            threads: None,
            pool: None,
            device: None,
            packages: None,
            tf32: false,
            replicas: 1,
            interpret: false,
            no_fallback: false,
            fast_math: false,
            precision: None,
            precisions: Precisions::default(),
            as_written: false,
            distinct_names: false,
            dump: std::env::var_os("TENRACE_DUMP").filter(|folder| !folder.is_empty()).map(PathBuf::from),
            interrupt: Interrupt::default(),
            guard: std::env::var_os("TENRACE_GUARD").is_some_and(|value| value == "1"),
            max_plan_bytes: 1 << 30,
            for_server: false,
            for_python: false,
            raise: None,
            variables: None,
            allow_files: None,
            rules: Vec::new(),
            apply_rules: None,
            callbacks: Default::default(),
        }
    }
}

impl Options {
    /// Adds the tensors that are not yet among the feeds.
    pub fn feed<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) {
        for name in names {
            if !self.feeds.contains(name) {
                self.feeds.push(name.clone());
            }
        }
    }
}
