//! What `tenrace inspect` says of many models: which can run, and which ops block how many.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value as Json, json};
use tenrace_runtime::{Inspection, Signature, Spec, Survey};
use tenrace_tensor::{Result, Tensor};

/// What is left of an inspection once its weights are freed.
pub struct Examined {
    path: String,
    /// Why it cannot be read or prepared.
    error: Option<String>,
    /// `None` if it cannot be read.
    signatures: Option<Vec<Json>>,
    blocking: BTreeSet<String>,
    interpreted: BTreeSet<String>,
}

/// How many values the weights have, and how many bytes.
pub fn weights_of(survey: &Survey) -> (usize, usize) {
    let bytes_of = |x: &Tensor| x.strings().map_or(x.bytes().len(), |strings| strings.iter().map(Vec::len).sum());
    survey.weights.iter().fold((0, 0), |(values, bytes), x| (values + x.len(), bytes + bytes_of(x)))
}

fn describe((signature, survey): &(Signature, Survey)) -> Json {
    let specs = |specs: &[Spec]| {
        let spec = |it: &Spec| json!({"name": it.name, "dtype": it.dtype.map(|dtype| dtype.name()), "shape": it.shape});
        Json::from_iter(specs.iter().map(spec))
    };
    let unsupported = signature.missing.causes().map(|(op, reason, nodes)| {
        json!({"op": op, "reason": reason, "nodes": Vec::from_iter(nodes.values().map(Option::as_deref))})
    });
    let (values, bytes) = weights_of(survey);
    json!({
        "name": signature.name,
        "inputs": specs(&signature.inputs),
        "outputs": specs(&signature.outputs),
        "weights": {"tensors": survey.weights.len(), "values": values, "bytes": bytes},
        "ops": survey.ops,
        "interpreted": survey.interpreted,
        "host": survey.on_host,
        "unsupported": Json::from_iter(unsupported),
    })
}

impl Examined {
    pub fn new(path: &Path, inspection: &Result<Inspection>) -> Examined {
        let signatures = inspection.as_ref().ok().map(|it| &it.signatures[..]);
        let all = || signatures.into_iter().flatten();
        let error = inspection.as_ref().map_or_else(Some, |it| it.failure.as_ref());
        // A URL that is refused may have a password in it.
        let is_shown = tenrace_formats::remote::url_of(path).is_ok();
        Examined {
            path: if is_shown { path.display().to_string() } else { "a URL".to_owned() },
            error: error.map(ToString::to_string),
            signatures: signatures.map(|all| all.iter().map(describe).collect()),
            blocking: all()
                .flat_map(|(signature, _)| signature.missing.causes())
                .map(|(op, ..)| op.to_owned())
                .collect(),
            interpreted: all().flat_map(|(_, survey)| survey.interpreted.keys().cloned()).collect(),
        }
    }

    pub fn is_read(&self) -> bool {
        self.signatures.is_some()
    }

    /// Whether every one of its signatures can.
    pub fn can_run(&self) -> bool {
        self.error.is_none() && self.blocking.is_empty()
    }

    fn verdict(&self) -> String {
        let list = |ops: &BTreeSet<String>| Vec::from_iter(ops.iter().map(String::as_str)).join(", ");
        match &self.error {
            _ if !self.blocking.is_empty() => format!("cannot run: it needs {}", list(&self.blocking)),
            Some(error) => format!("cannot run: {}", error.lines().next().unwrap_or_default()),
            None if self.interpreted.is_empty() => "runs".to_owned(),
            None => format!("runs, but interprets {}", list(&self.interpreted)),
        }
    }
}

/// How many models each op blocks.
fn blocking_ops(models: &[Examined]) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    models.iter().flat_map(|model| &model.blocking).for_each(|op| *counts.entry(op.as_str()).or_default() += 1);
    counts
}

pub fn summary(models: &[Examined]) -> Vec<String> {
    let mut lines = Vec::from_iter(models.iter().map(|model| format!("{}: {}", model.path, model.verdict())));
    let mut ops = Vec::from_iter(blocking_ops(models));
    ops.sort_by_key(|&(_, count)| Reverse(count));
    if !ops.is_empty() {
        lines.extend([String::new(), "models  blocked by".to_owned()]);
        lines.extend(ops.into_iter().map(|(op, count)| format!("{count:6}  {op}")));
    }
    lines
}

pub fn json(models: &[Examined]) -> String {
    let model = |it: &Examined| json!({"path": it.path, "runs": it.can_run(), "error": it.error, "signatures": it.signatures.as_deref().unwrap_or_default()});
    format!("{:#}", json!({"models": Json::from_iter(models.iter().map(model)), "blocking_ops": blocking_ops(models)}))
}
