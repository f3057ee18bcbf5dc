//! Discrete Fourier transforms over the last axes of a tensor. Inverse transforms are scaled.
//!
//! The lines of a batch are shared among the threads. Each thread keeps its planners, so that the twiddle factors of a
//! length are computed once.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use realfft::RealFftPlanner;
use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftNum, FftPlanner};
use tenrace_pool::Pool;
use tenrace_tensor::{DType, Element, Error, Result, Tensor, bail, ensure, row_major_strides};

/// A task has lines of about so many elements in all, which take some tens of microseconds.
const ELEMENTS_PER_TASK: usize = 1 << 14;
/// A planner keeps every plan that it has made, so it is replaced after so many lengths.
const MOST_LENGTHS: usize = 16;

struct Planners<T: FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    lengths: Vec<usize>,
}

impl<T: FftNum> Planners<T> {
    fn new() -> Planners<T> {
        Planners { complex: FftPlanner::new(), real: RealFftPlanner::new(), lengths: Vec::new() }
    }

    fn for_length(&mut self, length: usize) -> &mut Planners<T> {
        if !self.lengths.contains(&length) {
            if self.lengths.len() == MOST_LENGTHS {
                *self = Planners::new();
            }
            self.lengths.push(length);
        }
        self
    }
}

/// A type of float that has transforms.
trait Real: FftNum + Element {
    /// What `plan` makes with this thread's planners, for `length`.
    fn plan<P>(length: usize, plan: impl FnOnce(&mut Planners<Self>) -> P) -> P;
}

macro_rules! reals {
    ($($ty:ty),*) => {$(
        impl Real for $ty {
            fn plan<P>(length: usize, plan: impl FnOnce(&mut Planners<$ty>) -> P) -> P {
                thread_local!(static PLANNERS: RefCell<Planners<$ty>> = RefCell::new(Planners::new()));
                PLANNERS.with_borrow_mut(|planners| plan(planners.for_length(length)))
            }
        }
    )*};
}
reals!(f32, f64);

/// Gives `work` all the `lines` of `length` elements, some at a time, with the number of the first.
fn share_lines<T: Send>(
    pool: &Pool,
    lines: &mut [T],
    length: usize,
    work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let per_task = (ELEMENTS_PER_TASK / length).max(1);
    if lines.len() <= per_task * length {
        return work(0, lines);
    }
    let tasks = Vec::from_iter(lines.chunks_mut(per_task * length).map(Mutex::new).enumerate());
    let run = |(task, lines): &(usize, Mutex<&mut [T]>)| {
        work(task * per_task, &mut lines.lock().unwrap_or_else(PoisonError::into_inner))
    };
    pool.map(&tasks, run).into_iter().collect()
}

/// Transforms the last `axes` axes of a complex tensor.
pub fn complex(input: &Tensor, axes: usize, inverse: bool, pool: &Pool) -> Result<Tensor> {
    let first = first_axis(input, axes)?;
    let mut result = input.clone();
    match input.dtype() {
        DType::C64 => transform_axes::<f32>(&mut result, first..first + axes, inverse, pool)?,
        _ => transform_axes::<f64>(&mut result, first..first + axes, inverse, pool)?,
    }
    Ok(result)
}

/// Transforms a real tensor whose last axes are cut to `lengths`. The last keeps its non-negative frequencies.
pub fn from_real(input: &Tensor, lengths: &[usize], pool: &Pool) -> Result<Tensor> {
    match input.dtype() {
        DType::F32 => forward::<f32>(input, lengths, pool),
        DType::F64 => forward::<f64>(input, lengths, pool),
        other => bail!("expected a float32 or float64 tensor, found {other}"),
    }
}

/// The inverse of [`from_real`]; `lengths` are those of the result.
pub fn to_real(input: &Tensor, lengths: &[usize], pool: &Pool) -> Result<Tensor> {
    match input.dtype() {
        DType::C64 => backward::<f32>(input, lengths, pool),
        DType::C128 => backward::<f64>(input, lengths, pool),
        other => bail!("expected a complex tensor, found {other}"),
    }
}

fn first_axis(input: &Tensor, axes: usize) -> Result<usize> {
    let shape = input.shape();
    ensure!(axes > 0 && axes <= shape.len(), "the input must be at least {axes}-dimensional, but is {shape:?}");
    Ok(shape.len() - axes)
}

/// The shapes of a signal with the batch of `input` and the given lengths, and of its spectrum.
fn signal_and_spectrum(input: &Tensor, lengths: &[usize]) -> Result<[Vec<usize>; 2]> {
    let signal = [&input.shape()[..first_axis(input, lengths.len())?], lengths].concat();
    let mut spectrum = signal.clone();
    spectrum.last_mut().into_iter().filter(|length| **length > 0).for_each(|length| *length = *length / 2 + 1);
    Ok([signal, spectrum])
}

