//! The ops that a user's file declares with rows. In a graph they are unknown ops, which keep their names.

use tenrace_formats::USED_OUTPUTS;
use tenrace_ir::{Attr, Graph, NewOp, Op, Place, Value};
use tenrace_passes::Cx;
use tenrace_rules::Row;
use tenrace_tensor::{Error, Result, bail, ensure};

/// Makes each of TFLite's custom operators that has a row the `tf` op of its name, with its options as attributes.
pub fn adopt_custom_operators(graph: &mut Graph, rows: &[Row]) {
    for op in graph.walk(graph.top()) {
        let Some((code, attrs)) = tenrace_formats::tflite::custom_op(graph, op) else { continue };
        if let Some(row) = rows.iter().find(|row| row.name.strip_prefix("tf.") == Some(&code)) {
            let new = NewOp::named(&row.name, graph.operands(op), graph.types(graph.results(op)));
            let new = graph.insert(Place::Before(op), NewOp { attrs, ..new.at(graph.location(op)) });
            let results = graph.results(new).to_vec();
            graph.replace(op, &results);
        }
    }
}

/// Fails if `op` has an attribute that its row lacks, and that could change its answer. One that names types only repeats
/// those of the operands.
pub fn check_attributes(graph: &Graph, op: Op, row: &Row) -> Result<()> {
    let names_types =
        |attr: &Attr| attr.as_type().is_some() || attr.as_list(Attr::as_type).is_some_and(|all| !all.is_empty());
    for (name, attr) in graph.attrs(op).iter() {
        let is_known = name.starts_with('_') || name == "device" || names_types(attr) || row.attr(name).is_some();
        ensure!(is_known, "{} has the attribute `{name}`, which its row at {} lacks", graph.describe(op), row.position);
    }
    Ok(())
}

/// What replaces the results of `op`, given a value for each result of its `row`. Where the model does not declare the op
/// either, it has only the results that are used, and those get their types here.
pub fn as_results(cx: &mut Cx, op: Op, row: &Row, mut values: Vec<Value>) -> Result<Vec<Value>> {
    let results = cx.results(op).to_vec();
    if results.iter().all(|&result| cx.ty(result).dtype().is_some()) {
        return Ok(values);
    }
    if let Some(used) = cx.attrs(op).get(USED_OUTPUTS).and_then(|outputs| outputs.as_list(Attr::as_str)) {
        let value_of = |output: &str| {
            let (port, index) = output.split_once(':')?;
            let place =
                row.results.iter().position(|(name, _)| name == port).or((row.results.len() == 1).then_some(0))?;
            values.get(place + index.parse::<usize>().ok()?).copied()
        };
        let unknown =
            |output| Error::invalid(format!("the model uses the output {output} of {}, which its row lacks", row.name));
        values =
            used.into_iter().map(|output| value_of(output).ok_or_else(|| unknown(output))).collect::<Result<_>>()?;
    }
    let Some(&last) = values.last() else { bail!("the rule gives no result") };
    if cx.attrs(op).get(USED_OUTPUTS).is_some() || values.len() > results.len() {
        values.resize(results.len(), last);
    }
    cx.type_root_like(&values);
    Ok(values)
}
