//! The extension module inside tenrace's Python package. `python/tenrace/_tenrace.pyi` has its types.

mod callbacks;
mod convert;
mod fork;
#[allow(unsafe_code)]
mod memory;
mod signals;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyMapping, PyMappingProxy, PyString, PyTuple};
use tenrace_runtime::precision::Precision;
use tenrace_runtime::{Interrupt, Options, Session, Spec};
use tenrace_tensor::{DType, ErrorKind, Tensor};

use crate::fork::Activity;
use crate::signals::Signals;

pyo3::create_exception!(tenrace, Error, PyException, "A model could not be loaded, or a call failed.");
pyo3::create_exception!(tenrace, Cancelled, Error, "A call was cancelled, or ran out of time.");

fn raise(error: tenrace_tensor::Error) -> PyErr {
    if error.kind == ErrorKind::Cancelled { Cancelled::new_err(error.message) } else { Error::new_err(error.message) }
}

fn read_only(dict: Bound<'_, PyDict>) -> Bound<'_, PyMappingProxy> {
    PyMappingProxy::new(dict.py(), dict.as_mapping())
}

/// One path, or several.
#[derive(FromPyObject)]
enum Paths {
    One(PathBuf),
    Several(Vec<PathBuf>),
}

impl Paths {
    fn into_vec(self) -> Vec<PathBuf> {
        match self {
            Paths::One(path) => vec![path],
            Paths::Several(paths) => paths,
        }
    }
}

/// What calls have changed in `session`, for a pickle: the name of its type and an array for each tensor.
fn changes<'py>(py: Python<'py>, session: &Session, activity: &Activity) -> PyResult<Bound<'py, PyDict>> {
    let changes = PyDict::new(py);
    for (name, tensor) in activity.detach(py, || session.changes()).map_err(raise)? {
        changes.set_item(name, (tensor.dtype().name(), convert::to_array(py, tensor)?))?;
    }
    Ok(changes)
}

/// Loads a SavedModel folder, a Keras file or any other model.
#[pyfunction]
#[pyo3(signature = (
    path, *, threads = None, interpret = false, no_fallback = false, fast_math = false, tags = None, feeds = None,
    fetches = None, device = None, replicas = 1, tf32 = false, precision = None, variables = None, allow_files = None,
    rules = None, ops = None,
))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
fn load(
    py: Python,
    path: PathBuf,
    threads: Option<usize>,
    interpret: bool,
    no_fallback: bool,
    fast_math: bool,
    tags: Option<Vec<String>>,
    feeds: Option<Vec<String>>,
    fetches: Option<Vec<String>>,
    device: Option<String>,
    replicas: usize,
    tf32: bool,
    precision: Option<PathBuf>,
    variables: Option<PathBuf>,
    allow_files: Option<PathBuf>,
    rules: Option<Paths>,
    ops: Option<BTreeMap<String, Bound<PyAny>>>,
) -> PyResult<Model> {
    let keywords = PyDict::new(py);
    keywords.set_item("threads", threads)?;
    keywords.set_item("interpret", interpret)?;
    keywords.set_item("no_fallback", no_fallback)?;
    keywords.set_item("fast_math", fast_math)?;
    keywords.set_item("tags", tags.clone())?;
    keywords.set_item("feeds", feeds.clone())?;
    keywords.set_item("fetches", fetches.clone())?;
    keywords.set_item("device", device.clone())?;
    keywords.set_item("replicas", replicas)?;
    keywords.set_item("tf32", tf32)?;
    if let Some(given) = &precision {
        // A pickle may be opened in another folder.
        let is_name = given.to_str().and_then(Precision::from_name).is_some();
        keywords
            .set_item("precision", if is_name { given.clone() } else { std::path::absolute(given)? }.as_os_str())?;
    }
    let (rules, ops) = (rules.map_or_else(Vec::new, Paths::into_vec), ops.unwrap_or_default());
    let absolute = |path: &PathBuf| std::path::absolute(path).map(PathBuf::into_os_string);
    keywords.set_item("variables", variables.as_ref().map(absolute).transpose()?)?;
    keywords.set_item("allow_files", allow_files.as_ref().map(absolute).transpose()?)?;
    keywords.set_item("rules", rules.iter().map(absolute).collect::<Result<Vec<_>, _>>()?)?;
    keywords.set_item("ops", &ops)?;
    let source = py.import("tenrace._source")?.call_method1("Source", (path.clone(), keywords))?;

    let (feeds, fetches) = (feeds.unwrap_or_default(), fetches.unwrap_or_default());
    let options = Options { threads, interpret, no_fallback, fast_math, tags, feeds, fetches, ..Options::default() };
    let packages = py.import("sys")?.getattr("path")?.extract().ok();
    let (signals, activity) = (Signals::new(), Arc::<Activity>::default());
    let interrupt = Interrupt { watcher: Some(signals.clone()), ..Interrupt::default() };
    let options = Options {
        device,
        packages,
        replicas,
        tf32,
        precision,
        interrupt,
        raise: Some(tenrace_tfopt::raise_runtime_forms),
        variables,
        allow_files,
        rules,
        apply_rules: Some(tenrace_tfopt::apply_rules),
        callbacks: callbacks::of(ops)?,
        ..options
    };
    // The function that `model(...)` stands for may be beyond tenrace where the signatures are not.
    let load = || match Session::load(&path, &Options { for_python: true, ..options.clone() }) {
        Err(error) if !matches!(error.kind, ErrorKind::Cancelled | ErrorKind::Io) => Session::load(&path, &options),
        loaded => loaded,
    };
    let session = signals.outcome(py, activity.detach(py, load))?;
    Model::new(py, path, source.unbind(), session, activity)
}

