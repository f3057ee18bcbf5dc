//! What `tenrace convert` notes on the arguments and results of the StableHLO that it writes.

use tenrace_ir::{Attr, Attrs, Graph, Kind, NewOp, Op, Rewriter, tf};
use tenrace_tensor::Result;

/// The attributes that name a value.
const NAMES: [&str; 4] = ["tenrace.input", "tenrace.output", "tenrace.variable", "tenrace.weight"];
/// Marks the result that tells which check has failed, and has a line for the message of each.
const STATUS: &str = "tenrace.status";

/// Gives the signatures those names, and makes a failed check an error again.
pub fn adopt(graph: &mut Graph) -> Result<()> {
    for function in graph.functions() {
        for side in ["arg_attrs", "res_attrs"] {
            let all = graph.attrs(function).get(side).and_then(|all| all.as_list(Attr::as_dict)).unwrap_or_default();
            if all.iter().any(|attrs| name(attrs).is_some()) {
                let named = Attr::Array(all.into_iter().map(with_index_path).collect());
                graph.attrs_mut(function).set(side, named);
            }
        }
        check_status(graph, function)?;
    }
    Ok(())
}

fn name(attrs: &Attrs) -> Option<&str> {
    NAMES.iter().find_map(|&role| attrs.get(role)?.as_str())
}

fn with_index_path(attrs: &Attrs) -> Attr {
    let mut named = attrs.clone();
    if let Some(name) = name(attrs) {
        named.set("tf_saved_model.index_path", vec![name]);
    }
    Attr::Dict(named)
}

fn check_status(graph: &mut Graph, function: Op) -> Result<()> {
    let body = graph.body(function);
    let (Some(end), [outputs @ .., status]) = (graph.last(body), &graph.yielded(body).to_vec()[..]) else {
        return Ok(());
    };
    let messages = graph.result_attrs(function, outputs.len()).and_then(|attrs| attrs.get(STATUS)?.as_str());
    let Some(messages) = messages.map(String::from) else { return Ok(()) };

    let mut rewriter = Rewriter::before(graph, end);
    let failed = rewriter.build(tf::GatherV2(*status, 0, 0))?;
    let witness = rewriter.build(tf::GatherV2(*status, 1, 0))?;
    for (message, number) in messages.lines().zip(1..) {
        let holds = rewriter.build(tf::NotEqual(failed, number))?;
        rewriter.insert(NewOp::new(Kind::HloAssert, &[holds, witness], Vec::new()).attr("message", message));
    }
    graph.set_operands(end, outputs);
    if let Some(Attr::Array(mut attrs)) = graph.attrs_mut(function).remove("res_attrs") {
        attrs.pop();
        graph.attrs_mut(function).set("res_attrs", Attr::Array(attrs));
    }
    graph.update_function_type(function);
    Ok(())
}