/// The leading corner of `input` that has `shape`; none if either is empty.
fn corner(input: &Tensor, shape: &[usize]) -> Result<Option<Tensor>> {
    let fits = input.shape().iter().zip(shape).all(|(&size, &needed)| size == 0 || size >= needed);
    ensure!(fits, "fft_length needs an input of at least the shape {shape:?}, not {:?}", input.shape());
    if input.is_empty() || shape.contains(&0) {
        return Ok(None);
    }
    if input.shape() == shape {
        return Ok(Some(input.clone()));
    }
    let (mut result, size) = (Tensor::zeros(input.dtype(), shape)?, input.dtype().size());
    let (from, to, width) = (row_major_strides(input.shape()), row_major_strides(shape), shape[shape.len() - 1]);
    for (row, bytes) in result.bytes_mut().chunks_exact_mut(width * size).enumerate() {
        let start: usize = (0..shape.len()).map(|axis| row * width / to[axis] % shape[axis] * from[axis]).sum();
        bytes.copy_from_slice(&input.bytes()[start * size..][..width * size]);
    }
    Ok(Some(result))
}

fn reciprocal<T: FftNum>(length: usize) -> T {
    T::from_f64((length as f64).recip()).expect("every float converts to another")
}

fn transform_axes<T: Real>(tensor: &mut Tensor, axes: std::ops::Range<usize>, inverse: bool, pool: &Pool) -> Result<()>
where
    Complex<T>: Element,
{
    let (shape, strides) = (tensor.shape().to_vec(), row_major_strides(tensor.shape()));
    let values = tensor.values_mut::<Complex<T>>()?;
    if values.is_empty() {
        return Ok(());
    }
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    for axis in axes.filter(|&axis| shape[axis] > 1) {
        let (length, stride) = (shape[axis], strides[axis]);
        let plan = T::plan(length, |planners| planners.complex.plan_fft(length, direction));
        let scale: T = reciprocal(if inverse { length } else { 1 });
        share_lines(pool, values, length * stride, |_, blocks| {
            let mut line = vec![Complex::default(); length];
            let mut scratch = vec![Complex::default(); plan.get_inplace_scratch_len()];
            for block in blocks.chunks_exact_mut(length * stride) {
                for start in 0..stride {
                    line.iter_mut().zip(block[start..].iter().step_by(stride)).for_each(|(slot, value)| *slot = *value);
                    plan.process_with_scratch(&mut line, &mut scratch);
                    block[start..]
                        .iter_mut()
                        .step_by(stride)
                        .zip(&line)
                        .for_each(|(slot, value)| *slot = value * scale);
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn forward<T: Real>(input: &Tensor, lengths: &[usize], pool: &Pool) -> Result<Tensor>
where
    Complex<T>: Element,
{
    let [signal_shape, shape] = signal_and_spectrum(input, lengths)?;
    let (signal, last) = (corner(input, &signal_shape)?, shape.len() - 1);
    let mut spectrum = Tensor::zeros(Complex::<T>::DTYPE, &shape)?;
    let Some(signal) = signal else { return Ok(spectrum) };
    let (samples, length) = (signal.values::<T>()?, signal_shape[last]);
    let plan = T::plan(length, |planners| planners.real.plan_fft_forward(length));
    share_lines(pool, spectrum.values_mut()?, shape[last], |first, spectra| {
        // The transform spoils its input.
        let (mut line, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
        for (bins, samples) in spectra.chunks_exact_mut(shape[last]).zip(samples[first * length..].chunks_exact(length))
        {
            line.copy_from_slice(samples);
            plan.process_with_scratch(&mut line, bins, &mut scratch).map_err(Error::invalid)?;
        }
        Ok(())
    })?;
    transform_axes::<T>(&mut spectrum, shape.len() - lengths.len()..last, false, pool)?;
    Ok(spectrum)
}

fn backward<T: Real>(input: &Tensor, lengths: &[usize], pool: &Pool) -> Result<Tensor>
where
    Complex<T>: Element,
{
    let [shape, spectrum_shape] = signal_and_spectrum(input, lengths)?;
    let (spectrum, last) = (corner(input, &spectrum_shape)?, shape.len() - 1);
    let mut signal = Tensor::zeros(T::DTYPE, &shape)?;
    let Some(mut spectrum) = spectrum else { return Ok(signal) };
    if lengths.len() > 1 {
        transform_axes::<T>(&mut spectrum, shape.len() - lengths.len()..last, true, pool)?;
    }
    let (spectra, bin_count) = (spectrum.values::<Complex<T>>()?, spectrum_shape[last]);
    let (length, scale) = (shape[last], reciprocal::<T>(shape[last]));
    let plan = T::plan(length, |planners| planners.real.plan_fft_inverse(length));
    share_lines(pool, signal.values_mut()?, length, |first, lines| {
        let (mut bins, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
        for (line, given) in lines.chunks_exact_mut(length).zip(spectra[first * bin_count..].chunks_exact(bin_count)) {
            bins.copy_from_slice(given);
            // The bins that are their own mirror images add only their real parts to a real signal.
            bins[0].im = T::zero();
            if length.is_multiple_of(2) {
                bins[length / 2].im = T::zero();
            }
            plan.process_with_scratch(&mut bins, line, &mut scratch).map_err(Error::invalid)?;
            line.iter_mut().for_each(|value| *value = *value * scale);
        }
        Ok(())
    })?;
    Ok(signal)
}
