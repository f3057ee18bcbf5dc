//! Decides how each op with quantised operands or results runs.

use tenrace_ir::{Graph, Kind, NewOp, Op, Place, Quantization, QuantizedClass, Rewriter, Type, Value, keys, tf};
use tenrace_tensor::{DType, Result, Tensor, ensure};

use super::context::Cx;

/// The element types of an op's operands and results, and then those in [`INNER_TYPES`].
pub const QUANTIZATION: &str = "_quantization";
/// The types of the values inside a recurrent op.
pub const INNER_TYPES: &str = "_inner_types";

enum Way {
    /// On the stored integers, as if they were plain.
    Stored,
    /// With the integer arithmetic of LiteRT's kernels.
    Integer,
    /// In float32, between a dequantisation and a quantisation.
    Float,
}

fn quantizations<'a>(graph: &'a Graph, values: &'a [Value]) -> impl Iterator<Item = &'a Quantization> {
    values.iter().filter_map(|&value| graph.ty(value).quantization())
}

fn way(graph: &Graph, op: Op) -> Way {
    let kind = graph.kind(op);
    let (operands, results) = (graph.operands(op), graph.results(op));
    let all = Vec::from_iter(quantizations(graph, operands).chain(quantizations(graph, results)));
    let gives = |dtype: DType| results.first().is_some_and(|&result| graph.ty(result).dtype() == Some(dtype));
    // Sums that stay in int32 are of the stored integers, whatever their zero points.
    if kind == Kind::TflBatchMatmul && gives(DType::I32) {
        return Way::Stored;
    }
    // By default LiteRT resizes bytes as exactly as floats would, and int16 with its coarser integer kernel.
    if kind == Kind::TflResizeBilinear && gives(DType::I16) {
        return Way::Stored;
    }
    let integer_if = |holds: bool| if holds && !gives(DType::F32) { Way::Integer } else { Way::Float };
    let has_scale = |place: usize| operands.get(place).is_some_and(|&x| graph.ty(x).quantization().is_some());
    let ends_have_scales = has_scale(kind.info().data) && quantizations(graph, results).count() > 0;
    match kind.info().quantized {
        Some(QuantizedClass::Stored) => Way::Stored,
        Some(QuantizedClass::StoredIfAlike) => {
            let alike = all.iter().all(|each| each.scales == all[0].scales && each.zero_points == all[0].zero_points);
            let activation = graph.get(op, keys::FUSED_ACTIVATION_FUNCTION);
            let activates = activation.is_some_and(|function| function != "NONE");
            // Zeros that come in are the zero point, which only a quantisation knows to store.
            let pads = kind == Kind::TflSpaceToBatchNd && all[0].zero_points != [0];
            if alike && !gives(DType::F32) && !activates && !pads { Way::Stored } else { Way::Float }
        }
        Some(QuantizedClass::Integer) => Way::Integer,
        Some(QuantizedClass::Unary) => integer_if(ends_have_scales),
        Some(QuantizedClass::Bytes) => integer_if(all.len() == 2 && all.iter().all(|each| each.storage.size() == 1)),
        Some(QuantizedClass::Binary) => integer_if(ends_have_scales && has_scale(1)),
        Some(QuantizedClass::Float) | None => Way::Float,
    }
}

