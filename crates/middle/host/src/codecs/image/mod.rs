//! Decoding and encoding images. Pixels are rows by columns by channels, of uint8 or uint16; animations have frames in front.

mod bmp;
mod gif;
pub mod jpeg;
pub mod png;
mod webp;

use std::fmt::Display;

use tenrace_tensor::{DType, Element, Error, Result, Tensor, bail, ensure};

/// The most numbers that a file may decode to: a few bytes can claim any size.
const MOST_SAMPLES: usize = 1 << 28;

/// The file formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jpeg,
    Png,
    Gif,
    Bmp,
    WebP,
}

/// What is wanted of an image.
#[derive(Clone, Copy)]
pub struct Request {
    /// 1, 3 or 4; or 0 for as many as the file has.
    pub channels: usize,
    /// uint8, uint16, or float32 from 0 to 1.
    pub dtype: DType,
    pub jpeg: jpeg::Options,
    /// Whether to decode the frames of a GIF after the first.
    pub animated: bool,
}

impl Default for Request {
    fn default() -> Request {
        Request { channels: 0, dtype: DType::U8, jpeg: jpeg::Options::default(), animated: true }
    }
}

impl Format {
    /// The format that the first bytes of `file` announce.
    pub fn of(file: &[u8]) -> Result<Format> {
        Ok(match file {
            [0xff, 0xd8, 0xff, ..] => Format::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Format::Png,
            [b'G', b'I', b'F', b'8', ..] => Format::Gif,
            [b'B', b'M', ..] => Format::Bmp,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Format::WebP,
            _ => bail!("these {} bytes are not a JPEG, PNG, GIF, BMP or WebP file", file.len()),
        })
    }

    /// The pixels of a file in this format. Only a GIF and an animated WebP have an axis of frames.
    pub fn decode(self, file: &[u8], request: Request) -> Result<Tensor> {
        let Request { channels, dtype, animated, .. } = request;
        let possible: &[usize] = match self {
            Format::Jpeg => &[0, 1, 3],
            Format::Png => &[0, 1, 3, 4],
            Format::Gif => &[0, 3],
            Format::Bmp | Format::WebP => &[0, 3, 4],
        };
        ensure!(possible.contains(&channels), "channels must be one of {possible:?} for {self}, but is {channels}");
        let pixels = match self {
            Format::Jpeg => jpeg::decode(file, channels, request.jpeg),
            Format::Png => png::decode(file, channels, dtype != DType::U8),
            Format::Gif => gif::decode(file, animated),
            Format::Bmp => bmp::decode(file, channels),
            Format::WebP => webp::decode(file, channels, animated),
        };
        in_dtype(pixels.map_err(|error| error.within(format_args!("the {self} file cannot be decoded")))?, dtype)
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

/// Fails unless an image of this shape has some pixels, and not too many.
pub fn check_size(shape: &[usize]) -> Result<()> {
    let samples = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    ensure!(samples > 0, "it has no pixels");
    ensure!(samples <= MOST_SAMPLES, "its shape {shape:?} has more than {MOST_SAMPLES} values");
    Ok(())
}

/// Black pixels, if they are not too many.
fn blank(dtype: DType, shape: &[usize]) -> Result<Tensor> {
    check_size(shape).and_then(|()| Tensor::zeros(dtype, shape))
}

/// A library's complaint about a file.
fn damaged(error: impl Display) -> Error {
    Error::invalid(error.to_string().trim())
}

fn in_dtype(pixels: Tensor, dtype: DType) -> Result<Tensor> {
    fn map<T: Element, U: Element>(from: &Tensor, each: impl Fn(T) -> U) -> Result<Tensor> {
        let mut to = Tensor::zeros(U::DTYPE, from.shape())?;
        to.values_mut()?.iter_mut().zip(from.values()?).for_each(|(slot, &sample)| *slot = each(sample));
        Ok(to)
    }
    match (pixels.dtype(), dtype) {
        (from, to) if from == to => Ok(pixels),
        (DType::U8, DType::U16) => map(&pixels, |sample: u8| u16::from(sample) << 8),
        (DType::U8, DType::F32) => map(&pixels, |sample: u8| f32::from(sample) * 255f32.recip()),
        (DType::U16, DType::F32) => map(&pixels, |sample: u16| f32::from(sample) * 65535f32.recip()),
        _ => bail!("images decode to uint8, uint16 or float32, not {dtype}"),
    }
}
