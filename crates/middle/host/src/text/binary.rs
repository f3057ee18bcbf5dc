//! Strings that hold bytes: base64, numbers of a fixed width, and fingerprints.

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use tenrace_ir::keys;
use tenrace_tensor::{Buffer, DType, Error, Result, Tensor, bail, element_count, ensure};

use super::fingerprint::fingerprint64;
use super::transform;
use crate::Kernel;
use crate::node::{Node, one_result};
use crate::operands::{scalar_int, scalar_string};

pub fn encode_base64(node: Node) -> Result<Kernel> {
    let engine = GeneralPurpose::new(&URL_SAFE, GeneralPurposeConfig::new().with_encode_padding(node.get(keys::PAD)?));
    Ok(one_result(move |inputs| transform(&inputs[0], |bytes| Ok(engine.encode(bytes).into()))))
}

pub fn decode_base64() -> Kernel {
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let engine = GeneralPurpose::new(&URL_SAFE, lenient.with_decode_padding_mode(DecodePaddingMode::RequireNone));
    one_result(move |inputs| {
        transform(&inputs[0], |text| {
            // Padding is optional, but must be whole.
            let unpadded =
                text.strip_suffix(b"==").or(text.strip_suffix(b"=")).filter(|_| text.len().is_multiple_of(4));
            let refusal = |error| Error::invalid(format!("a string is not web-safe base64: {error}"));
            engine.decode(unpadded.unwrap_or(text)).map_err(refusal)
        })
    })
}

pub fn decode_padded_raw(node: Node) -> Result<Kernel> {
    let (dtype, is_little_endian) = (node.result_dtypes()?[0], node.get(keys::LITTLE_ENDIAN)?);
    ensure!(dtype.is_integer() || dtype.is_float(), "bytes cannot be read as {dtype}");
    Ok(one_result(move |inputs| {
        let (length, size) = (scalar_int(&inputs[1], "fixed_length")?, dtype.size());
        let fits = length > 0 && length % size as i64 == 0;
        ensure!(fits, "`fixed_length` must be a positive multiple of {size}, the size of {dtype}, not {length}");
        let shape = [inputs[0].shape(), &[length as usize / size]].concat();
        let mut buffer = Buffer::zeroed(element_count(&shape)? * size)?;
        for (row, text) in buffer.bytes_mut().chunks_exact_mut(length as usize).zip(inputs[0].strings()?) {
            let kept = row.len().min(text.len());
            row[..kept].copy_from_slice(&text[..kept]);
            if is_little_endian != cfg!(target_endian = "little") {
                row[..kept.next_multiple_of(size)].chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
        }
        Tensor::from_buffer(dtype, &shape, buffer)
    }))
}

/// The eight bytes of a fingerprint of each row. That of several strings is the fingerprint of their fingerprints.
pub fn fingerprint_rows(data: &Tensor, method: &Tensor) -> Result<Tensor> {
    let method = scalar_string(method, "method")?;
    ensure!(method == b"farmhash64", "`method` must be \"farmhash64\", not \"{}\"", method.escape_ascii());
    let Some(&rows) = data.shape().first() else { bail!("`data` must not be a scalar") };
    let of = |bytes: &[u8]| fingerprint64(bytes).to_le_bytes();
    let of_strings = data.strings().ok().map(|strings| Vec::from_iter(strings.iter().flat_map(|text| of(text))));
    let bytes = of_strings.as_deref().unwrap_or(data.bytes());
    if of_strings.is_some() && data.len() == rows {
        return Tensor::new(&[rows, 8], bytes);
    }
    let (mut fingerprints, width) = (Tensor::zeros(DType::U8, &[rows, 8])?, bytes.len() / rows.max(1));
    for (row, slot) in fingerprints.bytes_mut().as_chunks_mut().0.iter_mut().enumerate() {
        *slot = of(&bytes[row * width..][..width]);
    }
    Ok(fingerprints)
}
