//! Finds the shape rule of an op.

use super::site::{self, Dims, Site, size};
use super::{Shapes, arrays, layers};
use crate::{Kind, UNKNOWN, keys};

/// The shapes that the rule in the op's row gives.
pub fn by_rule(site: &Site) -> Option<Shapes> {
    let kind = site.graph.kind(site.op);
    let info = kind.info();
    let each = |rule: &dyn Fn(usize) -> Option<Dims>| Some((0..site.result_count()).map(rule).collect());
    let Some(rule) = info.shape.or(info.elementwise.then_some("broadcast")) else { return by_kind(site) };
    let first = match rule {
        "same_each" => return each(&|index| site.owned_dims(index)),
        "shape_of" => return each(&|index| Some(vec![site.dims(index).map_or(UNKNOWN, <[_]>::len)])),
        "unpack" => return each(&|_| arrays::unpack(site)),
        "split" => return each(&|_| arrays::split(site)),
        "split_sizes" => return arrays::split_sizes(site),
        "same" if matches!(kind, Kind::TfFusedBatchNorm | Kind::TfFusedBatchNormV2 | Kind::TfFusedBatchNormV3) => {
            return Some(layers::batch_norm(site));
        }
        "same" if kind == Kind::TfAddN => arrays::shared(site),
        "same" => site.owned_dims(0),
        "scalar" => Some(Vec::new()),
        "vector" => Some(vec![UNKNOWN]),
        "constant" => Some(site.graph.attrs(site.op).get("value")?.as_tensor()?.shape().to_vec()),
        "given_first" => site.shape_operand(0),
        "given_last" => site.shape_operand(site.operand_count().checked_sub(1)?),
        "select" => site.owned_dims(1).or_else(|| site.owned_dims(2)),
        "broadcast" => arrays::broadcast(site),
        "ensure" => arrays::ensure(site),
        "variable" => arrays::variable(site),
        "reshape" => arrays::reshape(site),
        "transpose" => arrays::transpose(site),
        "concat" => arrays::concat(site, 0, site.operand_count().checked_sub(1)?),
        "pack" => arrays::pack(site),
        "expand_dims" => arrays::expand_dims(site),
        "squeeze" => arrays::squeeze(site),
        "slice" => arrays::slice(site),
        "strided_slice" => arrays::strided_slice(site),
        "pad" => arrays::pad(site),
        "tile" => arrays::tile(site),
        "gather" => arrays::gather(site),
        "gather_nd" => arrays::gather_nd(site),
        "one_hot" => arrays::one_hot(site),
        "reduce" => layers::reduce(site),
        "matmul" => layers::matmul(site),
        "einsum" => layers::einsum(site),
        "convolution" => layers::convolution(site),
        "quantized_convolution" => layers::quantized_convolution(site),
        "transposed_convolution" => site.shape_operand(0).filter(|dims| dims.len() > 2),
        "pool" => layers::pool(site),
        "resize" => layers::resize(site),
        "depth_to_space" => layers::move_blocks(site, site::times, site::divided),
        "space_to_depth" => layers::move_blocks(site, site::divided, site::times),
        rule => {
            debug_assert!(rule == "call", "an op table names the shape rule '{rule}', which does not exist");
            None
        }
    };
    Some(vec![first])
}