/// A loaded model. Any number of threads may call it at once. It pickles as its path and options, with the
/// variables and tables that its calls have changed.
#[pyclass(frozen, module = "tenrace")]
struct Model {
    path: PathBuf,
    /// The `tenrace._source.Source` that stands for this session in a pickle.
    source: Py<PyAny>,
    session: Arc<Session>,
    /// Shared with the other sessions of the module.
    activity: Arc<Activity>,
    /// The model's functions, by name.
    #[pyo3(get)]
    signatures: Py<PyMappingProxy>,
    /// The `tenrace._calling.Caller` that does what `model(...)` does.
    caller: Py<PyAny>,
}

impl Model {
    /// `form` is a function of `tenrace._summary`.
    fn summary<'py>(&self, py: Python<'py>, form: &str) -> PyResult<Bound<'py, PyAny>> {
        py.import("tenrace._summary")?.call_method1(form, (self.path.to_string_lossy(), &self.signatures, &self.caller))
    }

    fn new(py: Python, path: PathBuf, source: Py<PyAny>, session: Session, activity: Arc<Activity>) -> PyResult<Model> {
        let (session, signatures) = (Arc::new(session), PyDict::new(py));
        let mut called = Vec::new();
        for (index, signature) in session.module().signatures().iter().enumerate() {
            let keys = signature.outputs.iter().map(|spec| PyString::intern(py, &spec.name).unbind()).collect();
            let function = Signature {
                source: source.clone_ref(py),
                session: session.clone(),
                activity: activity.clone(),
                index,
                keys,
            };
            let function = Py::new(py, function)?;
            if signature.calling.is_none() || !signature.name.starts_with(tenrace_formats::CALL) {
                signatures.set_item(&signature.name, &function)?;
            }
            called.extend(signature.calling.as_ref().map(|calling| (function, calling.clone())));
        }
        let caller = py.import("tenrace._calling")?.call_method1("Caller", (&signatures, called))?.unbind();
        Ok(Model { path, source, session, activity, signatures: read_only(signatures).unbind(), caller })
    }
}

#[pymethods]
impl Model {
    /// Takes and returns what the model does in Keras or after `tf.saved_model.load`, as numpy arrays.
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(&self, args: &Bound<PyTuple>, kwargs: Option<&Bound<PyDict>>) -> PyResult<Py<PyAny>> {
        self.caller.call(args.py(), args, kwargs)
    }

    /// As `model(x)`, on `batch_size` rows at a time. `verbose` is Keras's, and changes nothing.
    #[pyo3(signature = (x, batch_size = None, verbose = None))]
    fn predict(&self, x: &Bound<PyAny>, batch_size: Option<i64>, verbose: Option<Py<PyAny>>) -> PyResult<Py<PyAny>> {
        drop(verbose);
        self.caller.call_method1(x.py(), "predict", (x, batch_size))
    }

