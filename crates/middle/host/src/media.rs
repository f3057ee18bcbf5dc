//! Ops on encoded images, audio and signals. The work is done in `crate::codecs`.

use std::io::Read;

use crate::codecs::audio::{Cepstrum, Spectrogram};
use crate::codecs::image::{Format, Request, jpeg};
use crate::codecs::wav;
use tenrace_ir::{Graph, Kind, Op, keys};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{Buffer, DType, Error, Result, Tensor, bail, ensure};

use crate::Kernel;
use crate::node::{Node, one_result};
use crate::operands::{offsets, scalar_int, scalar_string, sizes};

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let node = Node { graph, op };
    Ok(Some(match graph.kind(op) {
        Kind::TfAudioSpectrogram => {
            let (window, stride) = (node.count(keys::WINDOW_SIZE)?, node.count(keys::STRIDE)?);
            let spectrogram = Spectrogram { window, stride, squared: node.get(keys::MAGNITUDE_SQUARED)? };
            one_result(move |inputs| spectrogram.of(&inputs[0]))
        }
        Kind::TfMfcc => {
            let cepstrum = Cepstrum {
                lowest: node.get(keys::LOWER_FREQUENCY_LIMIT)?,
                highest: node.get(keys::UPPER_FREQUENCY_LIMIT)?,
                bands: node.count(keys::FILTERBANK_CHANNEL_COUNT)?,
                coefficients: node.count(keys::DCT_COEFFICIENT_COUNT)?,
            };
            one_result(move |inputs| cepstrum.of(&inputs[0], scalar_int(&inputs[1], "sample_rate")?))
        }
        Kind::TfDecodeWav => decode_wav(node)?,
        Kind::TfDecodeBmp | Kind::TfDecodeGif | Kind::TfDecodeImage | Kind::TfDecodeJpeg | Kind::TfDecodePng => {
            decode_image(node)?
        }
        Kind::TfDecodeWebP => decode_webp(node)?,
        Kind::TfDecodeAndCropJpeg => {
            let request =
                Request { channels: node.count(keys::CHANNELS)?, jpeg: jpeg_options(node)?, ..Request::default() };
            one_result(move |inputs| {
                cropped(&Format::Jpeg.decode(scalar_string(&inputs[0], "contents")?, request)?, &inputs[1])
            })
        }
        Kind::TfExtractJpegShape => {
            let dtype = node.result_dtype()?;
            one_result(move |inputs| offsets(dtype, &jpeg::header(scalar_string(&inputs[0], "contents")?)?.shape))
        }
        Kind::TfDecodeCompressed => decompress(node)?,
        Kind::TfDecodeRaw => {
            let (dtype, little_endian) = (result_dtype(node)?, node.get(keys::LITTLE_ENDIAN)?);
            ensure!(dtype.is_plain(), "bytes cannot be decoded to {dtype}");
            one_result(move |inputs| decode_raw(&inputs[0], dtype, little_endian))
        }
        _ => return Ok(None),
    }))
}

fn result_dtype(node: Node) -> Result<DType> {
    node.result_dtypes()?.first().copied().ok_or_else(|| Error::invalid("the op must have a result"))
}

fn decode_wav(node: Node) -> Result<Kernel> {
    let wanted = |key| if node.get(key)? == -1 { Ok(None) } else { node.count(key).map(Some) };
    let (samples, channels) = (wanted(keys::DESIRED_SAMPLES)?, wanted(keys::DESIRED_CHANNELS)?);
    Ok(Box::new(move |inputs| {
        let (audio, rate) = wav::decode(scalar_string(&inputs[0], "contents")?, samples, channels)?;
        Ok(vec![audio, Tensor::scalar(rate.cast_signed())])
    }))
}

/// The ops for JPEG, PNG and GIF each read all three formats, and differ in the rank of their result.
fn decode_image(node: Node) -> Result<Kernel> {
    let kind = node.graph.kind(node.op);
    let request = Request {
        channels: if kind == Kind::TfDecodeGif { 3 } else { node.count(keys::CHANNELS)? },
        dtype: result_dtype(node)?,
        jpeg: if kind == Kind::TfDecodeJpeg { jpeg_options(node)? } else { jpeg::Options::default() },
        animated: kind != Kind::TfDecodeImage || node.get(keys::EXPAND_ANIMATIONS)?,
    };
    Ok(one_result(move |inputs| {
        let file = scalar_string(&inputs[0], "contents")?;
        let format = Format::of(file)?;
        let readable = kind == Kind::TfDecodeImage || (kind == Kind::TfDecodeBmp) == (format == Format::Bmp);
        ensure!(readable, "this op does not read {format} files; DecodeImage does");
        let pixels = format.decode(file, request)?;
        match (kind, pixels.shape()) {
            (Kind::TfDecodeGif, &[height, width, channels]) => pixels.reshaped(&[1, height, width, channels]),
            (Kind::TfDecodeGif | Kind::TfDecodeImage, _) if request.animated => Ok(pixels),
            (_, &[1, height, width, channels]) => pixels.reshaped(&[height, width, channels]),
            (_, &[frames, _, _, _]) => bail!("the GIF has {frames} frames, which only DecodeGif and DecodeImage read"),
            _ => Ok(pixels),
        }
    }))
}

