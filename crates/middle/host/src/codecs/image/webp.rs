//! WebP.

use std::io::Cursor;

use image_webp::WebPDecoder;
use tenrace_tensor::{DType, Result, Tensor};

use super::{blank, damaged};

/// An animation has its frames in front: all of them if `animated`, or else the first.
pub(super) fn decode(file: &[u8], channels: usize, animated: bool) -> Result<Tensor> {
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(damaged)?;
    let ((width, height), held) = (decoder.dimensions(), 3 + usize::from(decoder.has_alpha()));
    let frames = decoder.is_animated().then(|| if animated { decoder.num_frames() as usize } else { 1 });
    // TensorFlow draws every animation on a canvas with alpha.
    let channels = if channels > 0 { channels } else { frames.map_or(held, |_| 4) };
    let shape = |channels| Vec::from_iter(frames.into_iter().chain([height as usize, width as usize, channels]));
    let mut stored = blank(DType::U8, &shape(held))?;
    for frame in stored.bytes_mut().chunks_exact_mut(height as usize * width as usize * held) {
        if frames.is_some() { decoder.read_frame(frame).map(drop) } else { decoder.read_image(frame) }
            .map_err(damaged)?;
    }
    let mut image = blank(DType::U8, &shape(channels))?;
    for (pixel, stored) in image.bytes_mut().chunks_exact_mut(channels).zip(stored.bytes().chunks_exact(held)) {
        pixel.iter_mut().zip(stored.iter().chain(&[u8::MAX])).for_each(|(sample, &value)| *sample = value);
    }
    Ok(image)
}
