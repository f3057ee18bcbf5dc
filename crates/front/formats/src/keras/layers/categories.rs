//! Layers that put values into numbered categories, and that encode those numbers.

use tenrace_ir::{Kind, Value, tf};
use tenrace_tensor::{DType, Result, Tensor, ensure};

use crate::keras::call::Call;
use crate::keras::{Version, json};

/// The key with which `tf.sparse.cross_hashed` combines hashes.
const CROSS_KEY: i64 = 0xDE_CAFC_AFFE;

/// `numbers`, which are less than `depth` or else count for nothing, as the layer's `output_mode` has them.
pub fn encode(
    call: &mut Call,
    numbers: Value,
    depth: usize,
    default_mode: &'static str,
    dtype: DType,
) -> Result<Value> {
    let (mode, mut dims) = (call.text("output_mode", default_mode)?, call.dims(numbers)?);
    if mode == "int" {
        return call.cast(numbers, dtype);
    }
    let mut numbers = call.cast(numbers, DType::I64)?;
    let (one, zero) = (call.scalar(1.0, dtype)?, call.scalar(0.0, dtype)?);
    let y = match mode {
        "one_hot" => {
            if dims.last() == Some(&1) && (dims.len() > 1 || call.version == Version::Two) {
                numbers = call.squeeze(numbers, -1)?;
                dims.pop();
            }
            call.build(tf::OneHot(numbers, depth as i64, one, zero))?
        }
        "multi_hot" | "binary" | "count" | "tf_idf" | "tf-idf" => {
            ensure!([1, 2].contains(&dims.len()), "it can count only along the last of one or two axes");
            dims.pop();
            let counts = tf::DenseBincount(numbers, depth as i64, Tensor::vector::<f32>(&[]));
            let counts = call.build(counts.binary_output(matches!(mode, "multi_hot" | "binary")))?;
            call.cast(counts, dtype)?
        }
        _ => return call.unsupported("output_mode"),
    };
    dims.push(depth);
    Ok(call.with_dims(y, &dims))
}

/// As [`encode`], in the type that the layer's policy names. Plain numbers stay integers.
fn encode_by_policy(call: &mut Call, numbers: Value, depth: usize) -> Result<Value> {
    let compute = call.policy.compute;
    let is_plain = call.text("output_mode", "int")? == "int";
    encode(call, numbers, depth, "int", if is_plain && compute.is_float() { DType::I64 } else { compute })
}

pub fn category_encoding(call: &mut Call) -> Result<Value> {
    let (numbers, depth, dtype) = (call.raw_input()?.value, call.count("num_tokens")?, call.policy.compute);
    encode(call, numbers, depth, "multi_hot", dtype)
}

pub fn discretization(call: &mut Call) -> Result<Value> {
    call.ignore(&["num_bins", "epsilon"]);
    let boundaries = json::tensor(call.required("bin_boundaries", call.setting("bin_boundaries"))?)?.to_f64s()?;
    let (x, depth) = (call.raw_input()?.value, boundaries.len() + 1);
    let numbers = call.build(tf::Bucketize(x, boundaries))?;
    let numbers = call.shaped_like(numbers, x)?;
    if call.is_since_3(12) && call.text("output_mode", "int")? == "int" {
        return Ok(numbers);
    }
    encode_by_policy(call, numbers, depth)
}

/// Each string or integer of `x` hashed into so many `buckets`, with the layer's salt if it has one.
pub fn hashed(call: &mut Call, x: Value, buckets: i64) -> Result<Value> {
    let mut strings = if call.dtype(x).is_float() { call.cast(x, DType::I64)? } else { x };
    if call.dtype(x) != DType::String {
        strings = call.apply(Kind::TfAsString, &[strings])?;
    }
    let salt =
        call.read("salt", "one or two integers", |salt| json::tensor(salt).and_then(|salt| salt.to_i64s()).ok())?;
    let numbers = match salt.as_deref() {
        Some(salt @ [first, ..]) => {
            call.build(tf::StringToHashBucketStrong(strings, buckets, vec![*first, salt[salt.len() - 1]]))?
        }
        _ => call.build(tf::StringToHashBucketFast(strings, buckets))?,
    };
    call.shaped_like(numbers, x)
}

/// A value that is masked has the first bin to itself.
pub fn hashing(call: &mut Call) -> Result<Value> {
    let (x, bins) = (call.raw_input()?.value, call.count("num_bins")?);
    let numbers = match call.setting("mask_value").filter(|_| bins > 1) {
        Some(masked) => {
            let masked =
                if masked.is_string() { json::strings(&[], [masked].into_iter())? } else { json::tensor(masked)? };
            let (masked, dtype) = (call.constant(masked), call.dtype(x));
            let (masked, numbers) = (call.cast(masked, dtype)?, hashed(call, x, bins as i64 - 1)?);
            call.build(tf::SelectV2(tf::Equal(x, masked), 0, tf::AddV2(numbers, 1)))?
        }
        None => hashed(call, x, bins as i64)?,
    };
    encode_by_policy(call, numbers, bins)
}

pub fn hashed_crossing(call: &mut Call) -> Result<Value> {
    let (inputs, bins) = (call.inputs(), call.count("num_bins")?);
    let first = call.required("an input", inputs.first())?.value;
    let sizes = call.sizes(first)?;
    ensure!(
        sizes.len() == 1 || (sizes.len() == 2 && sizes[1].dim() == 1),
        "each input must have one value for a sample"
    );
    let mut columns = Vec::new();
    for input in inputs {
        let column = call.build(tf::Reshape(input.value, vec![-1, 1]))?;
        columns.push(if call.dtype(column) == DType::String { column } else { call.cast(column, DType::I64)? });
    }
    let none: [Value; 0] = [];
    let [_, numbers, _] =
        call.build(tf::SparseCross(none, none, none, columns, true, bins as i64, CROSS_KEY, DType::I64, DType::I64))?;
    let cross = call.graph.producer(numbers).expect("it is an op's result");
    // The count of sparse inputs is not to be told from the operands.
    call.graph.attrs_mut(cross).set("N", 0i64);
    let numbers = call.reshape(numbers, &sizes)?;
    encode_by_policy(call, numbers, bins)
}
