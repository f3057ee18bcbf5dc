//! Ops on strings.

mod binary;
mod csv;
pub(crate) mod fingerprint;
mod join;
mod numbers;
pub(crate) mod patterns;
mod printf;
mod re2;
mod split;
mod summary;
mod unicode;

use tenrace_ir::{Graph, Kind, Op, keys};
use tenrace_tensor::{DType, Element, Error, Result, Tensor, ensure};

pub use self::summary::{Summary, summarize};
use crate::Kernel;
use crate::node::{Node, one_result};

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let node = Node { graph, op };
    let gives_strings = || graph.result_type(op).dtype() == Some(DType::String);
    Ok(Some(match graph.kind(op) {
        Kind::TfAdd if gives_strings() => one_result(join::add),
        Kind::TfAsString => numbers::as_string(node)?,
        Kind::TfDecodeBase64 => binary::decode_base64(),
        Kind::TfDecodeCSV => csv::decode(node)?,
        Kind::TfDecodePaddedRaw => binary::decode_padded_raw(node)?,
        Kind::TfEncodeBase64 => binary::encode_base64(node)?,
        Kind::TfReduceJoin => join::reduce_join(node)?,
        Kind::TfRegexFullMatch => patterns::full_match(),
        Kind::TfRegexReplace => patterns::replace(node)?,
        Kind::TfScatterNd if gives_strings() => {
            node.choice(keys::BAD_INDICES_POLICY, &[("", ()), ("DEFAULT", ()), ("ERROR", ())])?;
            one_result(join::scatter_nd)
        }
        Kind::TfStaticRegexFullMatch => patterns::static_full_match(node)?,
        Kind::TfStaticRegexReplace => patterns::static_replace(node)?,
        Kind::TfStringFormat => numbers::string_format(node)?,
        Kind::TfStringJoin => join::string_join(node)?,
        Kind::TfStringLength => length(node)?,
        Kind::TfStringLower => change_case(node, <[u8]>::to_ascii_lowercase, str::to_lowercase)?,
        Kind::TfStringNGrams => join::ngrams(node)?,
        Kind::TfStringSplit => split::at_bytes(node)?,
        Kind::TfStringSplitV2 => split::at_string(node)?,
        Kind::TfStringStrip => one_result(|inputs| transform(&inputs[0], |text| Ok(trim(text).to_vec()))),
        Kind::TfStringToHashBucket => hash_buckets(node, fingerprint::murmur64)?,
        Kind::TfStringToHashBucketFast => hash_buckets(node, fingerprint::fingerprint64)?,
        Kind::TfStringToHashBucketStrong => {
            let key = node.get(keys::KEY_INTS)?;
            ensure!(key.len() == 2, "`key` must have 2 elements, not {}", key.len());
            hash_buckets(node, move |text| fingerprint::keyed_hash([key[0], key[1]], text))?
        }
        Kind::TfStringToNumber => {
            let dtype = node.result_dtypes()?[0];
            one_result(move |inputs| numbers::parse_numbers(&inputs[0], dtype))
        }
        Kind::TfStringUpper => change_case(node, <[u8]>::to_ascii_uppercase, str::to_uppercase)?,
        Kind::TfSubstr => split::substr(node)?,
        Kind::TfUnicodeDecode | Kind::TfUnicodeDecodeWithOffsets => unicode::decode(node)?,
        Kind::TfUnicodeEncode => unicode::encode(node)?,
        Kind::TfUnicodeTranscode => unicode::transcode(node)?,
        Kind::TfUnsortedSegmentJoin => join::unsorted_segment_join(node)?,
        Kind::TfFingerprint => one_result(|inputs| binary::fingerprint_rows(&inputs[0], &inputs[1])),
        _ => return Ok(None),
    }))
}

/// A number for each string of `input`.
fn measure<T: Element>(input: &Tensor, mut number: impl FnMut(&[u8]) -> Result<T>) -> Result<Tensor> {
    let mut result = Tensor::zeros(T::DTYPE, input.shape())?;
    for (slot, text) in result.values_mut()?.iter_mut().zip(input.strings()?) {
        *slot = number(text)?;
    }
    Ok(result)
}

/// A string for each string of `input`.
fn transform(input: &Tensor, mut change: impl FnMut(&[u8]) -> Result<Vec<u8>>) -> Result<Tensor> {
    Tensor::from_strings(input.shape(), input.strings()?.iter().map(|text| change(text)).collect::<Result<_>>()?)
}

/// C's white space, which unlike Rust's has the vertical tab.
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn trim(text: &[u8]) -> &[u8] {
    let text = &text[text.iter().take_while(|&&byte| is_space(byte)).count()..];
    &text[..text.iter().rposition(|&byte| !is_space(byte)).map_or(0, |last| last + 1)]
}

/// Whether a byte of UTF-8 does not continue a character.
fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn length(node: Node) -> Result<Kernel> {
    let in_characters = split::counts_characters(node)?;
    Ok(one_result(move |inputs| {
        measure(&inputs[0], |text| {
            let length =
                if in_characters { text.iter().filter(|&&byte| starts_character(byte)).count() } else { text.len() };
            i32::try_from(length).map_err(|_| Error::invalid("a string is too long for int32"))
        })
    }))
}

fn change_case(node: Node, ascii: fn(&[u8]) -> Vec<u8>, unicode: fn(&str) -> String) -> Result<Kernel> {
    let is_utf8 = node.choice(keys::ENCODING, &[("", false), ("utf-8", true)])?;
    Ok(one_result(move |inputs| {
        transform(&inputs[0], |text| {
            if !is_utf8 {
                return Ok(ascii(text));
            }
            // TensorFlow hands the text on as a C string here.
            let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
            Ok(unicode(&String::from_utf8_lossy(text)).into())
        })
    }))
}

fn hash_buckets(node: Node, hash: impl Fn(&[u8]) -> u64 + Send + Sync + 'static) -> Result<Kernel> {
    let buckets = node.get(keys::NUM_BUCKETS)?;
    ensure!(buckets > 0, "`num_buckets` must be positive, not {buckets}");
    Ok(one_result(move |inputs| measure(&inputs[0], |text| Ok((hash(text) % buckets as u64) as i64))))
}
