//! What a signature takes and gives, and the messages for a call that does not fit it.

use std::fmt;

use tenrace_ir::{Attr, Attrs, Graph, Op, Type, UNKNOWN, keys};
use tenrace_tensor::{DType, Error, Result, Tensor};

use crate::Missing;

/// The name and type of an input or an output.
#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    /// `None` for the result of an op that tenrace does not know.
    pub dtype: Option<DType>,
    /// `None` where any rank will do, and within it `None` for an axis of any size.
    pub shape: Option<Vec<Option<usize>>>,
    /// The value of an input that a call leaves out.
    pub default: Option<Tensor>,
}

impl Spec {
    fn new(name: String, ty: &Type) -> Spec {
        let shape = ty.dims().map(|dims| dims.iter().map(|&size| (size != UNKNOWN).then_some(size)).collect());
        Spec { name, dtype: ty.dtype(), shape, default: None }
    }

    fn admits_type(&self, tensor: &Tensor) -> bool {
        self.dtype.is_none_or(|dtype| dtype == tensor.dtype())
    }

    pub(crate) fn admits_shape(&self, shape: &[usize]) -> bool {
        let Some(dims) = &self.shape else { return true };
        dims.len() == shape.len() && dims.iter().zip(shape).all(|(dim, &size)| dim.is_none_or(|dim| dim == size))
    }
}

impl fmt::Display for Spec {
    /// As in `x: float32[?, 4]`.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.dtype.map_or("unknown", DType::name))?;
        let Some(dims) = &self.shape else { return f.write_str("[...]") };
        let sizes: Vec<String> = dims.iter().map(|dim| dim.map_or("?".into(), |size| size.to_string())).collect();
        write!(f, "[{}]", sizes.join(", "))
    }
}

/// A named way to call a model.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: String,
    pub inputs: Vec<Spec>,
    pub outputs: Vec<Spec>,
    /// The ops that keep it from running.
    pub missing: Missing,
    /// If `model(...)` in Python stands for it: JSON that says how its tensors are nested there.
    pub calling: Option<String>,
    pub function: Op,
}

/// The symbol that the function's argument at `index` is bound to, if it is not an input.
pub(crate) fn bound_input(graph: &Graph, function: Op, index: usize) -> Option<&str> {
    graph.argument_attrs(function, index)?.get("tf_saved_model.bound_input")?.as_symbol()
}

/// The signatures of a module, by name: its exported functions or, if it has none, its public ones.
pub(crate) fn signatures(graph: &Graph, initializers: &[Op]) -> Vec<Signature> {
    let functions = graph.functions().into_iter().filter(|function| !initializers.contains(function));
    let functions: Vec<Op> = functions.filter(|&function| graph.last(graph.body(function)).is_some()).collect();
    let exported = |&function: &Op| {
        let names =
            graph.attrs(function).get("tf_saved_model.exported_names").and_then(|names| names.as_list(Attr::as_str));
        names.into_iter().flatten().map(move |name| Signature::new(graph, function, name))
    };
    let public = |&function: &Op| {
        let is_public = graph.get(function, keys::SYM_VISIBILITY).as_deref() == Some("public");
        Some(Signature::new(graph, function, graph.symbol_name(function).filter(|_| is_public)?))
    };
    let mut signatures: Vec<Signature> = functions.iter().flat_map(exported).collect();
    if signatures.is_empty() {
        signatures.extend(functions.iter().filter_map(public));
    }
    signatures.sort_by(|a, b| a.name.cmp(&b.name));
    signatures
}

/// The name of an argument or a result: its index path, or else its entry in the list `side` of `tf.entry_function`.
fn key(graph: &Graph, function: Op, attrs: Option<&Attrs>, side: &str, index: usize) -> Option<String> {
    let part = |attr: &Attr| attr.as_str().map(String::from).or_else(|| Some(attr.as_int()?.to_string()));
    let path = attrs.and_then(|attrs| attrs.get("tf_saved_model.index_path")?.as_list(part)).map(|path| path.join("."));
    let listed = || {
        let names = graph.attrs(function).get("tf.entry_function")?.as_dict()?.get(side)?.as_str()?;
        Some(names.split(',').nth(index)?.trim().to_owned())
    };
    path.or_else(listed).filter(|name| !name.is_empty())
}

impl Signature {
    /// The signatures of a module that has not been loaded, so that nothing is known to be missing.
    pub fn all(graph: &Graph) -> Vec<Signature> {
        signatures(graph, &crate::link::initializers(graph))
    }

