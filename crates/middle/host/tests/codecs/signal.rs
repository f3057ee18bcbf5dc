use tenrace_host::codecs::audio::{Cepstrum, Spectrogram};
use tenrace_host::codecs::{fourier, wav};
use tenrace_pool::Pool;
use tenrace_tensor::{Complex32, Tensor};

use crate::{assert_fails, assert_near};

fn complex(shape: &[usize], parts: &[(f32, f32)]) -> Tensor {
    Tensor::new(shape, &Vec::from_iter(parts.iter().map(|&(re, im)| Complex32::new(re, im)))).unwrap()
}

#[test]
fn complex_transforms() {
    let pool = Pool::new(1);
    let (signal, spectrum) =
        ([1.0, 2.0, 3.0, 5.0].map(|re| (re, 1.0)), [(11.0, 4.0), (-3.0, 0.0), (-5.0, 0.0), (1.0, 0.0)]);
    let (signal, spectrum) = (complex(&[2, 2], &signal), complex(&[2, 2], &spectrum));
    assert_eq!(fourier::complex(&signal, 2, false, &pool).unwrap().values::<Complex32>(), spectrum.values());
    assert_eq!(fourier::complex(&spectrum, 2, true, &pool).unwrap().values::<Complex32>(), signal.values());
    assert_fails(fourier::complex(&signal, 3, false, &pool), "at least 3");
}

#[test]
fn real_transforms() {
    let pool = Pool::new(1);
    let signal = Tensor::vector(&[1f32, 2.0, 3.0, 4.0, 99.0]);
    let expected = complex(&[3], &[(10.0, 0.0), (-2.0, 2.0), (-2.0, 0.0)]);
    assert_eq!(fourier::from_real(&signal, &[4], &pool).unwrap().values::<Complex32>(), expected.values());
    assert_fails(fourier::from_real(&signal, &[6], &pool), "fft_length");
    let stray = complex(&[3], &[(10.0, 7.0), (-2.0, 2.0), (-2.0, 7.0)]);
    assert_near(&fourier::to_real(&stray, &[4], &pool).unwrap(), &[4], &[1.0, 2.0, 3.0, 4.0], 1e-6);

    let grid = Tensor::new(&[3, 4], &Vec::from_iter((0..12).map(f64::from))).unwrap();
    let back = fourier::to_real(&fourier::from_real(&grid, &[2, 3], &pool).unwrap(), &[2, 3], &pool).unwrap();
    assert_near(&back, &[2, 3], &[0.0, 1.0, 2.0, 4.0, 5.0, 6.0], 1e-12);
}

#[test]
fn a_batch_that_threads_share_has_the_transform_of_each_line() {
    let (lines, length) = (300, 200);
    let samples = Vec::from_iter((0..lines * length).map(|index| (index * index % 97) as f32));
    let pool = Pool::new(3);
    let spectra = fourier::from_real(&Tensor::new(&[lines, length], &samples).unwrap(), &[length], &pool).unwrap();
    for (line, bins) in samples.chunks(length).zip(spectra.values::<Complex32>().unwrap().chunks(length / 2 + 1)) {
        let alone = fourier::from_real(&Tensor::vector(line), &[length], &pool).unwrap();
        assert_eq!(alone.values::<Complex32>().unwrap(), bins);
    }
    let back = fourier::to_real(&spectra, &[length], &pool).unwrap();
    assert_near(&back, &[lines, length], &Vec::from_iter(samples.into_iter().map(f64::from)), 1e-3);
}

#[test]
fn spectrograms() {
    // The window is 0, 0.5, 1, 0.5.
    let audio = Tensor::new(&[5, 2], &[1f32, 0.0, 1.0, 0.0, 1.0, 3.0, 1.0, 0.0, 1.0, 0.0]).unwrap();
    let of = |window, squared| Spectrogram { window, stride: 1, squared }.of(&audio);
    let expected = [2.0, 1.0, 0.0, 2.0, 1.0, 0.0, 3.0, 3.0, 3.0, 1.5, 1.5, 1.5];
    assert_near(&of(4, false).unwrap(), &[2, 2, 3], &expected, 1e-6);
    assert_near(&of(4, true).unwrap(), &[2, 2, 3], &expected.map(|size| size * size), 1e-6);
    assert_eq!(of(6, true).unwrap().shape(), [2, 0, 5]);
    assert_fails(of(1, true), "window_size");
}

#[test]
fn cepstra() {
    let powers = Tensor::new(&[1, 1, 9], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]).unwrap();
    let of = |coefficients| Cepstrum { lowest: 20.0, highest: 4000.0, bands: 3, coefficients }.of(&powers, 8000);
    assert_near(&of(3).unwrap(), &[1, 1, 3], &[2.869821, -1.014103, 0.006377], 1e-5);
    assert_fails(of(4), "dct_coefficient_count");
}

#[test]
fn wav_files() {
    let format = b"fmt \x10\0\0\0\x01\0\x02\0\x40\x1f\0\0\0\x7d\0\0\x04\0\x10\0";
    let file = [b"RIFF\0\0\0\0WAVEJUNK\x01\0\0\0a\0", &format[..], b"data\x04\0\0\0\0\x40\0\x80"].concat();
    let (audio, rate) = wav::decode(&file, None, None).unwrap();
    assert_eq!((audio, rate), (Tensor::new(&[1, 2], &[0.5f32, -1.0]).unwrap(), 8000));
    assert_near(&wav::decode(&file, Some(2), Some(3)).unwrap().0, &[2, 3], &[0.5, -1.0, -1.0, 0.0, 0.0, 0.0], 0.0);
    assert!((0..file.len()).all(|length| wav::decode(&file[..length], None, None).is_err()));
}
