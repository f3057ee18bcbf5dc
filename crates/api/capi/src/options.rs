//! How to load a model. Options go by name, so that a new one needs no new function.

use std::ffi::c_char;

use crate::error::{Error, free, guard};
use crate::pointers::{required, text};

/// How to load a model.
#[derive(Default)]
pub struct Options {
    pub(crate) single: tenrace::Options,
    tags: Vec<String>,
    feeds: Vec<String>,
    fetches: Vec<String>,
}

impl Options {
    pub(crate) fn to_rust(&self) -> tenrace::Options {
        let options = self.single.clone().feeds(&self.feeds).fetches(&self.fetches);
        if self.tags.is_empty() { options } else { options.tags(&self.tags) }
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let misfit = |expected| Error::invalid(format_args!("option '{name}' takes {expected}, not '{value}'"));
        let flag = || value.parse().map_err(|_| misfit("true or false"));
        let count = || value.parse().ok().filter(|&count| count > 0).ok_or_else(|| misfit("a positive integer"));
        let single = self.single.clone();
        match name {
            "threads" => self.single = single.threads(count()?),
            "interpret" => self.single = single.interpret(flag()?),
            "no_fallback" => self.single = single.no_fallback(flag()?),
            "fast_math" => self.single = single.fast_math(flag()?),
            "precision" => self.single = single.precision(value),
            "variables" => self.single = single.variables(value),
            "allow_files" => self.single = single.allow_files(value),
            "rules" => self.single = single.rules(value),
            "tag" => self.tags.push(value.into()),
            "feed" => self.feeds.push(value.into()),
            "fetch" => self.fetches.push(value.into()),
            _ => {
                let known = "threads, interpret, no_fallback, fast_math, precision, variables, allow_files, rules, tag, feed and fetch";
                return Err(Error::invalid(format_args!("there is no option '{name}'; there are {known}")));
            }
        }
        Ok(())
    }
}

/// The default options.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_options_new() -> Box<Options> {
    Box::default()
}

/// Sets "threads" to a number, or "interpret", "no_fallback" or "fast_math" to "true" or "false", or "precision" to
/// "bfloat16", "int16", "int8", "int4" or the path of a file from `tenrace tune`, or "variables" to the prefix of a
/// checkpoint to start from, or "allow_files" to a folder in which the model's ops may read and write; or adds a file of
/// "rules", a "tag" of the MetaGraph to take from a SavedModel, or a "feed" or "fetch" of a GraphDef, such as
/// "x:0".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_options_set(
    options: Option<&mut Options>,
    name: *const c_char,
    value: *const c_char,
) -> Option<Box<Error>> {
    guard(|| {
        // SAFETY: the caller gives C strings.
        let (name, value) = unsafe { (text(name, "name")?, text(value, "value")?) };
        required(options, "options")?.set(name, value)
    })
}

/// Frees options. Models do not need those that they were loaded with.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_options_free(options: Option<Box<Options>>) {
    free(options);
}
