//! StableHLO: as bytecode in a file, as text, inside JAX's `XlaCallModule`, and among the operators of a `.tflite` file.
//!
//! Every reader gives ops named `stablehlo.*`, which have no rows. [`to_hlo`] then makes them fit to run:
//!
//! 1. `call_module` reads the module inside each `XlaCallModule`, and calls it;
//! 2. `attributes` gives the attributes one form, whichever reader they come from;
//! 3. `legalize` and `custom_calls` replace each op with an `hlo` op, or with `tf` ops of the same meaning;
//! 4. `labels` names the inputs and outputs of what `tenrace convert` has written.
//!
//! An op that none of these knows stays as it is, and is listed among what a signature lacks.

mod attributes;
mod bytecode;
mod call_module;
mod custom_calls;
mod labels;
mod legalize;

use std::path::{Path, PathBuf};

use tenrace_ir::{Graph, Kind, Op};
use tenrace_tensor::Result;

pub use self::bytecode::read;
use crate::importer::{Candidate, ImportOptions, Importer};
use crate::snapshot;

/// The dialects whose ops [`to_hlo`] replaces.
const DIALECTS: [&str; 3] = ["stablehlo.", "chlo.", "sdy."];

pub(crate) struct BytecodeImporter;

impl Importer for BytecodeImporter {
    fn recognize(&self, candidate: &Candidate) -> Result<Option<PathBuf>> {
        Ok(candidate.head.starts_with(bytecode::MAGIC).then(|| candidate.path.to_owned()))
    }

    fn import(&self, file: &Path, _: &ImportOptions) -> Result<Graph> {
        read(&snapshot::bytes(file)?).map_err(|error| error.within(file.display()))
    }
}

fn is_stablehlo(graph: &Graph, op: Op) -> bool {
    graph.kind(op) == Kind::Unknown && DIALECTS.iter().any(|dialect| graph.name(op).starts_with(dialect))
}

/// Replaces the StableHLO of a module. One that has none stays as it is.
pub fn to_hlo(graph: &mut Graph) -> Result<()> {
    call_module::expand_all(graph)?;
    let ops = Vec::from_iter(graph.walk(graph.top()).into_iter().filter(|&op| is_stablehlo(graph, op)));
    if ops.is_empty() {
        return labels::adopt(graph);
    }
    legalize::replace_token_types(graph);
    hide_helpers(graph, &ops);
    for op in ops {
        let place = graph.describe(op);
        legalize::replace(graph, op).map_err(|error| error.within(place))?;
    }
    labels::adopt(graph)?;
    graph.verify()
}

/// JAX leaves some functions public that only serve one of `ops`, such as the comparator of a top-k. They are no
/// signatures.
fn hide_helpers(graph: &mut Graph, ops: &[Op]) {
    let symbols = graph.symbols();
    let names = ops.iter().flat_map(|&op| graph.references(op));
    for helper in Vec::from_iter(names.filter_map(|name| symbols.get(name))) {
        graph.attrs_mut(*helper).set("sym_visibility", "private");
    }
}