fn decode_webp(node: Node) -> Result<Kernel> {
    let request = Request { channels: node.count(keys::CHANNELS)?, dtype: node.result_dtype()?, ..Request::default() };
    Ok(one_result(move |inputs| {
        let pixels = Format::WebP.decode(scalar_string(&inputs[0], "contents")?, request)?;
        pixels.reshaped(&[&[1], pixels.shape()].concat()[pixels.shape().len() - 3..])
    }))
}

/// `window` holds the top, the left, the height and the width.
fn cropped(image: &Tensor, window: &Tensor) -> Result<Tensor> {
    let (whole, window) = (image.shape(), sizes(window, "crop_window")?);
    let fits = |side: usize| window[side + 2] > 0 && window[side].saturating_add(window[side + 2]) <= whole[side];
    ensure!(
        window.len() == 4 && fits(0) && fits(1),
        "the window {window:?} does not lie in an image of the shape {whole:?}"
    );
    let (starts, shape) = (vec![window[0], window[1], 0], vec![window[2], window[3], whole[2]]);
    evaluate(&Prim::Slice { starts, steps: vec![1; 3], shape }, &[image])
}

fn decompress(node: Node) -> Result<Kernel> {
    /// For all the strings of a tensor together: a few bytes can stand for any number.
    const MOST_BYTES: u64 = 1 << 30;
    type Opener = for<'a> fn(&'a [u8]) -> Box<dyn Read + 'a>;
    let open = node.choice::<Opener>(
        keys::COMPRESSION_TYPE,
        &[
            ("", |bytes| Box::new(bytes)),
            ("ZLIB", |bytes| Box::new(flate2::bufread::ZlibDecoder::new(bytes))),
            ("GZIP", |bytes| Box::new(flate2::bufread::MultiGzDecoder::new(bytes))),
        ],
    )?;
    Ok(one_result(move |inputs| {
        let (mut strings, mut room) = (Vec::new(), MOST_BYTES);
        for (place, packed) in inputs[0].strings()?.iter().enumerate() {
            let mut plain = Vec::new();
            let read = open(packed).take(room + 1).read_to_end(&mut plain);
            let length =
                read.map_err(|error| Error::invalid(format!("string {place} cannot be decompressed: {error}")))?;
            ensure!(length as u64 <= room, "the strings decompress to more than {MOST_BYTES} bytes");
            room -= length as u64;
            strings.push(plain);
        }
        Tensor::from_strings(inputs[0].shape(), strings)
    }))
}

fn jpeg_options(node: Node) -> Result<jpeg::Options> {
    let ratio = node.count(keys::RATIO)?;
    ensure!([1, 2, 4, 8].contains(&ratio), "`ratio` must be 1, 2, 4 or 8, not {ratio}");
    Ok(jpeg::Options {
        ratio,
        accurate: node.choice(keys::DCT_METHOD, &[("", false), ("INTEGER_FAST", false), ("INTEGER_ACCURATE", true)])?,
        fancy_upscaling: node.get(keys::FANCY_UPSCALING)?,
        recover_truncated: node.get(keys::TRY_RECOVER_TRUNCATED)?,
    })
}

/// The numbers that each string spells, along a new last axis.
fn decode_raw(input: &Tensor, dtype: DType, little_endian: bool) -> Result<Tensor> {
    let strings = input.strings()?;
    let length = strings.first().map_or(0, Vec::len);
    if let Some(other) = strings.iter().find(|other| other.len() != length) {
        bail!("all strings must have one length, but have {length} and {} bytes", other.len());
    }
    ensure!(length.is_multiple_of(dtype.size()), "{length} bytes are not a whole number of {dtype} values");
    let mut bytes = strings.concat();
    if little_endian != cfg!(target_endian = "little") {
        bytes.chunks_exact_mut(dtype.size() >> u8::from(dtype.is_complex())).for_each(<[u8]>::reverse);
    }
    Tensor::from_buffer(dtype, &[input.shape(), &[length / dtype.size()]].concat(), Buffer::copy_of(&bytes))
}
