//! Attention: each query takes a mean of the values, weighted by how well it matches their keys.

use tenrace_ir::{Value, tf};
use tenrace_tensor::{DType, Result, bail, ensure};

use super::rectifiers::{CLEARS_SINCE, masked_softmax};
use crate::keras::builder::{Builder, Size};
use crate::keras::call::{Call, Flow};

/// All of `masks` together, if there are any.
fn all_of(b: &mut Builder, masks: &[Value]) -> Result<Option<Value>> {
    let mut all = None;
    for &mask in masks {
        let mask = b.cast(mask, DType::Bool)?;
        all = Some(all.map_or(Ok(mask), |others| b.build(tf::LogicalAnd(others, mask)))?);
    }
    Ok(all)
}

/// For each query and key, how many steps the query is the later of the two. The shape is `[1, queries, keys]`.
fn distances(b: &mut Builder, query: Value, key: Value, axis: i64) -> Result<Value> {
    let mut steps = |x, place: usize| {
        let mut sizes = [Size::Fixed(1); 3];
        sizes[place] = b.size(x, axis)?;
        let steps = b.build(tf::Range(0, sizes[place], 1))?;
        b.reshape(steps, &sizes)
    };
    let (queries, keys) = (steps(query, 1)?, steps(key, 2)?);
    b.build(tf::Sub(queries, keys))
}

/// The output, and the weights too if the call asks for them.
fn results(call: &Call, value: Value, mask: Option<Value>, weights: Value) -> Vec<Flow> {
    let weights = call.is_called_with("return_attention_scores").then_some(weights.into());
    [Flow { value, mask }].into_iter().chain(weights).collect()
}

/// The layers without heads. `score` takes the queries and the keys.
fn without_heads(call: &mut Call, score: impl FnOnce(&mut Call, Value, Value) -> Result<Value>) -> Result<Vec<Flow>> {
    let (query, value, key) = match call.inputs()[..] {
        [query, value] => (query, value, value),
        [query, value, key] => (query, value, key),
        _ => bail!("it takes queries, values and perhaps keys"),
    };
    let (queries, values, keys) = (call.autocast(query.value)?, call.autocast(value.value)?, call.autocast(key.value)?);
    let scores = score(call, queries, keys)?;
    let mut masks = Vec::from_iter(value.mask.map(|mask| call.expand(mask, -2)).transpose()?);
    if call.is_called_with("use_causal_mask") | call.flag("causal", false)? {
        let distances = distances(call, queries, keys, -2)?;
        masks.push(call.build(tf::GreaterEqual(distances, 0))?);
    }
    let (mask, clears) = (all_of(call, &masks)?, call.is_since_3(16));
    let weights = masked_softmax(call, scores, &[-1], mask, clears)?;
    let mut y = call.build(tf::BatchMatMulV2(weights, values))?;
    if let Some(mask) = query.mask {
        y = call.build(tf::SelectV2(tf::ExpandDims(mask, -1), y, 0.0))?;
    }
    Ok(results(call, y, query.mask, weights))
}

fn sums_of_pairs(b: &mut Builder, queries: Value, keys: Value) -> Result<Value> {
    b.build(tf::AddV2(tf::ExpandDims(queries, -2), tf::ExpandDims(keys, -3)))
}

/// `x` times the layer's scale of these `dims`, if it has one.
fn scaled(call: &mut Call, x: Value, dims: &[usize], by_default: bool) -> Result<Value> {
    if !call.flag("use_scale", by_default)? {
        return Ok(x);
    }
    let scale = call.weight("scale", dims)?;
    call.build(tf::Mul(x, scale))
}

pub fn plain(call: &mut Call) -> Result<Vec<Flow>> {
    without_heads(call, |call, queries, keys| match call.text("score_mode", "dot")? {
        "dot" => {
            let products = call.build(tf::BatchMatMulV2(queries, keys).adj_y(true))?;
            scaled(call, products, &[], false)
        }
        "concat" => {
            let sums = sums_of_pairs(call, queries, keys)?;
            let sums = scaled(call, sums, &[], false)?;
            let factor = call.weight("concat_score_weight", &[])?;
            call.build(tf::Mul(tf::Sum(tf::Tanh(sums), -1), factor))
        }
        _ => call.unsupported("score_mode"),
    })
}

