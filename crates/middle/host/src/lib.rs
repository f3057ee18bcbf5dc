//! Internal to tenrace: the ops without state that run in plain Rust, because they are not loops over numbers of a known
//! size: strings, parsers, decoders, and results whose size depends on the data.

mod canvas;
pub mod codecs;
mod ctc;
mod detection;
mod encoders;
mod example;
mod forest;
mod linalg;
mod lite;
mod media;
mod node;
mod operands;
mod segment;
mod selection;
mod sparse;
mod special;
mod text;
mod ties;
mod tokenizers;
mod top_k;
mod transforms;

use tenrace_ir::{Graph, Op};
use tenrace_pool::Pool;
use tenrace_tensor::{Result, Tensor};

pub use crate::forest::Forest;
pub use crate::node::Node;
pub use crate::text::fingerprint::fingerprint64;
pub use crate::text::{Summary, summarize};
pub use crate::tokenizers::Wordpiece;

/// An op with its attributes read: from its operands, whose count fits its row, to its results.
pub type Kernel = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

/// A kernel that can share its work among threads.
pub type ThreadedKernel = Box<dyn Fn(&[Tensor], &Pool) -> Result<Vec<Tensor>> + Send + Sync>;

/// Prepares the ops of one family, by a match on their kind; `None` for any other op.
type Family = fn(&Graph, Op) -> Result<Option<Kernel>>;

const FAMILIES: &[Family] = &[
    selection::prepare,
    media::prepare,
    encoders::prepare,
    detection::prepare,
    ctc::prepare,
    special::prepare,
    lite::prepare,
    text::prepare,
    example::prepare,
    sparse::prepare,
    segment::prepare,
    top_k::prepare,
];

/// The kernel for `op`, if it is a host op. An attribute that cannot be honoured is an error.
pub fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let kernel = FAMILIES.iter().find_map(|family| family(graph, op).transpose()).transpose()?;
    kernel.map(|kernel| Node { graph, op }.check_attribute_names().map(|()| kernel)).transpose()
}

/// The kernel for `op`, if it is one of the host ops that take a pool.
pub fn prepare_threaded(graph: &Graph, op: Op) -> Result<Option<ThreadedKernel>> {
    let families = [transforms::prepare, tokenizers::prepare, linalg::prepare];
    families.iter().find_map(|family| family(graph, op).transpose()).transpose()
}
