//! Keras models: `.keras` archives, `.h5` files, and JSON architectures with a file of weights beside them.
//!
//! Such a file holds no graph. It has the settings of each layer, how the layers are called, and their weights. No code
//! from it is ever run. The way to a graph has four steps:
//!
//! 1. `files` finds the architecture and the weights, whichever way they were saved.
//! 2. `model` reads the architecture, of any version of Keras, as layers and their calls.
//! 3. `network` follows the calls, and the table in `layers` builds each as `tf` ops. A weight is only a slot so far.
//! 4. `weights` fills the slots from the file. Only this step knows where each version of Keras keeps them.

mod activations;
mod builder;
mod call;
mod files;
mod hdf5;
mod json;
mod layers;
mod model;
mod network;
mod ops;
mod slots;
mod weights;

use std::path::{Path, PathBuf};

use tenrace_ir::Graph;
use tenrace_tensor::Result;

use self::files::Saved;
use crate::importer::{Candidate, ImportOptions, Importer};

pub(crate) use self::files::{is_keras, parts};

/// The line of Keras that saved a model. A few layers of one name compute different things in the two.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    /// Keras 2, `tf.keras` and `tf_keras`.
    Two,
    Three,
}

#[derive(Clone, Copy)]
struct Release {
    version: Version,
    /// The number after the first dot.
    minor: u32,
}

pub struct KerasImporter;

impl Importer for KerasImporter {
    fn recognize(&self, candidate: &Candidate) -> Result<Option<PathBuf>> {
        Ok(is_keras(candidate).then(|| candidate.path.to_owned()))
    }

    fn import(&self, file: &Path, options: &ImportOptions) -> Result<Graph> {
        let import = || {
            let saved = Saved::open(file)?;
            let model = model::Layer::of_model(&saved.architecture)?;
            let (mut graph, slots) = network::build(&model, saved.release, options.for_python)?;
            weights::fill(&mut graph, &slots, &saved.weights)?;
            graph.verify()?;
            Ok(graph)
        };
        import().map_err(|error: tenrace_tensor::Error| error.within(file.display()))
    }
}
