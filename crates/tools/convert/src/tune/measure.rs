//! The error and the time of a model on samples whose exact answers are known.

use std::time::{Duration, Instant};

use tenrace_runtime::Interrupt;
use tenrace_runtime::precision::ROUNDING_SUFFIX;
use tenrace_tensor::Result;

use crate::compare::{Differences, Outputs};
use crate::{Difference, Runner, Trial};

/// The margin of an error is so many standard errors. Both the samples that choose and those that check are a draw.
const STANDARD_ERRORS: f64 = 3.0;
const PROFILED_CALLS: usize = 7;
/// Two models are timed in turn for at least so long, and so many times each.
const TIMING: (Duration, usize) = (Duration::from_secs(1), 5);
const MOST_TIMED_SAMPLES: usize = 8;

/// A call, and what the model as it is gives for it.
#[derive(Clone)]
pub(super) struct Sample<'a> {
    trial: &'a Trial,
    expected: Outputs,
}

impl<'a> Sample<'a> {
    /// Each call starts from the model's first state, so samples can be taken in any order.
    pub fn all(exact: &Runner, trials: impl Iterator<Item = &'a Trial>) -> Result<Vec<Sample<'a>>> {
        trials.map(|trial| Ok(Sample { trial, expected: call_afresh(exact, trial)? })).collect()
    }
}

fn call_afresh(model: &Runner, trial: &Trial) -> Result<Outputs> {
    model.session().reset()?;
    model.call(trial)
}

/// The relative error of the worst output over all `samples`, and that in each.
fn errors(model: &Runner, samples: &[Sample]) -> Result<(f64, Vec<f64>)> {
    let (mut together, mut each) = (Differences::default(), Vec::new());
    for Sample { trial, expected } in samples {
        let (given, mut alone) = (call_afresh(model, trial)?, Differences::default());
        // Where sizes depend on values, as a count of detections does, rounding can change them.
        if expected.values().zip(given.values()).any(|(a, b)| a.shape() != b.shape()) {
            return Ok((f64::INFINITY, Vec::new()));
        }
        together.add(trial, expected, &given)?;
        alone.add(trial, expected, &given)?;
        each.push(Difference::worst(&alone.into_list()));
    }
    Ok((Difference::worst(&together.into_list()), each))
}

pub(super) fn error_of(model: &Runner, samples: &[Sample]) -> Result<f64> {
    Ok(errors(model, samples)?.0)
}

/// An error that other samples of the same kind are unlikely to pass. The more the samples differ, and the fewer they
/// are, the further it lies above their own.
pub(super) fn error_with_margin(model: &Runner, samples: &[Sample]) -> Result<f64> {
    let (error, each) = errors(model, samples)?;
    let squares = Vec::from_iter(each.iter().map(|error| error * error).filter(|square| square.is_finite()));
    let count = squares.len() as f64;
    let mean = squares.iter().sum::<f64>() / count;
    if squares.len() < 2 || mean == 0.0 {
        return Ok(error);
    }
    let variance = squares.iter().map(|square| (square - mean).powi(2)).sum::<f64>() / (count - 1.0);
    Ok(error * (1.0 + STANDARD_ERRORS * (variance / count).sqrt() / mean).sqrt())
}

/// The mean time of each of `layers` in a call. Layers that share a kernel share its time equally.
pub(super) fn layer_seconds(model: &Runner, layers: &[String], samples: &[Sample]) -> Result<Vec<f64>> {
    let mut seconds = vec![0.0; layers.len()];
    for sample in samples {
        let (index, inputs) = model.arrange(sample.trial)?;
        for step in model.session().median_profile(index, &inputs, PROFILED_CALLS)? {
            let computes = |&place: &usize| step.fused.iter().chain(&step.node).any(|node| **node == layers[place]);
            let mut owners = Vec::from_iter((0..layers.len()).filter(computes));
            if owners.is_empty() {
                let rounded_for = step.node.as_deref().and_then(|node| node.strip_suffix(ROUNDING_SUFFIX));
                owners.extend(layers.iter().position(|layer| Some(layer.as_str()) == rounded_for));
            }
            for &owner in &owners {
                seconds[owner] += step.seconds / (owners.len() * samples.len()) as f64;
            }
        }
    }
    Ok(seconds)
}

/// The mean time of a call of each model. They take turns, so that noise falls on both alike.
pub(super) fn seconds_side_by_side(models: [&Runner; 2], samples: &[Sample]) -> Result<[f64; 2]> {
    let samples = &samples[..samples.len().min(MOST_TIMED_SAMPLES)];
    let calls = samples.iter().map(|sample| models[0].arrange(sample.trial)).collect::<Result<Vec<_>>>()?;
    let (mut rounds, start) = ([Vec::new(), Vec::new()], Instant::now());
    while start.elapsed() < TIMING.0 || rounds[0].len() < TIMING.1 {
        for (model, rounds) in models.iter().zip(&mut rounds) {
            let start = Instant::now();
            for (index, inputs) in &calls {
                model.session().call(*index, inputs.clone(), &Interrupt::default())?;
            }
            rounds.push(start.elapsed());
        }
    }
    Ok(rounds.map(|mut rounds| {
        rounds.sort_unstable();
        rounds[rounds.len() / 2].as_secs_f64() / calls.len() as f64
    }))
}
