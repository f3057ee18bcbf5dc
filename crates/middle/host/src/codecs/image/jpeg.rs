//! JPEG. The standard leaves rounding and the upsampling of color open, so TensorFlow's pixels take TensorFlow's
//! decoder, libjpeg-turbo. MozJPEG has that decoder, and builds with a C compiler alone.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::panic::{self, AssertUnwindSafe};

use mozjpeg::decompress::DctMethod;
use mozjpeg::{ColorSpace, Compress, Decompress, Marker, PixelDensity, PixelDensityUnit};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use super::{blank, check_size, damaged};

/// Each scan of a progressive file is a pass over the whole image, and can take a few bytes. Encoders write about ten.
const MOST_SCANS: usize = 256;
const EXIF_MARKER: Marker = Marker::APP(1);
const ADOBE_MARKER: Marker = Marker::APP(14);

/// The attributes of TensorFlow's DecodeJpeg. The defaults are those that its other ops decode JPEG with.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// What the sides are divided by: 1, 2, 4 or 8.
    pub ratio: usize,
    /// Whether to use the accurate inverse transform, in place of the fast one.
    pub accurate: bool,
    /// Whether to interpolate subsampled color, rather than repeat it.
    pub fancy_upscaling: bool,
    /// Whether a file that is cut short gives the pixels that it has.
    pub recover_truncated: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { ratio: 1, accurate: false, fancy_upscaling: true, recover_truncated: false }
    }
}

/// What a file says before its pixels.
pub struct Header {
    /// Its height, width and channels.
    pub shape: [usize; 3],
    pub is_cmyk: bool,
    /// Its EXIF data, which decoding takes no account of.
    pub exif: Option<Vec<u8>>,
}

pub fn header(file: &[u8]) -> Result<Header> {
    catching(|| {
        let decoder = Decompress::builder().with_markers(&[EXIF_MARKER]).from_mem(file).map_err(damaged)?;
        let exif = decoder.markers().find_map(|marker| marker.data.strip_prefix(b"Exif\0\0"));
        let shape = [decoder.height(), decoder.width(), decoder.components().len()];
        Ok(Header { shape, is_cmyk: shape[2] == 4, exif: exif.map(Vec::from) })
    })
}

/// Like TensorFlow, this forgives faults in a whole file, but not that a file is cut short.
pub(super) fn decode(file: &[u8], channels: usize, options: Options) -> Result<Tensor> {
    ensure!([1, 2, 4, 8].contains(&options.ratio), "ratio must be 1, 2, 4 or 8, not {}", options.ratio);
    ensure!(count_scans(file) <= MOST_SCANS, "it has more than {MOST_SCANS} scans");
    if options.recover_truncated {
        // At the end of its input, the library makes up an end marker.
        return catching(|| decode_from(file, channels, options));
    }
    let is_cut = Cell::new(false);
    let pixels = catching(|| decode_from(file.chain(BufReader::new(PastTheEnd(&is_cut))), channels, options));
    ensure!(!is_cut.get(), "it is cut short");
    pixels
}

/// The attributes of TensorFlow's EncodeJpeg.
#[derive(Clone)]
pub struct Encoding {
    pub quality: i64,
    pub is_progressive: bool,
    pub optimizes: bool,
    pub halves_chroma: bool,
    /// Pixels across and down, to a centimetre if `is_metric` and otherwise to an inch.
    pub density: [u16; 2],
    pub is_metric: bool,
    pub xmp: Vec<u8>,
}

/// A file of a uint8 image with 1 or 3 channels.
pub fn encode(image: &Tensor, encoding: &Encoding) -> Result<Vec<u8>> {
    const XMP_NAMESPACE: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";
    let &[height @ (1..), width @ (1..), channels @ (1 | 3)] = image.shape() else {
        bail!("the image must have rows, columns and 1 or 3 channels, but has the shape {:?}", image.shape())
    };
    ensure!((0..=100).contains(&encoding.quality), "`quality` must be from 0 to 100, not {}", encoding.quality);
    let samples = image.values::<u8>()?;
    catching(|| {
        let mut encoder = Compress::new(if channels == 1 { ColorSpace::JCS_GRAYSCALE } else { ColorSpace::JCS_RGB });
        // This makes MozJPEG encode as libjpeg-turbo does.
        encoder.set_fastest_defaults();
        encoder.set_size(width, height);
        encoder.set_quality(encoding.quality as f32);
        encoder.set_optimize_coding(encoding.optimizes);
        let unit = if encoding.is_metric { PixelDensityUnit::Centimeters } else { PixelDensityUnit::Inches };
        encoder.set_pixel_density(PixelDensity { unit, x: encoding.density[0], y: encoding.density[1] });
        if channels == 3 && !encoding.halves_chroma {
            encoder.set_chroma_sampling_pixel_sizes((1, 1), (1, 1));
        }
        if encoding.is_progressive {
            encoder.set_progressive_mode();
        }
        let mut rows = encoder.start_compress(Vec::new()).map_err(damaged)?;
        if !encoding.xmp.is_empty() {
            rows.write_marker(Marker::APP(1), &[XMP_NAMESPACE, &encoding.xmp].concat());
        }
        rows.write_scanlines(samples).and_then(|()| rows.finish()).map_err(damaged)
    })
}

