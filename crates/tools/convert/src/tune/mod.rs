//! Chooses a precision for each layer of a model: the fastest mix whose error stays within a budget.
//!
//! Every third sample is set aside. On the others:
//!
//! 1. Each layer is timed in each precision, and narrowed alone to see what that does to the outputs.
//! 2. `moves` ranks the ways to narrow a layer by the error that they add for the time that they save.
//! 3. A binary search finds how many of the best can be made together.
//! 4. What is left of the budget is filled with smaller ones from further down.
//!
//! The samples that were set aside then check the result.

mod measure;
mod moves;

use std::collections::BTreeMap;
use std::path::Path;

use tenrace_ir::Graph;
use tenrace_runtime::Options;
use tenrace_runtime::precision::{Precision, Precisions};
use tenrace_tensor::{Result, ensure};

use self::measure::{Sample, error_of, error_with_margin, layer_seconds, seconds_side_by_side};
use self::moves::{Choice, Move, ranked_moves};
use crate::search::fewest_kept;
use crate::{Progress, Runner, Trial};

/// One sample of so many is set aside.
const SAMPLES_PER_CHECK: usize = 3;
/// Two to choose by, whose spread gives the margin, and one to check.
const FEWEST_SAMPLES: usize = 3;
/// So many calls show well enough which layers lose most.
const RANKING_SAMPLES: usize = 4;
/// A precision that saves less than this share of a layer's time is within the noise of the clock.
const LEAST_SAVING: f64 = 0.05;

/// A figure of the model as it is, and the same with the chosen precisions.
#[derive(Clone, Copy, Debug)]
pub struct Change<T> {
    pub before: T,
    pub after: T,
}

/// What is chosen for one layer.
#[derive(Clone, Debug)]
pub struct Layer {
    pub precision: Precision,
    /// The relative error of the outputs where only this layer is narrow.
    pub error: f64,
    pub seconds: Change<f64>,
}

#[derive(Clone, Debug)]
pub struct Tuning {
    pub layers: BTreeMap<String, Layer>,
    /// The relative error on the samples that the precisions were chosen by, and how many those are.
    pub chosen_by: (f64, usize),
    /// The same for the samples that were set aside.
    pub checked_on: (f64, usize),
    /// For one call.
    pub seconds: Change<f64>,
    /// Of the layers' weights.
    pub bytes: Change<usize>,
}

/// A model that can be loaded with any precisions.
pub struct Tuner<'a> {
    graph: &'a Graph,
    path: &'a Path,
    options: &'a Options,
    exact: Runner,
}