    /// The same model with variables and tables of its own, as they were when loaded. Weights and code are shared.
    fn new_session(&self, py: Python) -> PyResult<Model> {
        let session = self.activity.detach(py, || Session::new(self.session.module().clone())).map_err(raise)?;
        Model::new(py, self.path.clone(), self.source.call_method0(py, "another")?, session, self.activity.clone())
    }

    /// Puts variables, tables and random generators back as they were when loaded.
    fn reset(&self, py: Python) -> PyResult<()> {
        self.activity.detach(py, || self.session.reset()).map_err(raise)
    }

    /// The value that each of the signatures' variables has now, by name.
    #[getter]
    fn variables<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let values = self.activity.detach(py, || self.session.variables()).map_err(raise)?;
        let lazy = values.into_iter().map(|(name, tensor)| (name, Value(tensor)));
        py.import("tenrace._variables")?.call_method1("Variables", (BTreeMap::from_iter(lazy),))
    }

    /// Saves the variables and mutable tables as a checkpoint, which TensorFlow and `load(variables=...)` read.
    fn save_variables(&self, py: Python, prefix: PathBuf) -> PyResult<()> {
        self.activity.detach(py, || self.session.save_variables(&prefix)).map_err(raise)
    }

    /// Makes the changes that a pickle holds.
    fn _apply(&self, py: Python, changes: BTreeMap<String, (String, Bound<PyAny>)>) -> PyResult<()> {
        let tensor = |(name, (dtype, array)): (_, (String, _))| {
            Ok((name, convert::to_tensor(&array, DType::from_name(&dtype))?))
        };
        let changes = changes.into_iter().map(tensor).collect::<tenrace_tensor::Result<_>>().map_err(raise)?;
        self.activity.detach(py, || self.session.apply_changes(changes)).map_err(raise)
    }

    fn __reduce__(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.source.call_method1(py, "reduce_model", (changes(py, &self.session, &self.activity)?,))
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.summary(py, "text")
    }

    fn _repr_html_<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.summary(py, "html")
    }
}

/// The value of a variable, which is copied only when its array is asked for.
#[pyclass(frozen, module = "tenrace")]
struct Value(Tensor);

#[pymethods]
impl Value {
    fn __call__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        convert::to_array(py, self.0.clone())
    }
}

/// One of the functions of a model. Call it with a keyword argument for each input; it returns a dict of arrays.
#[pyclass(frozen, module = "tenrace")]
struct Signature {
    /// The same as its model's.
    source: Py<PyAny>,
    session: Arc<Session>,
    activity: Arc<Activity>,
    index: usize,
    /// The names of the outputs, made once.
    keys: Vec<Py<PyString>>,
}

impl Signature {
    fn inner(&self) -> &tenrace_runtime::Signature {
        &self.session.module().signatures()[self.index]
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        mut named: Vec<(PyBackedStr, Bound<'py, PyAny>)>,
        interrupt: Interrupt,
    ) -> PyResult<Bound<'py, PyDict>> {
        // A ragged or a sparse value stands for several inputs.
        let specs = &self.inner().inputs;
        if named.len() < specs.len() {
            let spread = py.import("tenrace._arrays")?.call_method1("spread", (self.inputs(py)?, named))?;
            named = spread.extract()?;
        }
        let inputs = self.inner().arrange(named, |value, dtype| convert::to_tensor(&value, dtype)).map_err(raise)?;
        let signals = Signals::new();
        let interrupt = Interrupt { watcher: Some(signals.clone()), ..interrupt };
        let outputs =
            signals.outcome(py, self.activity.detach(py, || self.session.call(self.index, inputs, &interrupt)))?;
        let dict = PyDict::new(py);
        for (key, tensor) in self.keys.iter().zip(outputs) {
            dict.set_item(key, convert::to_array(py, tensor)?)?;
        }
        Ok(dict)
    }
}

fn by_name<'py>(py: Python<'py>, specs: &[Spec]) -> PyResult<Bound<'py, PyMappingProxy>> {
    let dict = PyDict::new(py);
    specs.iter().try_for_each(|spec| dict.set_item(&spec.name, TensorSpec(spec.clone())))?;
    Ok(read_only(dict))
}