/// Leaves `op` with no need of quantised types, and records them if it has.
pub fn settle(graph: &mut Graph, op: Op) -> Result<()> {
    let all = [graph.operands(op), graph.results(op)].concat();
    if quantizations(graph, &all).next().is_none() {
        graph.attrs_mut(op).remove(INNER_TYPES);
        let is_in_blocks =
            |&filter: &Value| graph.producer(filter).is_some_and(|op| graph.kind(op) == Kind::TflBlockwiseDequantize);
        if graph.kind(op) == Kind::TflFullyConnected && graph.operands(op).get(1).is_some_and(is_in_blocks) {
            round_input_over(graph, op, vec![-1], true)?;
        }
        return Ok(());
    }
    let is_sound = |each: &Quantization| !each.scales.is_empty() && each.scales.len() == each.zero_points.len();
    ensure!(quantizations(graph, &all).all(is_sound), "a quantised type needs a zero point for each scale");
    make_weights_symmetric(graph, op)?;
    match way(graph, op) {
        Way::Stored if graph.kind(op) == Kind::TflPad => pad_with_zero_point(graph, op)?,
        Way::Stored => {}
        Way::Integer => {
            record(graph, op);
            // A recurrent op on floats has its weights dequantised once, and rounds its inputs itself.
            let is_recurrent = graph.results(op).len() > 1;
            if is_recurrent && graph.result_type(op).dtype() == Some(DType::F32) {
                dequantize_operands(graph, op);
            }
        }
        Way::Float => {
            round_input(graph, op)?;
            dequantize_operands(graph, op);
            quantize_results(graph, op);
        }
    }
    Ok(())
}

/// LiteRT's kernels for floats with quantised weights take each weight as a signed byte, and ignore the zero point.
/// Early converters relied on that: they declared such weights as uint8.
fn make_weights_symmetric(graph: &mut Graph, op: Op) -> Result<()> {
    use Kind::*;
    let ignores_zero_point = match graph.kind(op) {
        TflConv2d | TflDepthwiseConv2d | TflTransposeConv | TflLstmSteps | TflRnnSteps | TflSvdfStep => true,
        // LiteRT refuses these unless the zero point is 0.
        TflFullyConnected | TflEmbeddingLookup => false,
        _ => return Ok(()),
    };
    let input = graph.kind(op).info().data;
    let takes_integers = graph.operands(op).get(input).is_none_or(|&x| graph.ty(x).quantization().is_some());
    let gives_floats = graph.results(op).first().is_some_and(|&y| graph.ty(y).dtype() == Some(DType::F32));
    if takes_integers || !gives_floats {
        return Ok(());
    }
    for (place, weights) in graph.operands(op).to_vec().into_iter().enumerate() {
        let Some(levels) = graph.ty(weights).quantization() else { continue };
        let is_shifted = levels.storage == DType::I8 && levels.zero_points.iter().any(|&zero_point| zero_point != 0);
        if levels.storage == DType::U8 || is_shifted && ignores_zero_point {
            let zero_points = vec![0; levels.scales.len()];
            let range = Quantization::full_range(DType::I8);
            let levels = Quantization { storage: DType::I8, range, zero_points, ..levels.clone() };
            let signed = graph.insert(Place::Before(op), reinterpreted(graph, weights, levels)?.at(graph.location(op)));
            graph.set_operand(op, place, graph.result(signed));
        }
    }
    Ok(())
}

/// An op that gives the bytes of `x` as integers at these levels. A constant stays one, however large it is.
fn reinterpreted(graph: &Graph, x: Value, levels: Quantization) -> Result<NewOp> {
    let storage = levels.storage;
    let ty = Type::tensor(levels, graph.ty(x).dims().map(<[_]>::to_vec));
    let constant = graph.producer(x).filter(|&op| graph.kind(op) == Kind::TflPseudoQconst);
    if let Some(tensor) = constant.and_then(|op| graph.get(op, keys::VALUE))
        && let Some(bytes) = tensor.buffer()
    {
        let value = Tensor::from_buffer(storage, tensor.shape(), bytes.clone())?;
        return Ok(NewOp::new(Kind::TflPseudoQconst, &[], vec![ty]).attr("value", value));
    }
    Ok(NewOp::new(Kind::TfBitcast, &[x], vec![ty]))
}

fn record(graph: &mut Graph, op: Op) {
    let inner = graph.attrs_mut(op).remove(INNER_TYPES);
    let inner = inner.and_then(|attr| attr.as_list(|item| item.as_type().cloned())).unwrap_or_default();
    let types = [graph.types(graph.operands(op)), graph.types(graph.results(op)), inner].concat();
    graph.attrs_mut(op).set(QUANTIZATION, Vec::from_iter(types.iter().map(|ty| ty.element().clone())));
}

