//! The custom calls that JAX emits for what StableHLO has no op for, or none that takes open sizes.

use tenrace_ir::{Attr, Attrs, Kind, NewOp, Op, Place, Type, Value, tf};
use tenrace_tensor::{Error, Result, Tensor, bail};

use super::legalize::{Legalizer, missing};

/// The attribute that holds the options of a call.
const OPTIONS: [&str; 3] = ["mhlo.backend_config", "backend_config", "mhlo.attributes"];

/// What stands for a `stablehlo.custom_call`. One that is not known keeps the name of its target, so that the list of
/// what is missing tells such calls apart.
pub fn values(call: &mut Legalizer) -> Result<Option<Vec<Value>>> {
    let target = call.text("call_target_name")?;
    let options = OPTIONS.iter().find_map(|&name| call.attrs.get(name)?.as_dict()).cloned().unwrap_or_default();
    // The shapes of the results come last. Lowering finds them anyway.
    let shapes = call.attrs.get("indices_of_shape_operands").and_then(super::attributes::integers);
    let all_operands = call.operands.clone();
    call.operands.truncate(all_operands.len().saturating_sub(shapes.map_or(0, |places| places.len())));
    let known = match (&*target, &call.operands.clone()[..]) {
        ("Sharding" | "LayoutConstraint" | "annotate_device_placement", operands) => Some(operands.to_vec()),
        ("xla.sdy.FuncResultSharding", operands) => Some(operands.to_vec()),
        ("shape_assertion", &[holds, ref values @ ..]) => Some(assertion(call, holds, values)?),
        ("mhlo.erf" | "mhlo.tan", _) => call.function(&target["mhlo.".len()..], &options)?,
        ("mhlo.topk", _) => call.function("top_k", &options)?,
        ("stablehlo.dynamic_top_k", &[x, k]) => Some(call.top_k(x, k, false)?),
        ("ApproxTopK", &[x, payload, _, _]) => approximate_top_k(call, [x, payload], None, &options)?,
        ("stablehlo.dynamic_approx_top_k", &[x, payload, _, _, k]) => {
            approximate_top_k(call, [x, payload], Some(k), &options)?
        }
        ("stablehlo.dynamic_rng_bit_generator", _) => {
            let algorithm = call.text("rng_algorithm")?;
            Some(call.emit(call.like_root(Kind::HloDynamicRngBitGenerator).attr("rng_algorithm", algorithm)))
        }
        ("stablehlo.dynamic_reduce_window", _) => Some(reduce_window(call)?),
        ("tf.call_tf_function", _) => call.attrs.get("callee").cloned().map(|callee| tensorflow_call(call, callee)),
        _ => None,
    };
    let unknown = NewOp::named(&format!("stablehlo.custom_call.{target}"), &all_operands, call.results.clone());
    Ok(Some(known.unwrap_or_else(|| call.emit(unknown))))
}

/// The message names its values by number, as `{0}`.
fn assertion(call: &mut Legalizer, holds: Value, values: &[Value]) -> Result<Vec<Value>> {
    let text = call.text("error_message")?;
    let mut pieces = text.split(" Please see ").next().unwrap_or_default().split('{');
    let (mut message, mut operands) = (pieces.next().unwrap_or_default().to_owned(), vec![holds]);
    for piece in pieces {
        let numbered =
            piece.split_once('}').and_then(|(number, rest)| Some((values.get(number.parse::<usize>().ok()?)?, rest)));
        match numbered {
            Some((&value, rest)) => {
                operands.push(value);
                message += &format!("{{}}{rest}");
            }
            None => message += &format!("{{{piece}"),
        }
    }
    Ok(call.emit(NewOp::new(Kind::HloAssert, &operands, Vec::new()).attr("message", message)))
}

/// The function that the call names.
fn called(call: &Legalizer) -> Result<(String, Op)> {
    let names = call.attrs.get("called_computations").and_then(|names| names.as_list(Attr::as_symbol));
    let name = names.and_then(|names| names.first().copied()).ok_or_else(|| missing("called_computations"))?;
    let graph = &call.rewriter;
    let is_it =
        |&function: &Op| graph.symbol_name(function) == Some(name) && graph.last(graph.body(function)).is_some();
    match graph.functions().into_iter().find(is_it) {
        Some(function) => Ok((name.to_owned(), function)),
        None => bail!("there is no function named '{name}'"),
    }
}

