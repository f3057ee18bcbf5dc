//! The value of `--precision`, and the file that `tenrace tune` writes for it.
//!
//! ```json
//! {
//!   "format": "tenrace precision",
//!   "version": 1,
//!   "weights": "8c1f03b2a97d5e44",
//!   "layers": { "encoder/dense/MatMul": "int8" }
//! }
//! ```
//!
//! A layer that is not named stays as the model has it. Any other key is a note for people.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::{Map, Value, json};
use tenrace_ir::{Attr, Graph};
pub use tenrace_lower::{Precision, Precisions, ROUNDING_SUFFIX};
use tenrace_tensor::{Error, Result, bail, ensure};

use crate::Options;

const FORMAT: &str = "tenrace precision";
const VERSION: u64 = 1;
/// No model has layers enough for a longer file.
const MOST_BYTES: u64 = 16 << 20;
/// Only constants of at least so many elements count as weights. What importing adds to a graph is smaller.
const FEWEST_WEIGHTS: usize = 1024;

/// Tells the weights of the imported `graph` from those of any other model, whatever their order and their names.
///
/// Users keep this number, so it must never change: it is the sum of FarmHash's Fingerprint64 over each large constant.
pub fn fingerprint(graph: &Graph) -> u64 {
    let mut sum = 0u64;
    for op in graph.walk(graph.top()) {
        let weights = graph.attrs(op).get("value").and_then(Attr::as_tensor);
        if let Some(buffer) = weights.filter(|tensor| tensor.len() >= FEWEST_WEIGHTS).and_then(|tensor| tensor.buffer())
        {
            sum = sum.wrapping_add(tenrace_host::fingerprint64(buffer.bytes()));
            buffer.release();
        }
    }
    sum
}

/// The text of a file that gives each of `layers` its precision, for the model with that `fingerprint`.
pub fn file_text(fingerprint: u64, layers: &BTreeMap<String, Precision>, notes: &[(&str, f64)]) -> String {
    let three_digits = |x: f64| format!("{x:.2e}").parse().unwrap_or(x);
    let notes = Map::from_iter(notes.iter().map(|&(key, figure)| (key.to_owned(), three_digits(figure).into())));
    let layers = Map::from_iter(layers.iter().map(|(layer, precision)| (layer.clone(), precision.name().into())));
    let weights = format!("{fingerprint:016x}");
    // An object of `serde_json` sorts its keys, and the long list is to come last.
    let entries = [
        ("format", json!(FORMAT)),
        ("version", json!(VERSION)),
        ("weights", json!(weights)),
        ("measured", json!(notes)),
        ("layers", json!(layers)),
    ];
    let entries = entries.map(|(key, value)| format!("\n\"{key}\": {value:#}").replace('\n', "\n  "));
    format!("{{{}\n}}\n", entries.join(","))
}

fn parse(text: &str, graph: &Graph, model: &Path) -> Result<Precisions> {
    let file: Value = serde_json::from_str(text).map_err(|error| Error::invalid(format!("it is not JSON: {error}")))?;
    ensure!(file["format"] == FORMAT, "it is no file of precisions; `tenrace tune` writes those");
    ensure!(
        file["version"] == VERSION,
        "its version is {}, and this tenrace reads {VERSION}; upgrade",
        file["version"]
    );
    ensure!(
        file["weights"] == format!("{:016x}", fingerprint(graph)),
        "it was made for other weights than those of {}; run `tenrace tune` on this model",
        model.display()
    );
    let Some(layers) = file["layers"].as_object() else { bail!("it has no object \"layers\"") };
    let mut by_layer = BTreeMap::new();
    let nodes =
        HashSet::<_>::from_iter(graph.walk(graph.top()).into_iter().map(|op| graph.location(op).unwrap_or_default()));
    for (layer, name) in layers {
        ensure!(nodes.contains(layer.as_str()), "{} has no layer '{layer}'; run `tenrace tune` on it", model.display());
        let Some(precision) = name.as_str().and_then(Precision::from_name) else {
            bail!("layer '{layer}' has the precision {name}; choose from {}", names())
        };
        by_layer.insert(layer.clone(), precision);
    }
    Ok(Precisions { by_layer, others: Precision::Float32 })
}

fn names() -> String {
    Precision::ALL.map(Precision::name).join(", ")
}

fn read(file: &Path, graph: &Graph, model: &Path) -> Result<Precisions> {
    let length = std::fs::metadata(file)?.len();
    ensure!(length <= MOST_BYTES, "it has {length} bytes, and a file of precisions at most {MOST_BYTES}");
    parse(&encoding_rs::UTF_8.decode(&std::fs::read(file)?).0, graph, model)
}

impl Options {
    /// The same with `precision` turned into `precisions`, for the `graph` that was imported from `model`.
    pub(crate) fn with_settled_precision(&self, graph: &Graph, model: &Path) -> Result<Options> {
        let Some(given) = &self.precision else { return Ok(self.clone()) };
        let precisions = match given.to_str().and_then(Precision::from_name) {
            Some(precision) => Precisions::everywhere(precision),
            None if given.is_file() => read(given, graph, model).map_err(|error| error.within(given.display()))?,
            None => bail!("the precision '{}' is no file, and none of {}", given.display(), names()),
        };
        Ok(Options { precision: None, precisions, ..self.clone() })
    }
}
