//! Quantisation of a graph of builtins.
//!
//! A plan names the ops that are to be quantised, and applies to any copy of the graph. So the same rewrite makes the
//! result, the candidates of the search for an error budget, and a graph that measures each layer by itself.

mod calibrate;
mod integer;
mod levels;
mod weights;

use std::collections::BTreeMap;

use tenrace_ir::{Graph, Op, Place};
use tenrace_tensor::{DType, Result, ensure};

use self::calibrate::observe;
use self::integer::Ranges;
pub(crate) use self::levels::{dequantized, quantized};
use crate::search::fewest_kept;
use crate::{Converter, Difference, Progress, Trial};

/// What is stored small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Weights, as float16.
    Float16,
    /// Weights, as int8. LiteRT quantises the inputs of their layers as it runs.
    Dynamic,
    /// Weights and activations, as int8.
    Int8,
}

/// How to quantise.
#[derive(Clone, Debug)]
pub struct Quantize {
    pub scheme: Scheme,
    /// Whether the trials are real data, to take the ranges of activations from.
    pub calibrate: bool,
    /// What float inputs and outputs become: int8 or uint8.
    pub ends: Option<DType>,
    /// The largest relative error that any output may have.
    pub max_error: Option<f64>,
}

/// What quantising one layer alone does to its result, or where that cannot be watched, to its weights.
#[derive(Clone, Debug)]
pub struct Loss {
    pub layer: String,
    pub relative: f64,
    /// It is left in float to meet the budget.
    pub is_kept: bool,
}

/// So many calls show well enough which layers lose most.
const RANKING_TRIALS: usize = 4;

struct Quantizer<'a> {
    converter: &'a Converter<'a>,
    scheme: Scheme,
    ranges: Ranges,
}

pub(crate) fn run(
    converter: &Converter,
    wanted: &Quantize,
    trials: &[Trial],
    progress: Progress,
) -> Result<(Graph, Vec<Loss>)> {
    let graph = &converter.graph;
    let mut ranges = Ranges::default();
    if wanted.scheme == Scheme::Int8 {
        if wanted.calibrate {
            ranges = calibrate::ranges(converter, trials, progress)?;
        }
        ranges.complete(graph);
        ensure!(
            !ranges.is_empty() || wanted.calibrate,
            "the model has no FakeQuant ranges, so int8 needs --calibrate FILE"
        );
    }
    let quantizer = Quantizer { converter, scheme: wanted.scheme, ranges };
    let ranked = quantizer.ranked(trials, progress)?;
    let layers = Vec::from_iter(ranked.iter().map(|&(op, _)| op));
    let candidate = |kept: usize| -> Result<Graph> {
        let mut graph = graph.clone();
        quantizer.apply(&mut graph, &quantizer.ranges, &layers[kept..])?;
        wanted.ends.map_or(Ok(()), |storage| integer::quantize_ends(&mut graph, &quantizer.ranges, storage))?;
        Ok(graph)
    };
    let kept = match wanted.max_error {
        Some(budget) => {
            ensure!(!trials.is_empty(), "--max-error needs inputs to measure the error on");
            let source = converter.source()?;
            fewest_kept(layers.len(), budget, progress, |kept| {
                let result = converter.result(converter.write(candidate(kept)?)?)?;
                Ok(Difference::worst(&source.compare(&result, trials, &|_, _, _| ())?))
            })?
        }
        None => 0,
    };
    let loss = |(place, (op, relative))| Loss { layer: graph.describe(op), relative, is_kept: place < kept };
    Ok((candidate(kept)?, ranked.into_iter().enumerate().map(loss).collect()))
}

impl Quantizer<'_> {
    fn is_integer(&self, graph: &Graph, ranges: &Ranges, op: Op) -> bool {
        self.scheme == Scheme::Int8 && integer::can_quantize(graph, ranges, op)
    }

    /// An op that cannot compute in integers, such as one in a loop, still gets small weights.
    fn apply(&self, graph: &mut Graph, ranges: &Ranges, ops: &[Op]) -> Result<()> {
        let (whole, partly): (Vec<Op>, Vec<Op>) = ops.iter().partition(|&&op| self.is_integer(graph, ranges, op));
        partly.into_iter().try_for_each(|op| weights::shrink(graph, op, self.scheme))?;
        integer::apply(graph, ranges, &whole)
    }

    /// The ops that can be quantised with what each loses, the worst first.
    fn ranked(&self, trials: &[Trial], progress: Progress) -> Result<Vec<(Op, f64)>> {
        let graph = &self.converter.graph;
        let (mut losses, mut twins, mut ranges) = (BTreeMap::new(), graph.clone(), self.ranges.clone());
        let (mut copies, mut watched) = (Vec::new(), Vec::new());
        for op in graph.walk(graph.top()) {
            if self.is_integer(graph, &self.ranges, op) {
                // A quantised twin beside each layer, on the same float inputs.
                let copy = twins.insert(Place::After(op), graph.template(op));
                graph.results(op).iter().zip(twins.results(copy)).for_each(|(&own, &twin)| ranges.copy(own, twin));
                losses.insert(op, 0.0);
                copies.push(copy);
                watched.push((op, [graph.result(op), twins.result(copy)]));
            } else if let Some(loss) = weights::loss(graph, op, self.scheme)? {
                losses.insert(op, loss);
            }
        }
        let trials = &trials[..trials.len().min(RANKING_TRIALS)];
        if !copies.is_empty() && !trials.is_empty() {
            let values = Vec::from_iter(watched.iter().flat_map(|&(_, pair)| pair));
            calibrate::expose(&mut twins, &values);
            self.apply(&mut twins, &ranges, &copies)?;
            let mut differences = vec![Difference::default(); watched.len()];
            observe(
                self.converter,
                twins,
                values.len(),
                trials,
                |done| progress("ranking layers", done, trials.len()),
                |seen| {
                    let pairs = seen.chunks(2).zip(&mut differences);
                    pairs.into_iter().try_for_each(|(pair, difference)| match pair {
                        [Some(exact), Some(rounded)] => difference.add(exact, rounded),
                        _ => Ok(()),
                    })
                },
            )?;
            losses.extend(watched.iter().zip(differences).map(|(&(op, _), difference)| (op, difference.relative())));
        }
        let mut ranked = Vec::from_iter(losses);
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(ranked)
    }
}
