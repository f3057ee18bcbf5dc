//! `tfl-identify-dilated-conv`, which in tf-opt takes only floats, with a known batch size and number of channels.

use tenrace_convert::pipeline::FIND_DILATIONS;
use tenrace_ir::{Graph, Op, UNKNOWN};
use tenrace_passes::dilated::{Found, is_convolution, rewrite_where};
use tenrace_tensor::{DType, Result};

use crate::Settings;

pub(super) fn run(graph: &mut Graph, settings: &Settings) -> Result<()> {
    if settings.is_set("any-input") {
        return settings.run(FIND_DILATIONS, graph);
    }
    rewrite_where(graph, is_plain)
}

fn is_plain(graph: &Graph, found: &Found) -> bool {
    let is_plain = |&op: &Op| {
        let ty = graph.ty(graph.operands(op)[0]);
        matches!(ty.dtype(), Some(DType::F32 | DType::F16))
            && matches!(ty.dims(), Some(&[batch, _, _, channels]) if batch != UNKNOWN && channels != UNKNOWN)
    };
    graph.ty(found.input).dims().is_some()
        && found.chain.iter().filter(|&&op| is_convolution(graph.kind(op))).all(is_plain)
}