pub fn additive(call: &mut Call) -> Result<Vec<Flow>> {
    call.ignore(&["score_mode"]);
    without_heads(call, |call, queries, keys| {
        let sums = sums_of_pairs(call, queries, keys)?;
        let terms = call.build(tf::Tanh(sums))?;
        let terms = scaled(call, terms, &[call.dim(keys, -1)?], true)?;
        call.build(tf::Sum(terms, -1))
    })
}

/// The sizes of a layer with heads.
struct Heads {
    queries: usize,
    /// Of the keys and of the values. Each serves an equal share of the queries' heads.
    keys: usize,
    key_size: usize,
    value_size: usize,
    /// The last axes of the result, unless that has the one of the queries.
    outputs: Option<Vec<usize>>,
}

/// The product of the last `summed` axes of `x` with the weights of the layer's `part`, which gives axes of the sizes `new`.
fn project(
    call: &mut Call,
    (order, part): (usize, &'static str),
    x: Value,
    summed: usize,
    new: &[usize],
) -> Result<Value> {
    call.in_part(order, part, |call| {
        let (dims, mut sizes) = (call.dims(x)?, call.sizes(x)?);
        ensure!(dims.len() > summed, "its input has too few axes");
        let kept = dims.len() - summed;
        let kernel = call.weight("kernel", &[&dims[kept..], new].concat())?;
        let columns = new.iter().fold(1i64, |product, &size| product.saturating_mul(size as i64));
        let matrix = call.reshape(kernel, &[Size::Fixed(-1), Size::Fixed(columns)])?;
        sizes.truncate(kept);
        let terms = dims[kept..].iter().fold(1i64, |product, &size| product.saturating_mul(size as i64));
        let rows = if summed == 1 { x } else { call.reshape(x, &[&sizes[..], &[Size::Fixed(terms)]].concat())? };
        let y = call.product(rows, matrix)?;
        sizes.extend(new.iter().map(|&size| Size::Fixed(size as i64)));
        let y = call.reshape(y, &sizes)?;
        call.weight_if("use_bias", "bias", new)?.map_or(Ok(y), |bias| call.build(tf::AddV2(y, bias)))
    })
}

/// For queries of this `rank`, with their heads, which attend along `axes`: the equation of the scores, and that of the mean.
///
/// ```text
/// rank 4, axes [1]:    abcd,aBcd->acbB    acbB,aBcd->abcd
/// ```
fn equations(rank: usize, axes: &[usize]) -> [String; 2] {
    let letter = |axis: usize| char::from(b'a' + axis as u8);
    let of_keys = |axis: usize| if axes.contains(&axis) { letter(axis).to_ascii_uppercase() } else { letter(axis) };
    let (queries, keys) = (String::from_iter((0..rank).map(letter)), String::from_iter((0..rank).map(of_keys)));
    let batch = (0..rank - 1).filter(|axis| !axes.contains(axis)).map(letter);
    let scores = String::from_iter(
        batch.chain(axes.iter().map(|&axis| letter(axis))).chain(axes.iter().map(|&axis| of_keys(axis))),
    );
    [format!("{queries},{keys}->{scores}"), format!("{scores},{keys}->{queries}")]
}

/// Which keys each query may see, as `[batch, queries, keys]`. `flows` are the queries, the values and the keys.
fn mask_of_pairs(call: &mut Call, flows: [Flow; 3]) -> Result<Option<Value>> {
    let mut masks = Vec::from_iter(call.tensor_argument(None, "attention_mask").map(|mask| mask.value));
    for (flow, (name, axis)) in flows.iter().zip([("query_mask", -1), ("value_mask", -2), ("key_mask", -2)]) {
        if let Some(mask) = call.tensor_argument(None, name).map(|mask| mask.value).or(flow.mask) {
            masks.push(call.expand(mask, axis)?);
        }
    }
    let (is_causal, window) = (call.is_called_with("use_causal_mask"), call.integer("sliding_window")?);
    if is_causal || window.is_some() {
        let distances = distances(call, flows[0].value, flows[1].value, 1)?;
        masks.extend(is_causal.then(|| call.build(tf::GreaterEqual(distances, 0))).transpose()?);
        masks.extend(window.map(|window| call.build(tf::Less(tf::Abs(distances), window))).transpose()?);
    }
    all_of(call, &masks)
}

fn with_heads(call: &mut Call, heads: &Heads) -> Result<Vec<Flow>> {
    let query = call.raw_input()?;
    let value = call.required("value", call.tensor_argument(Some(1), "value"))?;
    let key = call.tensor_argument(Some(2), "key").unwrap_or(value);
    let compute = call.policy.compute;
    let (x, keys, values) =
        (call.cast(query.value, compute)?, call.cast(key.value, compute)?, call.cast(value.value, compute)?);
    let rank = call.rank(x)?;
    ensure!(
        (3..=12).contains(&rank) && heads.queries.is_multiple_of(heads.keys),
        "its queries or its heads do not fit"
    );
    let axes = match call.integers("attention_axes")? {
        Some(axes) => axes.into_iter().map(|axis| call.axis(x, axis)).collect::<Result<_>>()?,
        None => Vec::from_iter(1..rank - 1),
    };

    let queries = project(call, (0, "query_dense"), x, 1, &[heads.queries, heads.key_size])?;
    let keys = project(call, (1, "key_dense"), keys, 1, &[heads.keys, heads.key_size])?;
    let gate = call
        .flag("use_gate", false)?
        .then(|| project(call, (2, "gate_dense"), x, 1, &[heads.queries, heads.value_size]));
    let values = project(call, (3, "value_dense"), values, 1, &[heads.keys, heads.value_size])?;
    let repeats = (heads.queries / heads.keys) as i64;
    let (keys, values) = (call.repeat_elements(keys, -2, repeats)?, call.repeat_elements(values, -2, repeats)?);

    let [of_scores, of_mean] = equations(rank + 1, &axes);
    let queries = call.build(tf::Mul(queries, (heads.key_size as f64).sqrt().recip()))?;
    let scores = call.build(tf::Einsum([queries, keys], &of_scores))?;
    let scores = call.with_dims(scores, &vec![tenrace_ir::UNKNOWN; rank + axes.len()]);
    let mut mask = mask_of_pairs(call, [query, value, key])?;
    while let Some(short) = mask.filter(|&mask| call.rank(mask).is_ok_and(|own| own < rank + axes.len())) {
        let from_end = (2 * axes.len()).min(call.rank(short)?) as i64;
        mask = Some(call.expand(short, -1 - from_end)?);
    }
    // A query that may see no key takes the plain mean of the values, unless Keras 3 spells out the softmax.
    let is_spelt_out =
        call.number("dropout", 0.0)? > 0.0 || call.is_called_with("return_attention_scores") || rank != 3;
    let clears = call.is_since_3(CLEARS_SINCE) && is_spelt_out;
    let weights = masked_softmax(call, scores, &Vec::from_iter(-(axes.len() as i64)..0), mask, clears)?;

    let mean = call.build(tf::Einsum([weights, values], &of_mean))?;
    let dims = [&call.dims(x)?[..rank - 1], &[heads.queries, heads.value_size]].concat();
    let mean = call.with_dims(mean, &dims);
    let mean = gate.transpose()?.map_or(Ok(mean), |gate| call.build(tf::Mul(mean, tf::Sigmoid(gate))))?;
    let outputs = heads.outputs.clone().unwrap_or(vec![call.dim(x, -1)?]);
    let y = project(call, (4, "output_dense"), mean, 2, &outputs)?;
    Ok(results(call, y, query.mask, weights))
}

pub fn multi_head(call: &mut Call) -> Result<Vec<Flow>> {
    call.ignore(&["query_shape", "key_shape", "value_shape"]);
    let (count, key_size) = (call.count("num_heads")?, call.count("key_dim")?);
    let value_size = call.counts("value_dim", 1, Some(key_size as i64))?[0] as usize;
    let outputs =
        call.integers("output_shape")?.map(|sizes| sizes.into_iter().map(|size| size.max(1) as usize).collect());
    with_heads(call, &Heads { queries: count, keys: count, key_size, value_size, outputs })
}

pub fn grouped(call: &mut Call) -> Result<Vec<Flow>> {
    let (queries, keys, size) =
        (call.count("num_query_heads")?, call.count("num_key_value_heads")?, call.count("head_dim")?);
    with_heads(call, &Heads { queries, keys, key_size: size, value_size: size, outputs: None })
}
