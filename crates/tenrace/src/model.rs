//! Loading a model and calling its signatures.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tenrace_runtime::{Session, Spec};

use crate::{CallOptions, DType, Error, Options, Result, Tensor};

/// A loaded model. Any number of threads may call it at once, and a clone is another handle to the same model.
///
/// Its signatures share one state: the variables, tables and random generators that calls can change.
#[derive(Clone)]
pub struct Model {
    session: Arc<Session>,
}

impl Model {
    /// Loads a SavedModel folder, a Keras file or a model in any other format, with the default options.
    ///
    /// If no signature can run, the error lists every op that they need and tenrace lacks.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        Model::load_with(path, &Options::new())
    }

    /// Loads a model as [`Model::load`] does, with `options`.
    pub fn load_with(path: impl AsRef<Path>, options: &Options) -> Result<Model> {
        Ok(Model { session: Arc::new(Session::load(path.as_ref(), &options.0).map_err(Error::wrap)?) })
    }

    /// All the signatures, in order of name.
    pub fn signatures(&self) -> impl ExactSizeIterator<Item = Signature> {
        (0..self.session.module().signatures().len()).map(|index| self.at(index))
    }

    /// The signature called `name`. If there is none, the error lists those that there are.
    pub fn signature(&self, name: &str) -> Result<Signature> {
        Ok(self.at(self.session.module().find(Some(name)).map_err(Error::wrap)?))
    }

    /// The only signature, or else the one called `serving_default`.
    pub fn default_signature(&self) -> Result<Signature> {
        Ok(self.at(self.session.module().find(None).map_err(Error::wrap)?))
    }

    /// The same model with a state of its own, as it was when loaded: one for each stream of a streaming model.
    /// Weights, tables and compiled code are shared, so this is cheap.
    pub fn new_session(&self) -> Result<Model> {
        Ok(Model { session: Arc::new(Session::new(self.session.module().clone()).map_err(Error::wrap)?) })
    }

    /// Puts the state back as it was when loaded. Calls that are under way finish on the old state.
    pub fn reset(&self) -> Result<()> {
        self.session.reset().map_err(Error::wrap)
    }

    /// The value that each of the signatures' variables has now, by name. The weights of a Keras or a `.tflite` file are
    /// constants, and not among them.
    pub fn variables(&self) -> Result<BTreeMap<String, Tensor>> {
        Ok(self
            .session
            .variables()
            .map_err(Error::wrap)?
            .into_iter()
            .map(|(name, value)| (name, Tensor(value)))
            .collect())
    }

    /// Saves the variables and mutable tables as a checkpoint, which TensorFlow and [`Options::variables`] read. Whenever
    /// this stops, `prefix` has the old checkpoint or the new one.
    pub fn save_variables(&self, prefix: impl AsRef<Path>) -> Result<()> {
        self.session.save_variables(prefix.as_ref()).map_err(Error::wrap)
    }

    fn at(&self, index: usize) -> Signature {
        Signature { session: self.session.clone(), index }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Model").field("signatures", &Vec::from_iter(self.signatures())).finish()
    }
}

/// One of the functions of a model, which it keeps alive. It is cheap to clone.
#[derive(Clone)]
pub struct Signature {
    session: Arc<Session>,
    index: usize,
}

impl Signature {
    fn inner(&self) -> &tenrace_runtime::Signature {
        &self.session.module().signatures()[self.index]
    }

    /// The name, such as `serving_default`.
    pub fn name(&self) -> &str {
        &self.inner().name
    }

    /// What a call must be given.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = TensorSpec> {
        self.inner().inputs.iter().cloned().map(TensorSpec)
    }

    /// What a call returns.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = TensorSpec> {
        self.inner().outputs.iter().cloned().map(TensorSpec)
    }

    /// Runs the signature on named inputs, and returns its outputs by name.
    ///
    /// Each input must have the type and shape in its [`TensorSpec`]; nothing is converted. The model stays usable
    /// after an error.
    pub fn call(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, Tensor)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        self.call_with(inputs, &CallOptions::new())
    }

    /// Runs the signature as [`Signature::call`] does, with a timeout or a way to cancel it.
    pub fn call_with(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, Tensor)>,
        options: &CallOptions,
    ) -> Result<BTreeMap<String, Tensor>> {
        let inputs = self.inner().arrange(inputs, |tensor, _| Ok(tensor.0)).map_err(Error::wrap)?;
        let outputs = self.session.call(self.index, inputs, &options.interrupt()).map_err(Error::wrap)?;
        Ok(self.inner().outputs.iter().map(|spec| spec.name.clone()).zip(outputs.into_iter().map(Tensor)).collect())
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (inputs, outputs) = (Vec::from_iter(self.inputs()), Vec::from_iter(self.outputs()));
        f.debug_struct("Signature")
            .field("name", &self.name())
            .field("inputs", &inputs)
            .field("outputs", &outputs)
            .finish()
    }
}

/// What is known of an input or an output before a call. It displays as `x: float32[?, 4]`.
#[derive(Clone)]
pub struct TensorSpec(Spec);

impl TensorSpec {
    /// The key in a call's inputs or outputs.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The type of the elements, or `None` if tenrace does not know that type or the op that gives it.
    pub fn dtype(&self) -> Option<DType> {
        self.0.dtype.map(DType::wrap)
    }

    /// The size of each axis, which is `None` where it can vary; or `None` if even the rank can.
    pub fn shape(&self) -> Option<&[Option<usize>]> {
        self.0.shape.as_deref()
    }
}

impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
