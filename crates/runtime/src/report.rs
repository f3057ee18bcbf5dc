//! The ops that tell the user something: assertions and printing.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use tenrace_host::Node;
use tenrace_host::{Summary, summarize};
use tenrace_ir::{Kind, Op, keys};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use crate::host::{accept, fixed};
use crate::state::{handle_to, resource};
use crate::{Call, HostOp, Planner};

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let node = Node { graph: planner.graph, op };
    accept(
        node,
        match planner.graph.kind(op) {
            Kind::TfAssert if !can_be_compiled(node) => assertion(node)?,
            Kind::TfPrint => print(node)?,
            Kind::TfPrintV2 => print_v2(node)?,
            _ => return Ok(None),
        },
    )
}

/// Whether the core's check can show the data of an assertion: constant text, and real numbers. It then stays inside its
/// stage or loop.
fn can_be_compiled(Node { graph, op }: Node) -> bool {
    graph.operands(op).iter().skip(1).all(|&value| match graph.ty(value).dtype() {
        Some(DType::String) => graph.constant(value).is_some(),
        dtype => dtype.is_some_and(|dtype| dtype.is_plain() && !dtype.is_complex()),
    })
}

/// The first elements of each tensor, in brackets.
fn bracketed(data: &[Tensor], limit: i64) -> Result<Vec<Vec<u8>>> {
    data.iter().map(|tensor| Ok([b"[", &summarize(tensor, limit, Summary::Leading)?[..], b"]"].concat())).collect()
}

fn assertion(node: Node) -> Result<Box<dyn HostOp>> {
    let limit = node.get(keys::SUMMARIZE)?;
    Ok(Box::new(move |inputs: Vec<Tensor>, _: &Call| {
        let Some((condition, data)) = inputs.split_first() else { bail!("it has no condition") };
        ensure!(condition.shape().is_empty(), "the condition must be a scalar, not of shape {:?}", condition.shape());
        ensure!(
            condition.values::<bool>()?[0],
            "assertion failed: {}",
            String::from_utf8_lossy(&bracketed(data, limit)?.join(&b' '))
        );
        Ok(Vec::new())
    }))
}

/// Writes `text` in one piece. A closed stream does not fail the call.
fn emit(mut stream: impl Write, text: &[u8]) {
    let _ = stream.write_all(text).and_then(|()| stream.flush());
}

fn print(node: Node) -> Result<Box<dyn HostOp>> {
    let op = node.op;
    let message = node.optional(keys::MESSAGE, Node::bytes)?.unwrap_or_default();
    let limit = node.get(keys::SUMMARIZE)?;
    let times = node.get(keys::FIRST_N)?;
    Ok(Box::new(move |mut inputs: Vec<Tensor>, call: &Call| {
        ensure!(!inputs.is_empty(), "it has no input");
        let data = inputs.split_off(1);
        let runs = call.state.of(op, || handle_to(AtomicU64::new(0)))?;
        let runs = resource::<AtomicU64>(&runs, "counter")?.fetch_add(1, Ordering::Relaxed);
        if u64::try_from(times).ok().is_none_or(|times| runs < times) {
            emit(std::io::stderr().lock(), &[&message[..], &bracketed(&data, limit)?.concat(), b"\n"].concat());
        }
        Ok(inputs)
    }))
}

fn print_v2(node: Node) -> Result<Box<dyn HostOp>> {
    let end = node.optional(keys::END, Node::bytes)?.unwrap_or(b"\n".to_vec());
    let to_stdout = match &*node.get(keys::OUTPUT_STREAM)? {
        "stdout" => true,
        "stderr" | "log(info)" | "log(warning)" | "log(error)" => false,
        other => return Err(Error::unsupported(format!("a model may print to stdout or stderr, not to '{other}'"))),
    };
    Ok(fixed(move |[text], _| {
        ensure!(text.shape().is_empty(), "the text must be a scalar, not of shape {:?}", text.shape());
        let text = [&text.strings()?[0][..], &end].concat();
        if to_stdout {
            emit(std::io::stdout().lock(), &text)
        } else {
            emit(std::io::stderr().lock(), &text)
        }
        Ok(Vec::new())
    }))
}
