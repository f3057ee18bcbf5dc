//! Runs passes, with dumps and checks between them.

use std::path::PathBuf;

use tenrace_ir::text::{PrintOptions, print_with};
use tenrace_ir::{Graph, Kind};
use tenrace_tensor::{Error, Result};

/// What holds for a whole pipeline.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Allows the rules that can change NaN, infinity, the sign of zero or the grouping of arithmetic.
    pub fast_math: bool,
    /// Leaves a large weight as it is, with its scale after the layer and its cast before it, where the compiler applies
    /// them at no cost. So the only copy in memory is the one that kernels read.
    pub keep_large_weights: bool,
    /// A folder that gets the module as it comes in and after each pass.
    pub dump: Option<PathBuf>,
}

/// A step of a pipeline.
#[derive(Clone, Copy)]
pub struct Pass {
    /// For dumps and messages. It is the name of the pass in `tenrace opt` that does the same.
    pub name: &'static str,
    pub run: fn(&mut Graph, &Options) -> Result<()>,
}

/// Runs passes in order.
pub fn run(graph: &mut Graph, pipeline: &[Pass], options: &Options) -> Result<()> {
    dump(graph, options, 0, "input")?;
    for (index, pass) in pipeline.iter().enumerate() {
        (pass.run)(graph, options)?;
        update_function_types(graph);
        dump(graph, options, index + 1, pass.name)?;
        if cfg!(debug_assertions) {
            graph.verify().map_err(|error| error.within(format_args!("after the pass {}", pass.name)))?;
        }
    }
    Ok(())
}

/// Passes refine the types of values freely, and functions follow.
pub fn update_function_types(graph: &mut Graph) {
    for function in graph.functions() {
        if graph.last(graph.body(function)).is_some_and(|last| graph.kind(last) == Kind::FuncReturn) {
            graph.update_function_type(function);
        }
    }
}

/// Constants with more elements are left out of dumps.
const DUMPED_ELEMENTS: usize = 64;

fn dump(graph: &Graph, options: &Options, number: usize, name: &str) -> Result<()> {
    let Some(folder) = &options.dump else { return Ok(()) };
    let path = folder.join(format!("{number:02}-{name}.mlir"));
    let text = print_with(
        graph,
        &PrintOptions { elide_above: Some(DUMPED_ELEMENTS), locations: true, ..PrintOptions::default() },
    );
    let partial = path.with_extension("partial");
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(&partial, text))
        .and_then(|()| std::fs::rename(&partial, &path))
        .map_err(|error| Error::from(error).within(path.display()))
}
