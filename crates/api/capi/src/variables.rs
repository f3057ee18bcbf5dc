//! Looking at a model's variables, and saving them.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr;

use crate::error::{Error, free, guard};
use crate::model::Model;
use crate::pointers::{c_string, cleared, path, required};
use crate::tensor::Tensor;

/// The values that a model's variables had at one moment, in order of name.
pub struct Variables(Vec<(CString, Box<Tensor>)>);

/// Takes the values that the signatures' variables have now. Later calls do not change them.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_model_variables(
    model: Option<&Model>,
    variables: Option<&mut MaybeUninit<Option<Box<Variables>>>>,
) -> Option<Box<Error>> {
    guard(|| {
        let variables = cleared(variables, "variables")?;
        let values = required(model, "model")?.inner.variables()?.into_iter();
        *variables =
            Some(Box::new(Variables(values.map(|(name, value)| (c_string(name), Tensor::owning(value))).collect())));
        Ok(())
    })
}

/// Saves the variables and mutable tables as a checkpoint, which TensorFlow and the option "variables" read. Whenever this
/// stops, `prefix` has the old checkpoint or the new one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_model_save_variables(
    model: Option<&Model>,
    prefix: *const c_char,
) -> Option<Box<Error>> {
    // SAFETY: the caller gives a C string.
    guard(|| Ok(required(model, "model")?.inner.save_variables(unsafe { path(prefix, "prefix") }?)?))
}

/// The number of variables.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_variables_count(variables: Option<&Variables>) -> usize {
    variables.map_or(0, |variables| variables.0.len())
}

/// The name of the variable at `index`; NULL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_variables_name(variables: Option<&Variables>, index: usize) -> *const c_char {
    variables.and_then(|variables| variables.0.get(index)).map_or(ptr::null(), |(name, _)| name.as_ptr())
}

/// The value of the variable at `index`, which belongs to `variables`; NULL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_variables_value(variables: Option<&Variables>, index: usize) -> Option<&Tensor> {
    Some(&variables?.0.get(index)?.1)
}

/// Frees the names and the values.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_variables_free(variables: Option<Box<Variables>>) {
    free(variables);
}
