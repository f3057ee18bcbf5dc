//! Python functions as the callbacks of ops. `tenrace._ops` adapts their arguments and results.

use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::prelude::*;
use tenrace_runtime::{Callback, Callbacks};
use tenrace_tensor::{DType, Error, Tensor};

use crate::{convert, raise};

pub fn of(functions: BTreeMap<String, Bound<PyAny>>) -> PyResult<Callbacks> {
    let callback = |(name, function): (String, Bound<PyAny>)| {
        let adapted = function.py().import("tenrace._ops")?.call_method1("adapted", (&name, function))?.unbind();
        let callback: Callback = Arc::new(move |inputs, attributes| {
            let results = Python::try_attach(|py| call(adapted.bind(py), inputs, attributes).map_err(Error::invalid));
            results.unwrap_or_else(|| Err(Error::invalid("Python is shutting down")))
        });
        Ok((name, callback))
    };
    functions.into_iter().map(callback).collect::<PyResult<_>>().map(Callbacks)
}

fn call(function: &Bound<PyAny>, inputs: &[Tensor], attributes: &BTreeMap<String, Tensor>) -> PyResult<Vec<Tensor>> {
    let array = |tensor: &Tensor| convert::to_array(function.py(), tensor.clone());
    let inputs = inputs.iter().map(array).collect::<PyResult<Vec<_>>>()?;
    let attributes =
        attributes.iter().map(|(name, value)| Ok((name, array(value)?))).collect::<PyResult<BTreeMap<_, _>>>()?;
    let results: Vec<(Bound<PyAny>, bool)> = function.call1((inputs, attributes))?.extract()?;
    let tensor = |(array, is_text): &(_, bool)| {
        convert::to_tensor(array, is_text.then_some(DType::String)).map(Tensor::into_owned)
    };
    results.iter().map(|result| tensor(result).map_err(raise)).collect()
}
