//! The features that a signature parses out of serialised `tf.Example`s.

use std::collections::BTreeMap;

use tenrace_ir::{Attr, Graph, Kind, Op, Value};
use tenrace_tensor::DType;

use crate::Module;
use crate::survey::reachable;

impl Module {
    /// The name and the type of each feature that the signature at `index` asks for by a constant name.
    pub fn example_features(&self, index: usize) -> BTreeMap<String, DType> {
        let graph = self.graph();
        let ops = reachable(graph, self.signatures[index].function).into_iter();
        let features = ops.filter_map(|op| features(graph, op)).flatten();
        features.filter_map(|(name, values)| Some((name, graph.ty(values).dtype()?))).collect()
    }
}

/// Each feature of a parser, with the result that has its values. The results are the indices, values and shapes of the
/// sparse features, then the dense ones, and then the values of the ragged ones.
fn features(graph: &Graph, op: Op) -> Option<Vec<(String, Value)>> {
    let (operands, results) = (graph.operands(op), graph.results(op));
    let names = |keys: &[Value]| -> Option<Vec<String>> {
        let lists = keys.iter().map(|&key| graph.constant(key)?.strings().ok()).collect::<Option<Vec<_>>>()?;
        Some(lists.into_iter().flatten().map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    };
    let listed = |name| graph.attrs(op).get(name)?.as_list(|key: &Attr| key.as_str().map(String::from));
    let (sparse, others) = match graph.kind(op) {
        Kind::TfParseExampleV2 => (names(operands.get(2..3)?)?, names(operands.get(3..5)?)?),
        Kind::TfParseSingleExample => (listed("sparse_keys")?, listed("dense_keys")?),
        Kind::TfParseExample => {
            // A sparse feature has one operand and three results, and a dense one two operands and one result.
            let sparse = (2 * results.len() + 2).checked_sub(operands.len())? / 5;
            let dense = results.len().checked_sub(3 * sparse)?;
            (names(operands.get(2..2 + sparse)?)?, names(operands.get(2 + sparse..2 + sparse + dense)?)?)
        }
        _ => return None,
    };
    let values = results.get(sparse.len()..2 * sparse.len())?.iter().chain(results.get(3 * sparse.len()..)?);
    Some(sparse.into_iter().chain(others).zip(values.copied()).collect())
}
