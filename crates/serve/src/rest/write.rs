//! Replies in JSON, with numbers as TensorFlow Serving prints them.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tenrace_tensor::{DType, Result, Tensor, bail, element_count, ensure};

use crate::proto::{ClassificationResult, RegressionResult};

type Out = Vec<u8>;
/// Writes the element with an index.
type Element<'a> = Box<dyn Fn(&mut Out, usize) + 'a>;

fn separated<T>(
    out: &mut Out,
    [open, close]: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Out, T),
) {
    out.push(*open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(out, item);
    }
    out.push(*close);
}

fn keyed(key: &str, value: impl FnOnce(&mut Out)) -> Out {
    let mut out = format!("{{\"{key}\":").into_bytes();
    value(&mut out);
    out.extend(b"}\n");
    out
}

/// Bytes that are not UTF-8 have no form but base64.
fn string(out: &mut Out, bytes: &[u8], base64: bool) {
    match str::from_utf8(bytes) {
        Ok(text) if !base64 => _ = serde_json::to_writer(out, text),
        _ => _ = write!(out, r#"{{"b64":"{}"}}"#, STANDARD.encode(bytes)),
    }
}

/// As `%.6g` if that is exact, and otherwise with `most` digits. A whole number gets `.0`, unless it has an exponent.
pub fn float<T: std::fmt::LowerExp + Into<f64> + Copy>(out: &mut Out, value: T, most: usize) {
    let wide: f64 = value.into();
    if !wide.is_finite() {
        let word = if wide.is_nan() { "NaN" } else { ["-Infinity", "Infinity"][usize::from(wide > 0.0)] };
        return out.extend(word.bytes());
    }
    let count = |text: &str| text.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count();
    let shortest = format!("{value:e}");
    let (text, precision) = if count(&shortest) <= 6 { (shortest, 6) } else { (format!("{wide:.*e}", most - 1), most) };
    let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
    let (sign, mantissa) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
    let (first, rest) = (&mantissa[..1], mantissa.get(2..).unwrap_or_default().trim_end_matches('0'));
    _ = match exponent.parse::<isize>().unwrap_or(0) {
        exponent @ -4..0 => write!(out, "{sign}0.{first:0>width$}{rest}", width = exponent.unsigned_abs()),
        exponent if (0..precision as isize).contains(&exponent) => {
            let (whole, fraction) = rest.split_at(rest.len().min(exponent as usize));
            write!(out, "{sign}{first}{whole:0<width$}.{fraction:0<1}", width = exponent as usize)
        }
        exponent => write!(out, "{sign}{first}{}{rest}e{exponent:+03}", if rest.is_empty() { "" } else { "." }),
    };
}

fn element<'a>(name: &str, tensor: &'a Tensor) -> Result<Element<'a>> {
    fn printed<'a, T: std::fmt::Display + 'a>(values: Vec<T>) -> Element<'a> {
        Box::new(move |out, index| _ = write!(out, "{}", values[index]))
    }
    Ok(match tensor.dtype() {
        DType::String => {
            let (strings, base64) = (tensor.strings()?, name.ends_with("_bytes"));
            Box::new(move |out, index| string(out, &strings[index], base64))
        }
        DType::Bool => printed(tensor.bytes().iter().map(|&byte| byte != 0).collect()),
        DType::U64 => printed(tensor.values::<u64>()?.to_vec()),
        dtype if dtype.is_integer() => printed(tensor.to_i64s()?),
        dtype if dtype.is_float() => {
            let values = tensor.to_f64s()?;
            Box::new(move |out, index| match dtype {
                DType::F64 => float(out, values[index], 17),
                _ => float(out, values[index] as f32, 9),
            })
        }
        dtype => bail!("JSON has no form for the type {dtype} of the output '{name}'; use gRPC"),
    })
}

/// The part of a tensor that has the number `part` among those of this shape.
fn nested(out: &mut Out, element: &Element, shape: &[usize], part: usize) {
    match shape {
        [] => element(out, part),
        [size, inner @ ..] => separated(out, b"[]", 0..*size, |out, at| nested(out, element, inner, part * size + at)),
    }
}

/// The reply to a request in the row form, or else in the columnar one.
pub fn outputs(outputs: &[(&str, &Tensor)], by_rows: bool) -> Result<Out> {
    let elements = outputs.iter().map(|(name, tensor)| element(name, tensor)).collect::<Result<Vec<_>>>()?;
    let rows = outputs.first().and_then(|(_, tensor)| tensor.shape().first());
    for (name, tensor) in outputs {
        let shape = tensor.shape();
        let lists = element_count(&Vec::from_iter(shape.iter().copied().take_while(|&size| size > 0)))?;
        ensure!(!tensor.is_empty() || lists < 1 << 24, "the output '{name}' is too many empty lists: {shape:?}");
        ensure!(
            !by_rows || (rows.is_some() && shape.first() == rows),
            "the output '{name}' has the shape {shape:?}, and the row form needs one first dimension for all; send \
             'inputs' in place of 'instances'"
        );
    }
    let record = |out: &mut Out, row: usize| {
        let value =
            |out: &mut Out, at: usize| nested(out, &elements[at], &outputs[at].1.shape()[by_rows.into()..], row);
        if outputs.len() == 1 {
            return value(out, 0);
        }
        separated(out, b"{}", 0..outputs.len(), |out, at| {
            string(out, outputs[at].0.as_bytes(), false);
            out.push(b':');
            value(out, at);
        });
    };
    Ok(match by_rows {
        true => keyed("predictions", |out| separated(out, b"[]", 0..rows.copied().unwrap_or(0), record)),
        false => keyed("outputs", |out| record(out, 0)),
    })
}

pub fn classes(result: &ClassificationResult) -> Out {
    keyed("results", |out| {
        separated(out, b"[]", &result.classifications, |out, example| {
            separated(out, b"[]", &example.classes, |out, class| {
                out.push(b'[');
                string(out, &class.label, false);
                out.push(b',');
                float(out, class.score, 9);
                out.push(b']');
            });
        });
    })
}

pub fn regressions(result: &RegressionResult) -> Out {
    keyed("results", |out| separated(out, b"[]", &result.regressions, |out, it| float(out, it.value, 9)))
}