    fn new(graph: &Graph, function: Op, name: &str) -> Signature {
        let body = graph.body(function);
        let arguments = graph.arguments(body).iter().enumerate();
        let inputs =
            arguments.filter(|&(index, _)| bound_input(graph, function, index).is_none()).map(|(index, &value)| {
                let attrs = graph.argument_attrs(function, index);
                let name = key(graph, function, attrs, "inputs", index).unwrap_or_else(|| format!("input_{index}"));
                let default = attrs.and_then(|attrs| attrs.get("tenrace.default")?.as_tensor()).cloned();
                Spec { default, ..Spec::new(name, graph.ty(value)) }
            });
        let outputs = graph.yielded(body).iter().enumerate().map(|(index, &value)| {
            let name = key(graph, function, graph.result_attrs(function, index), "outputs", index);
            Spec::new(name.unwrap_or_else(|| format!("output_{index}")), graph.ty(value))
        });
        let inputs = inputs.collect();
        let outputs = outputs.collect();
        let calling = graph.attrs(function).get(tenrace_formats::CALLING).and_then(Attr::as_str).map(String::from);
        Signature { name: name.to_owned(), inputs, outputs, missing: Missing::default(), calling, function }
    }

    /// An error for `problem` that goes on to show what this signature expects.
    pub fn misfit(&self, problem: impl fmt::Display) -> Error {
        let expected: String = self.inputs.iter().map(|spec| format!("\n  {spec}")).collect();
        let expected = if expected.is_empty() { " no inputs" } else { &expected };
        Error::invalid(format!("{problem}; signature '{}' expects{expected}", self.name))
    }

    /// Puts named inputs in this signature's order. `convert` makes a tensor of each, given the type expected.
    pub fn arrange<N: AsRef<str>, T>(
        &self,
        named: impl IntoIterator<Item = (N, T)>,
        mut convert: impl FnMut(T, Option<DType>) -> Result<Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut inputs: Vec<Option<Tensor>> = vec![None; self.inputs.len()];
        for (name, value) in named {
            let name = name.as_ref();
            let Some(index) = self.inputs.iter().position(|spec| spec.name == name) else {
                return Err(self.misfit(format_args!("there is no input named '{name}'")));
            };
            let tensor = convert(value, self.inputs[index].dtype);
            let tensor = tensor.map_err(|error| self.misfit(format_args!("input '{name}': {error}")))?;
            if inputs[index].replace(tensor).is_some() {
                return Err(self.misfit(format_args!("input '{name}' is given twice")));
            }
        }
        for (input, spec) in inputs.iter_mut().zip(&self.inputs).filter(|(input, _)| input.is_none()) {
            input.clone_from(&spec.default);
        }
        if inputs.iter().any(Option::is_none) {
            let absent = self.inputs.iter().zip(&inputs).filter(|(_, input)| input.is_none());
            let names: Vec<String> = absent.map(|(spec, _)| format!("'{}'", spec.name)).collect();
            return Err(self.misfit(format_args!("no value is given for {}", names.join(", "))));
        }
        // Unlike `flatten`, this reuses the vector.
        Ok(inputs.into_iter().map_while(|input| input).collect())
    }

    /// Checks that this signature has all its ops.
    pub fn check_runnable(&self) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let remedy = "an op can be defined by a rule or a callback: see docs/own-ops.md";
        Err(Error::unsupported(format!(
            "signature '{}' needs ops that tenrace cannot run:{}\n{remedy}",
            self.name, self.missing
        )))
    }

    pub fn check_inputs(&self, inputs: &[Tensor]) -> Result<()> {
        self.check_each(inputs, |spec, input| spec.admits_type(input) && spec.admits_shape(input.shape()))
    }

    /// Checks the count and the element types of `inputs`, and not their shapes.
    pub fn check_types(&self, inputs: &[Tensor]) -> Result<()> {
        self.check_each(inputs, Spec::admits_type)
    }

    fn check_each(&self, inputs: &[Tensor], admits: impl Fn(&Spec, &Tensor) -> bool) -> Result<()> {
        if inputs.len() != self.inputs.len() {
            return Err(self.misfit(format_args!("{} inputs are given", inputs.len())));
        }
        match self.inputs.iter().zip(inputs).find(|(spec, input)| !admits(spec, input)) {
            Some((spec, input)) => {
                Err(self.misfit(format_args!("input '{}' is {}{:?}", spec.name, input.dtype(), input.shape())))
            }
            None => Ok(()),
        }
    }
}