#[pymethods]
impl Signature {
    #[pyo3(signature = (*positional, **inputs))]
    fn __call__<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        inputs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        if !positional.is_empty() {
            return Err(raise(self.inner().misfit("inputs are given by name, as keyword arguments")));
        }
        let named = inputs.into_iter().flatten().map(|(name, value)| Ok((name.extract()?, value)));
        self.run(positional.py(), named.collect::<PyResult<_>>()?, Interrupt::default())
    }

    /// Runs the signature on a mapping of inputs, or on a table with a column for each. Raises Cancelled after `timeout` seconds, or once `cancellation`
    /// is cancelled.
    #[pyo3(signature = (inputs, *, timeout = None, cancellation = None))]
    fn call<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        timeout: Option<f64>,
        cancellation: Option<&Cancellation>,
    ) -> PyResult<Bound<'py, PyDict>> {
        if timeout.is_some_and(|seconds| seconds.is_nan() || seconds < 0.0) {
            return Err(PyValueError::new_err("timeout must be a number of seconds that is not negative"));
        }
        let timed = Interrupt::after(timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
        let interrupt = Interrupt { cancelled: cancellation.map(|cancellation| cancellation.0.clone()), ..timed };
        let py = inputs.py();
        let named = match inputs.cast::<PyMapping>() {
            Ok(mapping) => mapping.clone(),
            Err(_) => {
                py.import("tenrace._arrays")?.call_method1("from_table", (self.inputs(py)?, inputs))?.cast_into()?
            }
        };
        self.run(py, named.items()?.extract()?, interrupt)
    }

    #[getter]
    fn name(&self) -> &str {
        &self.inner().name
    }

    /// What a call must be given, by name.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMappingProxy>> {
        by_name(py, &self.inner().inputs)
    }

    /// What a call returns, by name.
    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMappingProxy>> {
        by_name(py, &self.inner().outputs)
    }

    fn __reduce__(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.source.call_method1(py, "reduce_signature", (self.name(), changes(py, &self.session, &self.activity)?))
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __repr__(&self) -> String {
        let list = |specs: &[Spec]| specs.iter().map(Spec::to_string).collect::<Vec<_>>().join(", ");
        format!(
            "<tenrace.Signature {}({}) -> ({})>",
            self.name(),
            list(&self.inner().inputs),
            list(&self.inner().outputs)
        )
    }
}

/// Ends calls from another thread.
#[pyclass(frozen, module = "tenrace")]
#[derive(Default)]
struct Cancellation(Arc<AtomicBool>);

#[pymethods]
impl Cancellation {
    #[new]
    fn new() -> Cancellation {
        Cancellation::default()
    }

    /// Ends every call that has this cancellation, now or later.
    fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// What is known of an input or an output before a call.
#[pyclass(frozen, module = "tenrace")]
struct TensorSpec(Spec);

#[pymethods]
impl TensorSpec {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// TensorFlow's name for the type of the elements, or None if tenrace does not know it.
    #[getter]
    fn dtype(&self) -> Option<&'static str> {
        self.0.dtype.map(|dtype| dtype.name())
    }

    /// The size of each axis, which is None where it can vary; or None if even the rank can.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0.shape.as_ref().map(|sizes| PyTuple::new(py, sizes)).transpose()
    }

    fn __repr__(&self) -> String {
        format!("<tenrace.TensorSpec {}>", self.0)
    }
}

/// Runs the `tenrace` command, and gives its exit status.
#[pyfunction]
fn _command(py: Python, words: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| tenrace::cli::main(words))
}

/// Runs a command in this process, and gives the lines that it would print.
#[pyfunction]
fn _call_command(py: Python, words: Vec<std::ffi::OsString>) -> PyResult<Vec<String>> {
    py.detach(|| tenrace::cli::call(words)).map_err(raise)
}

#[pymodule]
fn _tenrace(module: &Bound<PyModule>) -> PyResult<()> {
    fork::register(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add("Cancelled", module.py().get_type::<Cancelled>())?;
    module.add_class::<Cancellation>()?;
    module.add_class::<Model>()?;
    module.add_class::<Signature>()?;
    module.add_class::<TensorSpec>()?;
    module.add_function(wrap_pyfunction!(_command, module)?)?;
    module.add_function(wrap_pyfunction!(_call_command, module)?)?;
    module.add_function(wrap_pyfunction!(load, module)?)
}