/// The rules that are too small or too rare for a name.
fn by_kind(site: &Site) -> Option<Shapes> {
    use Kind::*;
    let any_vector = || Some(vec![UNKNOWN]);
    let first = match site.graph.kind(site.op) {
        TfTopK | TfTopKV2 => {
            let count = size(if site.operand_count() > 1 { site.int(1) } else { site.get(keys::K) });
            return Some(vec![Some([site.dims(0)?.split_last()?.1, &[count]].concat()); 2]);
        }
        TfUnique | TfUniqueWithCounts => {
            return Some(vec![any_vector(), site.owned_dims(0).or_else(any_vector), any_vector()]);
        }
        TfListDiff | TfBroadcastGradientArgs => return Some(vec![any_vector(); 2]),
        TfSparseSoftmaxCrossEntropyWithLogits => {
            let &[batch, classes] = site.dims(0)? else { return None };
            return Some(vec![Some(vec![batch]), Some(vec![batch, classes])]);
        }
        TfSoftmaxCrossEntropyWithLogits => {
            let dims = arrays::broadcast(site).filter(|dims| dims.len() == 2)?;
            return Some(vec![Some(vec![dims[0]]), Some(dims)]);
        }
        TfDynamicPartition => return Some(vec![arrays::rows(site, 0, 1); site.result_count()]),
        TfDynamicStitch | TfParallelDynamicStitch => arrays::rows(site, site.operand_count() / 2, 0),
        TfReluGrad | TfSeluGrad | TfRsqrtGrad | TfSigmoidGrad | TfSqrtGrad | TfTanhGrad => arrays::shared(site),
        TfBitcast => arrays::bitcast(site),
        TfBincount | TfNonMaxSuppression | TfNonMaxSuppressionV2 | TfNonMaxSuppressionV3 => any_vector(),
        TfBroadcastArgs => {
            let length = |operand| site.dims(operand).and_then(<[_]>::first).map_or(UNKNOWN, |&length| length);
            Some(vec![length(0).max(length(1))])
        }
        TfDenseBincount => match site.dims(0)? {
            [] | [_] => Some(vec![size(site.int(1))]),
            &[rows, _] => Some(vec![rows, size(site.int(1))]),
            _ => None,
        },
        TfExtractImagePatches => layers::patches(site),
        TfMaxPoolV2 => layers::pool_by_operands(site),
        TfMatrixDiagV3 => arrays::from_diagonals(site),
        TfMatrixDiagPartV3 => arrays::diagonals(site),
        TfRFFT => arrays::real_transform(site, 1, true),
        TfRFFT2D => arrays::real_transform(site, 2, true),
        TfIRFFT => arrays::real_transform(site, 1, false),
        TfIRFFT2D => arrays::real_transform(site, 2, false),
        TfInTopK | TfInTopKV2 => site.owned_dims(1),
        TfMatrixDeterminant => Some(site.dims(0)?.split_last_chunk::<2>()?.0.to_vec()),
        TfMultinomial | TfStatelessMultinomial => Some(vec![*site.dims(0)?.first()?, size(site.int(1))]),
        TfCropAndResize => {
            let (boxes, channels) = (*site.dims(1)?.first()?, *site.dims(0)?.get(3)?);
            Some([vec![boxes], site.shape_operand(3).filter(|crop| crop.len() == 2)?, vec![channels]].concat())
        }
        TfXlaSelectAndScatter | TfXlaScatter | TfXlaSort | TfMaxPoolGrad => site.owned_dims(0),
        TfStridedSliceGrad => site.shape_operand(0),
        TfConv2DBackpropFilter | TfSparseToDense => site.shape_operand(1),
        TfConcat => arrays::concat(site, 1, 0),
        TfWhere => Some(vec![UNKNOWN, site.dims(0).map_or(UNKNOWN, <[_]>::len)]),
        TfLinSpace => Some(vec![size(site.int(2))]),
        TfLowerBound | TfUpperBound => site.owned_dims(1),
        TfMatrixDiag => Some([site.dims(0)?, &[*site.dims(0)?.last()?]].concat()),
        TfDiag => Some(site.dims(0)?.repeat(2)),
        TfSegmentMax | TfSegmentMean | TfSegmentMin | TfSegmentProd | TfSegmentSum => {
            Some([&[UNKNOWN], site.dims(0)?.get(1..)?].concat())
        }
        TfUnsortedSegmentMax | TfUnsortedSegmentMin | TfUnsortedSegmentProd | TfUnsortedSegmentSum => {
            Some([&[size(site.int(2))], site.dims(0)?.get(site.dims(1)?.len()..)?].concat())
        }
        TfSpaceToBatchND => {
            layers::move_batches(site, site::times, |n, margin, block| site::divided(site::plus(n, margin), block))
        }
        TfBatchToSpaceND => {
            layers::move_batches(site, site::divided, |n, margin, block| site::minus(site::times(n, block), margin))
        }
        TfXlaSetDynamicDimensionSize => {
            let dims = site.dims(0)?;
            let axis = site.axis(1, dims.len());
            Some(
                (0..dims.len()).map(|at| if axis.is_none_or(|axis| axis == at) { UNKNOWN } else { dims[at] }).collect(),
            )
        }
        _ => return None,
    };
    Some(vec![first])
}