fn pad_with_zero_point(graph: &mut Graph, op: Op) -> Result<()> {
    let (x, sides) = (graph.operands(op)[0], graph.operands(op)[1]);
    let zero_point = graph.ty(x).quantization().map_or(0, |quantization| quantization.zero_points[0]);
    let stored = graph.ty(x).dtype().unwrap_or(DType::F32);
    let mut rewriter = Rewriter::before(graph, op);
    let padded = rewriter.build(tf::PadV2(x, sides, tf::Cast(zero_point, stored)))?;
    rewriter.replace(&[padded]);
    Ok(())
}

/// Where a layer has float inputs and quantised weights, LiteRT quantises each sample on the way in.
fn round_input(graph: &mut Graph, op: Op) -> Result<()> {
    let (kind, operands) = (graph.kind(op), graph.operands(op).to_vec());
    let place = kind.info().data;
    let (Some(&input), Some(&filter)) = (operands.get(place), operands.get(1)) else { return Ok(()) };
    let Some(weights) = graph.ty(filter).quantization().filter(|_| graph.ty(input).dtype() == Some(DType::F32)) else {
        return Ok(());
    };
    let asked = graph.flag(op, keys::ASYMMETRIC_QUANTIZE_INPUTS);
    let (axes, asymmetric) = match kind {
        Kind::TflConv2d => (vec![1i64, 2, 3], weights.scales.iter().any(|&scale| scale != weights.scales[0])),
        Kind::TflDepthwiseConv2d | Kind::TflTransposeConv => (vec![1, 2, 3], true),
        Kind::TflBatchMatmul if graph.flag(op, keys::ADJ_X) => (vec![-2], asked),
        Kind::TflBatchMatmul | Kind::TflFullyConnected => (vec![-1], asked),
        _ => return Ok(()),
    };
    round_input_over(graph, op, axes, asymmetric)
}

/// Rounds each slice of the layer's input that spans `axes`.
fn round_input_over(graph: &mut Graph, op: Op, axes: Vec<i64>, asymmetric: bool) -> Result<()> {
    let kind = graph.kind(op);
    let place = kind.info().data;
    let (input, filter) = (graph.operands(op)[place], graph.operands(op)[1]);
    let mut cx = Cx::new(graph, op);
    let flattens = kind == Kind::TflFullyConnected && !cx.flag(op, keys::KEEP_NUM_DIMS);
    let samples = if flattens { cx.as_rows(input, filter)? } else { input };
    let attrs = [(0, "axes", axes.into()), (1, "asymmetric", asymmetric.into())];
    let ty = cx.ty(input).clone();
    let rounded = cx.make(Kind::TflRounded, Some(ty), [samples.into()], attrs)?;
    graph.set_operand(op, place, rounded);
    Ok(())
}

/// Inserts a quantisation or a dequantisation of `x`.
fn convert(graph: &mut Graph, place: Place, kind: Kind, x: Value, to: Type, location: Op) -> Value {
    let op = graph.insert(place, NewOp::new(kind, &[x], vec![to]).at(graph.location(location)));
    record(graph, op);
    graph.result(op)
}

fn as_float(ty: &Type) -> Type {
    Type::tensor(DType::F32, ty.dims().map(<[_]>::to_vec))
}

fn dequantize_operands(graph: &mut Graph, op: Op) {
    for (place, x) in graph.operands(op).to_vec().into_iter().enumerate() {
        if graph.ty(x).quantization().is_some() {
            let real = convert(graph, Place::Before(op), Kind::TflDequantize, x, as_float(graph.ty(x)), op);
            graph.set_operand(op, place, real);
        }
    }
}

fn quantize_results(graph: &mut Graph, op: Op) {
    for result in graph.results(op).to_vec() {
        let (ty, uses) = (graph.ty(result).clone(), Vec::from_iter(graph.uses(result)));
        if ty.quantization().is_some() {
            graph.set_type(result, as_float(&ty));
            let stored = convert(graph, Place::After(op), Kind::TflQuantize, result, ty, op);
            uses.into_iter().for_each(|(user, place)| graph.set_operand(user, place, stored));
        }
    }
}
