//! Loading a model, its sessions, and finding its signatures.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::error::{Error, free, guard};
use crate::options::Options;
use crate::pointers::{self, cleared, required, text};
use crate::signature::Signature;

/// A loaded model, with a state that its signatures share: variables, tables and random generators.
pub struct Model {
    pub(crate) inner: tenrace::Model,
    signatures: Vec<Signature>,
}

impl Model {
    fn new(inner: tenrace::Model) -> Box<Model> {
        let signatures = inner.signatures().map(Signature::new).collect();
        Box::new(Model { inner, signatures })
    }
}

/// Loads a SavedModel folder, a Keras file or any other model. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_model_load(
    path: *const c_char,
    options: Option<&Options>,
    model: Option<&mut MaybeUninit<Option<Box<Model>>>>,
) -> Option<Box<Error>> {
    guard(|| {
        let model = cleared(model, "model")?;
        // SAFETY: the caller gives a C string.
        let path = unsafe { pointers::path(path, "path") }?;
        *model = Some(Model::new(tenrace::Model::load_with(path, &options.map(Options::to_rust).unwrap_or_default())?));
        Ok(())
    })
}

/// Makes the same model with a state of its own, as it was when loaded. Weights and compiled code are shared.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_model_new_session(
    model: Option<&Model>,
    session: Option<&mut MaybeUninit<Option<Box<Model>>>>,
) -> Option<Box<Error>> {
    guard(|| {
        let session = cleared(session, "session")?;
        *session = Some(Model::new(required(model, "model")?.inner.new_session()?));
        Ok(())
    })
}

/// Puts the state back as it was when loaded. Calls that are under way finish on the old state.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_model_reset(model: Option<&Model>) -> Option<Box<Error>> {
    guard(|| Ok(required(model, "model")?.inner.reset()?))
}

/// The number of signatures.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_model_signature_count(model: Option<&Model>) -> usize {
    model.map_or(0, |model| model.signatures.len())
}

/// The signature at `index`, in order of name; NULL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_model_signature(model: Option<&Model>, index: usize) -> Option<&Signature> {
    model?.signatures.get(index)
}

/// Finds the signature called `name`. If that is NULL, finds the only one, or else "serving_default".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_model_find_signature<'a>(
    model: Option<&'a Model>,
    name: *const c_char,
    signature: Option<&mut MaybeUninit<Option<&'a Signature>>>,
) -> Option<Box<Error>> {
    guard(|| {
        let signature = cleared(signature, "signature")?;
        let model = required(model, "model")?;
        let found = if name.is_null() {
            model.inner.default_signature()?
        } else {
            // SAFETY: the caller gives a C string.
            model.inner.signature(unsafe { text(name, "name") }?)?
        };
        *signature = model.signatures.iter().find(|signature| signature.inner.name() == found.name());
        Ok(())
    })
}

/// Frees a model with its signatures and their specs. Other sessions of it, and outputs of its calls, stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_model_free(model: Option<Box<Model>>) {
    free(model);
}
