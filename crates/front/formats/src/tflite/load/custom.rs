//! The custom operators that LiteRT brings along, as the ops that they stand for.

use tenrace_ir::{Attr, AttrType, Graph, Kind, NewOp, Op, Rewriter, Type, Value, keys};
use tenrace_tensor::{Error, Result, bail, ensure};

use super::context::Cx;
use crate::tflite::flexbuffer;

/// Replaces `op` if it is such an operator.
pub fn adopt(graph: &mut Graph, op: Op) -> Result<()> {
    let Some(code) = graph.get(op, keys::CUSTOM_CODE).filter(|_| graph.kind(op) == Kind::TflCustom) else {
        return Ok(());
    };
    let options = graph.attrs(op).get("custom_option").and_then(Attr::as_bytes).unwrap_or_default().to_vec();
    let (mut operands, results) = (graph.operands(op).to_vec(), graph.types(graph.results(op)));
    let mut cx = Cx::new(graph, op);
    let new = match &*code {
        "TFLite_Detection_PostProcess" => with_options(Kind::TflDetectionPostprocess, &options)?,
        "AudioSpectrogram" => with_options(Kind::TfAudioSpectrogram, &options)?,
        "Mfcc" if operands.len() == 2 => {
            operands[1] = cx.scalar(operands[1])?;
            let mut new = with_options(Kind::TfMfcc, &options)?;
            // LiteRT reads the frequencies as integers.
            for name in ["lower_frequency_limit", "upper_frequency_limit"] {
                new.attrs.set(name, new.attrs.get(name).and_then(Attr::as_float).unwrap_or(0.0).trunc());
            }
            new
        }
        "Convolution2DTransposeBias" => transposed_convolution(&mut cx, &mut operands, &results, &options)?,
        _ => return Ok(()),
    };
    let info = new.kind.info();
    let fits = (operands.len(), results.len()) == (info.operands.len(), info.results.len());
    ensure!(fits, "{code} cannot have {} inputs and {} outputs", operands.len(), results.len());
    let new = cx.insert_verbatim(NewOp { operands, results, ..new });
    let results = graph.results(new).to_vec();
    graph.replace(op, &results);
    Ok(())
}

/// An op whose attributes are the entries of the map `options`. As in LiteRT, any number passes for any other.
fn with_options(kind: Kind, options: &[u8]) -> Result<NewOp> {
    let rows = kind.info().attrs;
    let given = flexbuffer::entries(options);
    let given = given.ok_or_else(|| Error::invalid("its options are damaged"))?;
    let mut new = NewOp::new(kind, &[], Vec::new());
    for row in rows {
        let number = given.get(row.name).and_then(|attr| {
            attr.as_float().or_else(|| attr.as_int().or_else(|| attr.as_bool().map(i64::from)).map(|n| n as f64))
        });
        match (number, row.ty) {
            (Some(number), AttrType::Float) => new.attrs.set(row.name, number),
            (Some(number), AttrType::Bool) => new.attrs.set(row.name, number != 0.0),
            (Some(number), _) => new.attrs.set(row.name, number as i64),
            (None, _) => ensure!(row.default.is_some(), "its options lack `{}`", row.name),
        }
    }
    Ok(new)
}

/// MediaPipe's. Its options are three int32: the padding, and the strides across and down.
fn transposed_convolution(
    rewriter: &mut Rewriter,
    operands: &mut Vec<Value>,
    results: &[Type],
    options: &[u8],
) -> Result<NewOp> {
    let numbers = Vec::from_iter(options.as_chunks().0.iter().map(|&bytes| i64::from(i32::from_le_bytes(bytes))));
    let [padding @ (1 | 2), stride_w, stride_h, ..] = numbers[..] else { bail!("its options are damaged") };
    let (&[x, filter, bias], Some(&[_, height, width, channels])) =
        (&operands[..], results.first().and_then(Type::dims))
    else {
        bail!("it must take an image, weights and a bias, and give an image")
    };
    let sizes = [1, height, width, channels].map(i32::try_from);
    let Ok(sizes) = sizes.into_iter().collect::<Result<Vec<_>, _>>() else {
        bail!("its result must have a fixed size")
    };
    *operands = vec![rewriter.tensor(tenrace_tensor::Tensor::vector(&sizes)), filter, x, bias];
    let new = NewOp::new(Kind::TflTransposeConv, &[], Vec::new()).attr("fused_activation_function", "NONE");
    let padding = if padding == 1 { "SAME" } else { "VALID" };
    Ok(new.attr("padding", padding).attr("stride_w", stride_w).attr("stride_h", stride_h))
}
