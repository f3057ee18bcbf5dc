//! The ops that a signature needs and tenrace lacks.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tenrace_ir::{Graph, Op};
use tenrace_tensor::Error;

const NODES_SHOWN: usize = 3;

/// Ops, each with the name of its node.
type Nodes = BTreeMap<Op, Option<Arc<str>>>;

/// Ops that cannot run. They print as one line for each op and reason, with the names of its nodes.
#[derive(Clone, Debug, Default)]
pub struct Missing(BTreeMap<(String, String), Nodes>);

impl Missing {
    pub(crate) fn add(&mut self, graph: &Graph, op: Op, error: &Error) {
        let place = format!("{}: ", graph.describe(op));
        let reason = error.message.strip_prefix(&place).unwrap_or(&error.message);
        self.0.entry((graph.name(op).to_owned(), reason.to_owned())).or_default().insert(op, graph.location(op));
    }

    pub(crate) fn extend(&mut self, other: &Missing) {
        for (key, nodes) in &other.0 {
            self.0.entry(key.clone()).or_default().extend(nodes.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name of each op, a reason, and the nodes that it holds for.
    pub fn causes(&self) -> impl Iterator<Item = (&str, &str, &Nodes)> {
        self.0.iter().map(|((op, reason), nodes)| (op.as_str(), reason.as_str(), nodes))
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|((op, reason), nodes)| {
            let names: Vec<_> = nodes.values().flatten().take(NODES_SHOWN).map(|name| format!("'{name}'")).collect();
            let place = match (nodes.len(), names.len()) {
                (1, 0) => String::new(),
                (1, _) => format!(" (node {})", names[0]),
                (count, 0) => format!(" ({count} nodes)"),
                (count, shown) if count == shown => format!(" (nodes {})", names.join(", ")),
                (count, shown) => format!(" (nodes {} and {} more)", names.join(", "), count - shown),
            };
            format!("{op}{place}: {reason}")
        })
    }
}

impl fmt::Display for Missing {
    /// Each line comes indented, after a line break.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.lines().try_for_each(|line| write!(f, "\n  {line}"))
    }
}
