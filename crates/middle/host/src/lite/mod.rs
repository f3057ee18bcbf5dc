//! LiteRT's ops that TensorFlow does not have.

mod hashing;
mod lookups;
mod ssd;

use tenrace_ir::{Graph, Kind, Op};
use tenrace_tensor::Result;

use crate::Kernel;
use crate::node::Node;

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let node = Node { graph, op };
    Ok(Some(match graph.kind(op) {
        Kind::TflDetectionPostprocess => ssd::postprocess(node)?,
        Kind::TflEmbeddingLookupSparse => lookups::sparse_embedding(node)?,
        Kind::TflHashtableLookup => Box::new(lookups::sorted_table),
        Kind::TflLshProjection => hashing::projection(node)?,
        Kind::TflSkipGram => hashing::skip_grams(node)?,
        _ => return Ok(None),
    }))
}
