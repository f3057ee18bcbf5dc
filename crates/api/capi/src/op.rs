//! Ops that the caller's own functions run.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};

use crate::error::{Error, guard};
use crate::options::Options;
use crate::pointers::{required, string, text};
use crate::tensor::Tensor;

/// One run of an op: its operands and attributes, and its results so far. It lasts until the op's function returns.
pub struct OpCall {
    inputs: Vec<Tensor>,
    attributes: BTreeMap<String, Tensor>,
    outputs: Vec<tenrace::Tensor>,
}

/// Runs an op. It returns NULL, or a message that lasts until its thread next calls it, which fails the model's call.
pub type OpFunction = Option<unsafe extern "C" fn(call: *mut OpCall, context: *mut c_void) -> *const c_char>;

/// What the caller gives along with its function.
struct Context(*mut c_void);

// SAFETY: the caller promises that any thread may call the function with it.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

/// Has `function` run the op `name`, wherever tenrace cannot. Any number of threads may call it at once, with `context`,
/// for as long as a model that was loaded with these options lasts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_options_add_op(
    options: Option<&mut Options>,
    name: *const c_char,
    function: OpFunction,
    context: *mut c_void,
) -> Option<Box<Error>> {
    guard(|| {
        let (options, function, context) =
            (required(options, "options")?, required(function, "function")?, Context(context));
        // SAFETY: the caller gives a C string.
        let name = unsafe { text(name, "name") }?;
        options.single = options.single.clone().op(name, move |inputs, attributes| {
            let (handle, context) = (|tensor: &tenrace::Tensor| *Tensor::owning(tensor.clone()), &context);
            let attributes = attributes.iter().map(|(name, value)| (name.clone(), handle(value))).collect();
            let mut call = OpCall { inputs: inputs.iter().map(handle).collect(), attributes, outputs: Vec::new() };
            // SAFETY: the caller's function takes these arguments, and returns null or a C string.
            let failure = unsafe { string(function(&mut call, context.0), "the message") };
            failure.map_or(Ok(call.outputs), |message| Err(String::from_utf8_lossy(message).into()))
        });
        Ok(())
    })
}

/// The number of operands.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_op_input_count(call: Option<&OpCall>) -> usize {
    call.map_or(0, |call| call.inputs.len())
}

/// The operand at `index`, which belongs to `call`; NULL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_op_input(call: Option<&OpCall>, index: usize) -> Option<&Tensor> {
    call?.inputs.get(index)
}

/// The attribute `name`, which belongs to `call`; NULL if the op has none. A flag is a bool, an integer an int64, a number a
/// float32, and a string or the name of a type a string. A list or a shape is a vector of those.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_op_attribute(call: Option<&OpCall>, name: *const c_char) -> Option<&Tensor> {
    // SAFETY: the caller gives a C string.
    call?.attributes.get(unsafe { text(name, "name") }.ok()?)
}

/// Makes a copy of `tensor` the op's next result.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_op_add_output(call: Option<&mut OpCall>, tensor: Option<&Tensor>) -> Option<Box<Error>> {
    guard(|| {
        let output = required(tensor, "tensor")?.to_owned_rust()?;
        required(call, "call")?.outputs.push(output);
        Ok(())
    })
}
