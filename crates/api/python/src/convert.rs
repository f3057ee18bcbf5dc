//! Python values as tensors, and tensors as numpy arrays.

use numpy::{PyArray1, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, dtype};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyString};
use tenrace_data::arrays::Array;
use tenrace_tensor::{Complex32, Complex64, DType, Error, Result, Tensor, f16};

use crate::{memory, raise};

macro_rules! shared_types {
    ($($variant:ident $rust:ty, $kind:literal;)*) => {
        /// The element type that numpy's `descr` stands for, in either byte order.
        fn dtype_of(descr: &Bound<PyArrayDescr>) -> Option<DType> {
            let (kind, size) = (descr.kind(), descr.itemsize());
            let shared = [$(($kind, DType::$variant)),*];
            shared.into_iter().find(|(of, dtype)| (*of, dtype.size()) == (kind, size)).map(|(_, dtype)| dtype)
        }

        fn descr_of(py: Python<'_>, of: DType) -> Option<Bound<'_, PyArrayDescr>> {
            match of {
                $(DType::$variant => Some(dtype::<$rust>(py)),)*
                _ => None,
            }
        }
    };
}

shared_types! {
    F32 f32, b'f'; F64 f64, b'f'; F16 f16, b'f';
    I8 i8, b'i'; I16 i16, b'i'; I32 i32, b'i'; I64 i64, b'i';
    U8 u8, b'u'; U16 u16, b'u'; U32 u32, b'u'; U64 u64, b'u';
    C64 Complex32, b'c'; C128 Complex64, b'c';
    Bool bool, b'b';
}

/// Makes a tensor of anything that numpy takes for an array. A C-ordered array of the expected type is borrowed;
/// anything else is converted, if its values survive.
pub fn to_tensor(value: &Bound<PyAny>, expected: Option<DType>) -> Result<Tensor> {
    let tensor = if expected == Some(DType::String) { strings(value) } else { numbers(value) };
    let tensor = tensor.map_err(|error| Error::invalid(error.value(value.py())))?;
    if expected.is_none_or(|dtype| dtype == tensor.dtype()) {
        Ok(tensor)
    } else {
        Array::from(tensor).into_tensor(expected)
    }
}

fn as_array<'py>(value: &Bound<'py, PyAny>, dtype: Option<&str>) -> PyResult<Bound<'py, PyUntypedArray>> {
    Ok(value.py().import("tenrace._arrays")?.call_method1("as_array", (value, dtype))?.cast_into()?)
}

fn numbers(value: &Bound<PyAny>) -> PyResult<Tensor> {
    let array = value.cast::<PyUntypedArray>().cloned().or_else(|_| as_array(value, None))?;
    let descr = array.dtype();
    let known = dtype_of(&descr);
    let borrowed = known.filter(|_| descr.is_native_byteorder() != Some(false)).zip(memory::borrow(&array));
    if let Some((dtype, buffer)) = borrowed {
        return Tensor::from_buffer(dtype, array.shape(), buffer).map_err(raise);
    }
    if matches!(descr.kind(), b'S' | b'U' | b'O' | b'T') {
        return Err(PyTypeError::new_err(format!("its elements are of type {descr}, not numbers")));
    }
    // A double holds the narrow floats that other packages add to numpy; for any other type the cast fails.
    let options = [("order", "C"), ("casting", "safe")].into_py_dict(value.py())?;
    numbers(&array.call_method("astype", (known.unwrap_or(DType::F64).name(),), Some(&options))?)
}

fn strings(value: &Bound<PyAny>) -> PyResult<Tensor> {
    // As objects, because numpy's own string types drop trailing zero bytes.
    let array = as_array(value, Some("object"))?;
    let bytes = |item: PyResult<Bound<PyAny>>| {
        let item = item?;
        match (item.cast::<PyBytes>(), item.cast::<PyString>()) {
            (Ok(bytes), _) => Ok(bytes.as_bytes().to_vec()),
            (_, Ok(text)) => Ok(text.to_str()?.as_bytes().to_vec()),
            _ => Err(PyTypeError::new_err(format!(
                "an element is of type {}, not str or bytes",
                item.get_type().name()?
            ))),
        }
    };
    let strings = array.getattr("flat")?.try_iter()?.map(bytes).collect::<PyResult<_>>()?;
    Tensor::from_strings(array.shape(), strings).map_err(raise)
}

/// Makes a writable array of a tensor. Strings become objects of `bytes`, and bfloat16, which numpy lacks, float32.
pub fn to_array(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    if let Some(descr) = descr_of(py, tensor.dtype()) {
        return memory::give(tensor, descr);
    }
    let flat = match tensor.dtype() {
        DType::BF16 => {
            PyArray1::from_iter(py, tensor.to_f64s().map_err(raise)?.into_iter().map(|x| x as f32)).into_any()
        }
        DType::String => {
            let strings = tensor.strings().map_err(raise)?.iter();
            PyArray1::from_iter(py, strings.map(|bytes| PyBytes::new(py, bytes).into_any().unbind())).into_any()
        }
        other => return Err(raise(Error::unsupported(format!("an output is a {other}, which numpy cannot hold")))),
    };
    flat.call_method1("reshape", (tensor.shape(),))
}