/// Fails every read, and notes that there was one.
struct PastTheEnd<'a>(&'a Cell<bool>);

impl Read for PastTheEnd<'_> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.set(true);
        Err(io::ErrorKind::InvalidData.into())
    }
}

/// The library reports an error by unwinding with its message. That is no panic, and prints nothing.
fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| match payload.downcast::<String>() {
        Ok(message) => Err(damaged(message.trim_start_matches("libjpeg fatal error:"))),
        Err(_) => Err(Error::invalid("it is damaged")),
    })
}

fn decode_from(file: impl BufRead, channels: usize, options: Options) -> Result<Tensor> {
    let mut decoder = Decompress::builder().with_markers(&[ADOBE_MARKER]).from_reader(file).map_err(damaged)?;
    let held = decoder.components().len();
    // A progressive file is held at its full size, whatever the ratio.
    check_size(&[decoder.height(), decoder.width(), held])?;
    let (space, samples) = match (channels, held) {
        (1, 4) => bail!("it is in CMYK, which decodes to 3 channels only"),
        (1, _) | (0, 1) => (ColorSpace::JCS_GRAYSCALE, 1),
        (_, 4) => (ColorSpace::JCS_CMYK, 4),
        _ => (ColorSpace::JCS_RGB, 3),
    };
    let is_adobe = decoder.markers().any(|marker| marker.data.starts_with(b"Adobe"));
    decoder.scale((8 / options.ratio) as u8);
    decoder.dct_method(if options.accurate { DctMethod::IntegerSlow } else { DctMethod::IntegerFast });
    decoder.do_fancy_upsampling(options.fancy_upscaling);

    let mut rows = decoder.to_colorspace(space).map_err(damaged)?;
    let mut image = blank(DType::U8, &[rows.height(), rows.width(), samples])?;
    rows.read_scanlines_into(image.bytes_mut()).map_err(damaged)?;
    if space == ColorSpace::JCS_CMYK { cmyk_to_rgb(&image, is_adobe) } else { Ok(image) }
}

/// Adobe's files are inverted: they hold how much light each ink lets through.
fn cmyk_to_rgb(cmyk: &Tensor, is_inverted: bool) -> Result<Tensor> {
    let light = |ink: u8| u32::from(if is_inverted { ink } else { u8::MAX - ink });
    let mut rgb = blank(DType::U8, &[cmyk.shape()[0], cmyk.shape()[1], 3])?;
    for (inks, pixel) in cmyk.bytes().chunks_exact(4).zip(rgb.bytes_mut().chunks_exact_mut(3)) {
        for (sample, &ink) in pixel.iter_mut().zip(inks) {
            *sample = (light(ink) * light(inks[3]) / 255) as u8;
        }
    }
    Ok(rgb)
}

/// Up to the end marker. Segments are stepped over, since a thumbnail has markers of its own.
fn count_scans(file: &[u8]) -> usize {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: u8 = 0xd9;
    let mut scans = 0;
    let mut rest = file;
    while let Some(place) = rest.iter().position(|&byte| byte == 0xff) {
        let skipped = match rest[place + 1..] {
            [END_OF_IMAGE, ..] => break,
            // These markers have a length. Lower codes are no segments, and the decoder may pass over them.
            [code @ (0xc0..=0xcf | START_OF_SCAN..=0xfe), high, low, ..] => {
                scans += usize::from(code == START_OF_SCAN);
                2 + usize::from(u16::from_be_bytes([high, low]))
            }
            _ => 1,
        };
        rest = rest.get(place + skipped..).unwrap_or_default();
    }
    scans
}
