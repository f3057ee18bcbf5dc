//! A WAV file as samples.

use hound::{SampleFormat, WavReader};
use tenrace_tensor::{DType, Error, Result, Tensor, bail};

use crate::arrays;

pub fn is_wav(bytes: &[u8]) -> bool {
    bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WAVE")
}

/// The samples in the first of the usual layouts that `dims` admits. Integers get the range of 16 bits.
pub fn sound(bytes: &[u8], dtype: DType, dims: Option<&[Option<usize>]>, note: impl Fn(String)) -> Result<Tensor> {
    let (audio, spec) =
        decode(bytes).map_err(|error| Error::invalid(format!("the WAV file cannot be read: {error}")))?;
    let (channels, rate) = (usize::from(spec.channels), spec.sample_rate);
    let samples = audio.len() / channels;
    let shapes: [&[usize]; 4] = [&[samples], &[1, samples], &[samples, channels], &[1, samples, channels]];
    let fits = |shape: &&[usize]| {
        let admits =
            |dims: &[Option<usize>]| dims.iter().zip(*shape).all(|(dim, size)| dim.is_none_or(|dim| dim == *size));
        shape.iter().product::<usize>() == audio.len()
            && dims.is_none_or(|dims| dims.len() == shape.len() && admits(dims))
    };
    let Some(shape) = shapes.into_iter().find(fits) else {
        bail!("its {samples} samples in {channels} channels do not fit the input; cut it, or mix it to one channel");
    };
    note(format!("it has {rate} samples a second, and is not resampled"));
    let level = |x: f64| if dtype.is_float() { x } else { (x * 32768.0).round().clamp(-32768.0, 32767.0) };
    arrays::convert(Tensor::new(shape, &Vec::from_iter(audio.into_iter().map(level)))?, dtype)
}

/// The samples of all channels in turn, from -1 to 1.
fn decode(bytes: &[u8]) -> hound::Result<(Vec<f64>, hound::WavSpec)> {
    let reader = WavReader::new(bytes)?;
    let spec = reader.spec();
    let step = 0.5f64.powi(i32::from(spec.bits_per_sample) - 1);
    let audio: hound::Result<_> = match spec.sample_format {
        SampleFormat::Float => reader.into_samples::<f32>().map(|sample| sample.map(f64::from)).collect(),
        SampleFormat::Int => reader.into_samples::<i32>().map(|sample| Ok(f64::from(sample?) * step)).collect(),
    };
    Ok((audio?, spec))
}
