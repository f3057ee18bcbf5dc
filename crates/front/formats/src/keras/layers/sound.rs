//! Layers that turn sound into spectrograms.

use std::f64::consts::{LN_10, TAU};

use tenrace_ir::{Kind, Value, tf};
use tenrace_tensor::{DType, Result, Tensor, ensure};

use super::convolutions::{Padding, Window};
use crate::keras::builder::Index;
use crate::keras::call::Call;

/// Keras keeps a square root and a logarithm away from zero by this.
const EPSILON: f64 = 1e-7;
/// The weights of the mel bands are made from settings alone, so a small file could ask for any number.
const MOST_MEL_WEIGHTS: usize = 1 << 26;

/// A raised cosine of so many `taps`, in the middle of `length` zeros. `mean` is 0.5 for Hann's, and 0.54 for Hamming's.
fn raised_cosine(mean: f64, taps: usize, length: usize) -> Vec<f64> {
    // TensorFlow's periodic window is periodic only at an even length.
    let period = (taps - taps % 2) as f64;
    let mut window = vec![0.0; length];
    for (tap, weight) in window[(length - taps) / 2..][..taps].iter_mut().enumerate() {
        *weight = if taps == 1 { 1.0 } else { mean - (1.0 - mean) * (TAU * tap as f64 / period).cos() };
    }
    window
}

/// The weight of each of so many `bins` in each mel band. Bands are triangles, evenly spaced on the mel scale.
fn mel_weights(call: &Call, bins: usize, bands: usize) -> Result<Tensor> {
    let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
    let nyquist = call.number("sampling_rate", 16_000.0)? / 2.0;
    let (lowest, highest) = (mel(call.number("min_freq", 20.0)?), mel(call.number("max_freq", nyquist.floor())?));
    let spacing = (highest - lowest) / (bands + 1) as f64;
    let mut weights = vec![0.0; bins * bands];
    for (bin, row) in weights.chunks_mut(bands).enumerate().skip(1) {
        let place = (mel(nyquist * bin as f64 / (bins - 1) as f64) - lowest) / spacing;
        for (band, weight) in row.iter_mut().enumerate() {
            *weight = (1.0 - (place - (band + 1) as f64).abs()).max(0.0);
        }
    }
    Tensor::new(&[bins, bands], &weights)
}

/// The magnitudes of `sound`, which is `[batch, sample]`, as `[batch, frame, bin]`. Frames are centred on their steps.
fn magnitudes(call: &mut Call, sound: Value, length: usize) -> Result<Value> {
    let (taps, step) = (call.counts("sequence_length", 1, Some(length as i64))?[0], call.count("sequence_stride")?);
    ensure!(taps as usize <= length, "its 'sequence_length' is more than its 'fft_length'");
    let window = match call.read("window", "a name", serde_json::Value::as_str)? {
        None => vec![1.0; length],
        Some("hann") => raised_cosine(0.5, taps as usize, length),
        Some("hamming") => raised_cosine(0.54, taps as usize, length),
        Some(_) => return call.unsupported("window"),
    };
    let window = call.constant(Tensor::vector(&window));
    let window = call.cast_like(window, sound)?;

    let half = length as i32 / 2;
    let padded = call.build(tf::MirrorPad(sound, Tensor::new(&[2, 2], &[0, 0, half, half])?, "REFLECT"))?;
    let padded = call.expand(padded, -1)?;
    let frames = Window::plain(length as i64, step as i64, Padding::Valid).patches(call, padded)?;
    let (mut dims, dtype) = (call.dims(frames)?, call.dtype(sound));
    let complex = if dtype == DType::F64 { DType::C128 } else { DType::C64 };
    let spectrum = call.build(tf::RFFT(tf::Mul(frames, window), vec![length as i64]).tcomplex(complex))?;
    let magnitudes = call.build(tf::ComplexAbs(spectrum).tout(dtype))?;
    dims[2] = length / 2 + 1;
    Ok(call.with_dims(magnitudes, &dims))
}

/// `power` in decibels, which go down to a fixed depth below the loudest of the whole batch.
fn decibels(call: &mut Call, power: Value) -> Result<Value> {
    let least = call.number("min_power", 1e-10)?;
    let reference = 10.0 * call.number("ref_power", 1.0)?.abs().max(least).log10();
    let levels = call.build(tf::Sub(tf::Mul(tf::Log(tf::Maximum(power, least)), 10.0 / LN_10), reference))?;
    let (loudest, depth) = (call.reduce(Kind::TfMax, levels, vec![0, 1, 2], true)?, call.number("top_db", 80.0)?);
    call.build(tf::Maximum(levels, tf::Sub(loudest, depth)))
}