fn reduce_window(call: &mut Legalizer) -> Result<Vec<Value>> {
    let (name, function) = called(call)?;
    let op = call.rewriter.insert_verbatim(call.like_root(Kind::HloDynamicReduceWindow));
    let graph = &mut *call.rewriter.graph;
    let body = graph.body(function);
    let (takes, gives) = (graph.types(graph.arguments(body)), graph.types(graph.yielded(body)));
    let region = graph.add_region(op, &takes);
    let inner = NewOp::new(Kind::FuncCall, graph.arguments(region), gives).attr("callee", Attr::Symbol(name.into()));
    let inner = graph.insert(Place::End(region), inner);
    graph.insert(Place::End(region), NewOp::new(Kind::TfYield, graph.results(inner), Vec::new()));
    Ok(graph.results(op).to_vec())
}

/// Whether the call's comparator is `less` and not `greater` of its first two arguments, if it is either.
fn takes_least(call: &Legalizer) -> Result<Option<bool>> {
    let graph = &call.rewriter;
    let body = graph.body(called(call)?.1);
    let comparison = graph.yielded(body).first().and_then(|&verdict| graph.producer(verdict));
    let Some(op) = comparison.filter(|&op| Some(graph.operands(op)) == graph.arguments(body).get(..2)) else {
        return Ok(None);
    };
    let attrs = super::attributes::flattened(graph.attrs(op))?;
    Ok(match attrs.get("comparison_direction").and_then(Attr::as_str) {
        Some("GT") => Some(false),
        Some("LT") => Some(true),
        _ => None,
    })
}

/// The exact top k, which is what XLA gives on a CPU too. `payload` is what comes back in the place of the indices.
fn approximate_top_k(
    call: &mut Legalizer,
    [x, payload]: [Value; 2],
    k: Option<Value>,
    options: &Attrs,
) -> Result<Option<Vec<Value>>> {
    let Some(takes_least) = takes_least(call)? else { return Ok(None) };
    let rank = call.first_operand()?.1;
    let axis = options.get("reduction_dim").and_then(Attr::as_int).and_then(|axis| usize::try_from(axis).ok());
    let axis = axis.filter(|&axis| axis < rank).ok_or_else(|| missing("reduction_dim"))?;
    // Unless it is aggregated, the result holds more than k.
    let declared = call.results.first().and_then(Type::dims).and_then(|dims| i32::try_from(*dims.get(axis)?).ok());
    let k = declared.map(|size| call.rewriter.tensor(Tensor::scalar(size))).or(k);
    let k = k.ok_or_else(|| Error::invalid("the size of its result is not known"))?;

    let mut order = Vec::from_iter(0..rank as i64);
    order.swap(axis, rank - 1);
    let swapped = |call: &mut Legalizer, x| call.rewriter.build(tf::Transpose(x, order.clone()));
    let (x, payload) = (swapped(call, x)?, swapped(call, payload)?);
    let chosen = call.top_k(x, k, takes_least)?;
    let last = rank as i64 - 1;
    let payload = call.rewriter.build(tf::GatherV2(payload, chosen[1], last).batch_dims(last))?;
    Ok(Some(vec![swapped(call, chosen[0])?, swapped(call, payload)?]))
}

/// `jax2tf.call_tf`. The importer of the module has put the TensorFlow function in `callee`.
fn tensorflow_call(call: &mut Legalizer, callee: Attr) -> Vec<Value> {
    let config = call.attrs.get("tf.backend_config").and_then(Attr::as_dict);
    let has_token = config.and_then(|config| config.get("has_token_input_output")?.as_bool()) == Some(true);
    let tokens = usize::from(has_token).min(call.operands.len()).min(call.results.len());
    let new = NewOp::new(Kind::FuncCall, &call.operands[tokens..], call.results[tokens..].to_vec());
    let values = call.emit(new.attr("callee", callee));
    [&call.operands[..tokens], &values].concat()
}
