//! How to load a model.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Tensor;

/// Why the callback of an op has failed.
pub type OpError = Box<dyn std::error::Error + Send + Sync>;

/// Options for [`Model::load_with`](crate::Model::load_with).
///
/// ```
/// let options = tenrace::Options::new().threads(2).feeds(["x:0"]).fetches(["logits:0"]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options(pub(crate) tenrace_runtime::Options);

impl Default for Options {
    fn default() -> Options {
        Options(tenrace_runtime::Options {
            #[cfg(feature = "tfopt")]
            raise: Some(tenrace_tfopt::raise_runtime_forms),
            #[cfg(feature = "tfopt")]
            apply_rules: Some(tenrace_tfopt::apply_rules),
            ..Default::default()
        })
    }
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// How many threads a call may use, the caller's included. The default is one a core.
    pub fn threads(mut self, threads: usize) -> Options {
        self.0.threads = Some(threads);
        self
    }

    /// Where to run: `cpu`, which is the default, `gpu`, `gpu:N`, or `pjrt:PATH` for any PJRT plugin.
    /// Without the feature `devices`, loading fails for all but `cpu`.
    pub fn device(mut self, name: impl Into<String>) -> Options {
        self.0.device = Some(name.into());
        self
    }

    /// Divides each batch among this many devices, or threads of the CPU.
    pub fn replicas(mut self, replicas: usize) -> Options {
        self.0.replicas = replicas;
        self
    }

    /// Lets a GPU multiply `f32` as TF32, which has 10 bits of precision.
    pub fn tf32(mut self, tf32: bool) -> Options {
        self.0.tf32 = tf32;
        self
    }

    /// Runs the slow reference interpreter in place of generated code.
    pub fn interpret(mut self, interpret: bool) -> Options {
        self.0.interpret = interpret;
        self
    }

    /// Makes it an error to interpret arithmetic on numbers of any type, to prove that generated code ran.
    pub fn no_fallback(mut self, no_fallback: bool) -> Options {
        self.0.no_fallback = no_fallback;
        self
    }

    /// Allows rewrites that can change results beyond rounding, such as `x * 0` to `0` where `x` is NaN.
    pub fn fast_math(mut self, fast_math: bool) -> Options {
        self.0.fast_math = fast_math;
        self
    }

    /// Multiplies by the model's weights in fewer bits: `bfloat16`, `int16`, `int8` or `int4`. Any other text is the
    /// path of a file from `tenrace tune`, which gives each layer its own. The default, `float32`, lowers none.
    pub fn precision(mut self, precision: impl Into<PathBuf>) -> Options {
        self.0.precision = Some(precision.into());
        self
    }

    /// Starts from the checkpoint with this prefix, in place of the variables and tables that the model was saved with.
    pub fn variables(mut self, prefix: impl Into<PathBuf>) -> Options {
        self.0.variables = Some(prefix.into());
        self
    }

    /// Lets the model's own ops save, restore, read and write files inside this folder. By default they may do so nowhere.
    pub fn allow_files(mut self, folder: impl Into<PathBuf>) -> Options {
        self.0.allow_files = Some(folder.into());
        self
    }

    /// Adds a file of rules, which may define ops that tenrace lacks. It needs the feature `tfopt`.
    pub fn rules(mut self, file: impl Into<PathBuf>) -> Options {
        self.0.rules.push(file.into());
        self
    }

    /// Has `function` run the op `name`, wherever tenrace cannot. It takes the operands and the attributes, and gives the
    /// results. An attribute is a tensor too: a list is a vector, and a type is its name. Any thread may call it.
    ///
    /// ```
    /// use tenrace::{Options, Tensor};
    ///
    /// let options = Options::new().op("Scale", |inputs, attributes| {
    ///     let factor = attributes["factor"].values::<f32>()?[0];
    ///     let scaled: Vec<f32> = inputs[0].values::<f32>()?.iter().map(|x| x * factor).collect();
    ///     Ok(vec![Tensor::new(inputs[0].shape(), &scaled)?])
    /// });
    /// ```
    pub fn op(
        mut self,
        name: impl Into<String>,
        function: impl Fn(&[Tensor], &BTreeMap<String, Tensor>) -> Result<Vec<Tensor>, OpError> + Send + Sync + 'static,
    ) -> Options {
        let callback: tenrace_runtime::Callback = Arc::new(move |inputs, attributes| {
            let attributes = attributes.iter().map(|(name, value)| (name.clone(), Tensor(value.clone()))).collect();
            let results = function(&Vec::from_iter(inputs.iter().cloned().map(Tensor)), &attributes);
            Ok(results.map_err(tenrace_tensor::Error::invalid)?.into_iter().map(|result| result.0).collect())
        });
        self.0.callbacks.0.insert(name.into(), callback);
        self
    }

    /// The tags of the MetaGraph to take from a SavedModel. The default is its only one, or the one tagged `serve`.
    pub fn tags(mut self, tags: impl IntoIterator<Item = impl Into<String>>) -> Options {
        self.0.tags = Some(strings(tags));
        self
    }

    /// The tensors of a GraphDef that become its signature's inputs, by names such as `x:0`.
    pub fn feeds(mut self, tensors: impl IntoIterator<Item = impl Into<String>>) -> Options {
        self.0.feeds = strings(tensors);
        self
    }

    /// The tensors of a GraphDef that become its signature's outputs.
    pub fn fetches(mut self, tensors: impl IntoIterator<Item = impl Into<String>>) -> Options {
        self.0.fetches = strings(tensors);
        self
    }
}