impl<'a> Tuner<'a> {
    /// `graph` was imported from `path`.
    pub fn new(graph: &'a Graph, path: &'a Path, options: &'a Options) -> Result<Tuner<'a>> {
        Ok(Tuner { graph, path, options, exact: Runner::new(graph.clone(), path, options)? })
    }

    /// The model as it is.
    pub fn exact(&self) -> &Runner {
        &self.exact
    }

    fn load(&self, precisions: Precisions) -> Result<Runner> {
        Runner::new(self.graph.clone(), self.path, &Options { precisions, ..self.options.clone() })
    }

    fn load_mix(&self, by_layer: BTreeMap<String, Precision>) -> Result<Runner> {
        self.load(Precisions { by_layer, others: Precision::Float32 })
    }

    /// `budget` is the largest relative error that any output may have.
    pub fn tune(&self, trials: &[Trial], budget: f64, progress: Progress) -> Result<Tuning> {
        let count = trials.len();
        ensure!(
            count >= FEWEST_SAMPLES,
            "the inputs are enough for {count} calls, and choosing and checking need {FEWEST_SAMPLES}; give some dozens"
        );
        let (checked, chosen): (Vec<_>, Vec<_>) =
            trials.iter().enumerate().partition(|(index, _)| (index + 1).is_multiple_of(SAMPLES_PER_CHECK));
        let chosen = Sample::all(&self.exact, chosen.into_iter().map(|(_, trial)| trial))?;
        let checked = Sample::all(&self.exact, checked.into_iter().map(|(_, trial)| trial))?;
        let layers = layer_bytes(&self.exact);
        ensure!(!layers.is_empty(), "no product or convolution has float weights enough to gain from fewer bits");

        let choices = self.choices(&Vec::from_iter(layers.into_keys()), &chosen, progress)?;
        let mix = self.search(&ranked_moves(&choices), &chosen, budget, progress)?;

        progress("checking", 0, 1);
        let tuned = self.load_mix(mix.clone())?;
        let (error, checked_error) = (error_of(&tuned, &chosen)?, error_of(&tuned, &checked)?);
        ensure!(
            checked_error <= budget,
            "the error is {error:.2e} on the samples that were chosen by, but {checked_error:.2e} on the others, which is \
             more than --max-error {budget}; give more samples, or a smaller budget"
        );
        let [before, after] = seconds_side_by_side([&self.exact, &tuned], &checked)?;
        let layer = |(name, choices): (&String, &Vec<Choice>)| {
            let precision = mix.get(name).copied().unwrap_or_default();
            let choice = choices.iter().find(|choice| choice.precision == precision).expect("a move is to a choice");
            let seconds = Change { before: choices[0].seconds, after: choice.seconds };
            (name.clone(), Layer { precision, error: choice.error, seconds })
        };
        let bytes = |model: &Runner| layer_bytes(model).values().sum();
        Ok(Tuning {
            layers: choices.iter().map(layer).collect(),
            chosen_by: (error, chosen.len()),
            checked_on: (checked_error, checked.len()),
            seconds: Change { before, after },
            bytes: Change { before: bytes(&self.exact), after: bytes(&tuned) },
        })
    }

    /// The precisions after as many of `moves` as the budget allows.
    fn search(
        &self,
        moves: &[Move],
        samples: &[Sample],
        budget: f64,
        progress: Progress,
    ) -> Result<BTreeMap<String, Precision>> {
        // A later move of a layer replaces an earlier one.
        let mix = |made: &[Move]| BTreeMap::from_iter(made.iter().map(|made| (made.layer.to_owned(), made.to)));
        let error = |made: &[Move]| error_with_margin(&self.load_mix(mix(made))?, samples);
        let unmade = fewest_kept(moves.len(), budget, progress, |unmade| error(&moves[..moves.len() - unmade]))?;
        let (made, unmade) = moves.split_at(moves.len() - unmade);

        let (mut spent, mut made) = (error(made)?, made.to_vec());
        for (done, &next) in unmade.iter().enumerate().skip(1) {
            progress("filling", done, unmade.len());
            if spent.hypot(next.error) <= budget {
                let more = [&made[..], &[next]].concat();
                let error = error(&more)?;
                if error <= budget {
                    (spent, made) = (error, more);
                }
            }
        }
        Ok(mix(&made))
    }

    /// For each of `layers`, float32 and then the precisions in which it is faster.
    fn choices(
        &self,
        layers: &[String],
        samples: &[Sample],
        progress: Progress,
    ) -> Result<BTreeMap<String, Vec<Choice>>> {
        let samples = Vec::from_iter(samples.iter().step_by(samples.len().div_ceil(RANKING_SAMPLES)).cloned());
        let mut choices = BTreeMap::<String, Vec<Choice>>::new();
        for (done, precision) in Precision::ALL.into_iter().enumerate() {
            progress("timing layers", done, Precision::ALL.len());
            let times = layer_seconds(&self.load(Precisions::everywhere(precision))?, layers, &samples)?;
            for (layer, seconds) in layers.iter().zip(times) {
                let own = choices.entry(layer.clone()).or_default();
                // With fewer bits than the last one, it has to be faster than that.
                if own.last().is_none_or(|wider| seconds < (1.0 - LEAST_SAVING) * wider.seconds) {
                    own.push(Choice { precision, seconds, error: 0.0 });
                }
            }
        }
        for (done, (layer, own)) in choices.iter_mut().enumerate() {
            progress("ranking layers", done, layers.len());
            for choice in &mut own[1..] {
                choice.error = error_of(&self.load_mix([(layer.clone(), choice.precision)].into())?, &samples)?;
            }
        }
        Ok(choices)
    }
}

/// The layers that the calls of `model` have run, with the bytes of their weights.
fn layer_bytes(model: &Runner) -> BTreeMap<String, usize> {
    let layers = model.session().module().narrowing().map(|narrowing| narrowing.layers());
    layers.into_iter().flatten().map(|(layer, bytes)| (layer.to_string(), bytes)).collect()
}