pub fn mel_spectrogram(call: &mut Call) -> Result<Value> {
    let (sound, compute) = (call.raw_input()?.value, call.policy.compute);
    call.dims_of_rank(sound, 2)?;
    let sound = call.cast(sound, if compute == DType::F64 { compute } else { DType::F32 })?;
    let (length, bands) = (call.count("fft_length")?, call.count("num_mel_bins")?);
    let bins = length / 2 + 1;
    ensure!(bins.saturating_mul(bands) <= MOST_MEL_WEIGHTS, "its bands have more than {MOST_MEL_WEIGHTS} weights");

    let (magnitudes, exponent) = (magnitudes(call, sound, length)?, call.number("mag_exp", 2.0)?);
    let powers = call.build(tf::Pow(magnitudes, exponent))?;
    let weights = mel_weights(call, bins, bands)?;
    let weights = call.constant(weights);
    let weights = call.cast_like(weights, sound)?;
    let mut y = call.product(powers, weights)?;
    if call.flag("power_to_db", true)? {
        y = decibels(call, y)?;
    }
    call.ignore(&["min_power", "ref_power", "top_db"]);
    let y = call.move_axis(y, 1, 2)?;
    call.cast(y, compute)
}

/// The spectrogram of `sound`, which is `[batch, sample, 1]`, as `[batch, frame, bin]`. The transform is a convolution,
/// whose weights can be trained.
fn spectrogram(call: &mut Call, sound: Value) -> Result<Value> {
    // These only decide what the weights start as.
    call.ignore(&["window", "periodic", "scaling"]);
    let taps = call.count("frame_length")? as i64;
    let bins = call.counts("fft_length", 1, Some((taps as u64).next_power_of_two() as i64))?[0] as usize / 2 + 1;
    let window = Window::plain(taps, call.counts("frame_step", 1, Some(taps / 2))?[0], Padding::of(call)?);
    let mode = call.text("mode", "log")?;
    let mut part = |name: &'static str| {
        let kernel = call.weight(name, &window.kernel([1, bins]))?;
        window.convolve(call, sound, kernel)
    };
    if mode == "real" || mode == "imag" {
        return part("kernel");
    }
    let (real, imaginary) = (part("real kernel")?, part("imaginary kernel")?);
    let power = tf::AddV2(tf::Square(real), tf::Square(imaginary));
    match mode {
        "angle" => call.build(tf::Atan2(imaginary, real)),
        "stft" => call.concatenate(&[real, imaginary], 2),
        // Each bin but the first and the last also stands for its mirror image.
        "psd" => {
            let power = call.build(power)?;
            let inner = call.index_axis(power, 2, Index::between(1, -1))?;
            let mirrored = call.pad(inner, &[[0, 0], [0, 0], [1, 1]])?;
            call.build(tf::AddV2(power, mirrored))
        }
        "magnitude" => call.build(tf::Sqrt(tf::Maximum(power, EPSILON))),
        "log" => call.build(tf::Log(tf::Sqrt(tf::Maximum(power, EPSILON)))),
        _ => call.unsupported("mode"),
    }
}

/// Each channel has a spectrogram of its own.
pub fn stft_spectrogram(call: &mut Call) -> Result<Value> {
    let (x, has_channels_first) = (call.float_input()?, call.has_channels_first()?);
    call.dims_of_rank(x, 3)?;
    let channels = if has_channels_first { x } else { call.move_axis(x, 2, 1)? };
    let channels = call.expand(channels, -1)?;
    let y = super::wrappers::for_each_step(call, channels, spectrogram)?;
    // It is now `[batch, channel, frame, bin]`.
    if call.flag("expand_dims", false)? {
        return if has_channels_first { Ok(y) } else { call.move_axis(y, 1, -1) };
    }
    let sizes = call.sizes(y)?;
    let (by_frame, features) = (call.move_axis(y, 2, 1)?, call.scaled(sizes[1], sizes[3], 0)?);
    let y = call.reshape(by_frame, &[sizes[0], sizes[2], features])?;
    if has_channels_first { call.move_axis(y, 1, 2) } else { Ok(y) }
}
