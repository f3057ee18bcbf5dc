//! PNG, with libpng's conversions between channels and depths.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, DeflateCompression, Encoder, Transformations};
use tenrace_tensor::{DType, Result, Tensor, bail};

use super::{blank, damaged};

/// The parts of red, green and blue in gray, out of 2^15.
const LUMA: [u32; 3] = [9797, 19234, 3737];

/// The pixels as uint16 if `wide`, else as uint8.
pub(super) fn decode(file: &[u8], channels: usize, wide: bool) -> Result<Tensor> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(damaged)?;
    let (info, (color, depth)) = (reader.info(), reader.output_color_type());
    let (height, width, held, deep) =
        (info.height as usize, info.width as usize, color.samples(), depth == BitDepth::Sixteen);
    // Unasked, only a palette's transparency becomes a channel.
    let own = if info.color_type == ColorType::Indexed { held } else { info.color_type.samples() };
    let channels = if channels == 0 { own } else { channels };
    // TensorFlow takes an added alpha from the depth in the file, even where that is below 8 bits.
    let opaque = u16::MAX >> (16 - info.bit_depth as u8);
    // libpng passes over a gamma that is near 1.
    let gamma = info.gamma().map(|gamma| f64::from(gamma.into_scaled()) / 1e5);
    let gamma = gamma.filter(|&gamma| gamma > 0.0 && gamma.max(gamma.recip()) > 1.05);
    let turns_gray = channels < 3 && held >= 3;
    let curves = gamma.filter(|_| turns_gray).map(|gamma| Curves::new(gamma, deep, wide));

    let mut stored = blank(if deep { DType::U16 } else { DType::U8 }, &[height, width, held])?;
    reader.next_frame(stored.bytes_mut()).map_err(damaged)?;
    if channels == held && !deep && !wide {
        return Ok(stored);
    }
    let mut image = blank(if wide { DType::U16 } else { DType::U8 }, &[height, width, channels])?;
    let (stored_size, size) = (stored.dtype().size(), image.dtype().size());
    let pixels = image.bytes_mut().chunks_exact_mut(channels * size);
    for (pixel, stored) in pixels.zip(stored.bytes().chunks_exact(held * stored_size)) {
        let sample =
            |at: usize| if deep { u16::from_be_bytes([stored[2 * at], stored[2 * at + 1]]) } else { stored[at].into() };
        let rgb = if held < 3 { [sample(0); 3] } else { [0, 1, 2].map(sample) };
        let alpha = if held.is_multiple_of(2) { sample(held - 1) } else { opaque };
        let samples = if channels < 3 {
            [gray(rgb, deep, curves.as_ref()), alpha, 0, 0]
        } else {
            [rgb[0], rgb[1], rgb[2], alpha]
        };
        for (bytes, sample) in pixel.chunks_exact_mut(size).zip(samples) {
            let full = if deep { sample } else { sample * 257 };
            if wide { bytes.copy_from_slice(&full.to_ne_bytes()) } else { bytes[0] = (full >> 8) as u8 }
        }
    }
    Ok(image)
}

/// A file of uint8 or uint16 `samples`, which are rows by columns by channels. `level` is zlib's, or -1 for its usual one.
pub fn encode(samples: &[u8], dtype: DType, [height, width, channels]: [usize; 3], level: i64) -> Result<Vec<u8>> {
    let colors = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
    let Some(&color) = colors.get(channels.wrapping_sub(1)) else { bail!("a PNG has 1 to 4 channels, not {channels}") };
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width.try_into().map_err(damaged)?, height.try_into().map_err(damaged)?);
    encoder.set_color(color);
    encoder.set_deflate_compression(match level {
        -1 => DeflateCompression::Level(6),
        0 => DeflateCompression::NoCompression,
        1..=9 => DeflateCompression::Level(level as u8),
        _ => bail!("`compression` must be from -1 to 9, not {level}"),
    });
    let (depth, stored) = match dtype {
        DType::U8 => (BitDepth::Eight, samples.to_vec()),
        DType::U16 => (
            BitDepth::Sixteen,
            samples.as_chunks().0.iter().flat_map(|&it| u16::from_ne_bytes(it).to_be_bytes()).collect(),
        ),
        _ => bail!("a PNG holds uint8 or uint16, not {dtype}"),
    };
    encoder.set_depth(depth);
    let mut writer = encoder.write_header().map_err(damaged)?;
    writer.write_image_data(&stored).and_then(|()| writer.finish()).map_err(damaged)?;
    Ok(file)
}

/// libpng rounds 16-bit samples, and truncates 8-bit ones. Given a gamma, it weighs amounts of light, and rounds.
fn gray(rgb: [u16; 3], deep: bool, curves: Option<&Curves>) -> u16 {
    const HALF: u32 = 1 << 14;
    let weigh = |rgb: [u16; 3], rounding: u32| {
        let sum: u32 = rgb.into_iter().zip(LUMA).map(|(sample, part)| u32::from(sample) * part).sum();
        ((sum + rounding) >> 15) as u16
    };
    match curves {
        Some(Curves { to_light, from_light, dropped_bits }) if rgb != [rgb[0]; 3] => {
            let light = rgb.map(|sample| to_light[usize::from(sample >> dropped_bits)]);
            from_light[usize::from(weigh(light, HALF) >> dropped_bits)]
        }
        _ => weigh(rgb, if deep { HALF } else { 0 }),
    }
}

/// Tables from samples to linear light and back.
struct Curves {
    to_light: Vec<u16>,
    from_light: Vec<u16>,
    /// The low bits of a value that do not count in looking it up.
    dropped_bits: u32,
}

impl Curves {
    fn new(gamma: f64, deep: bool, wide: bool) -> Curves {
        let white = if deep { u16::MAX } else { u8::MAX.into() };
        // On the way from 16 bits to 8, libpng's tables take 11.
        let dropped_bits = if deep && !wide { 5 } else { 0 };
        let last = white >> dropped_bits;
        let table = |exponent: f64| {
            let entry = |index: u16| f64::from(white) * (f64::from(index) / f64::from(last)).powf(exponent);
            Vec::from_iter((0..=last).map(|index| entry(index).round() as u16))
        };
        Curves { to_light: table(gamma.recip()), from_light: table(gamma), dropped_bits }
    }
}
