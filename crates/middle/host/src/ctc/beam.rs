//! Beam search over prefixes of labels.
//!
//! The prefixes form a tree. Each has the probability of the paths so far that spell it, in two parts: those that end in a
//! blank, and those that end in its last label. The order in which prefixes enter and leave the beam within a step is
//! TensorFlow's, since it decides which survive.

use foldhash::HashMap;
use tenrace_ir::keys;
use tenrace_tensor::{Result, Tensor, ensure};

use super::{Logits, NEVER, either, log_softmax, sparse_rows};
use crate::Kernel;
use crate::node::Node;
use crate::operands::from_f64s;

pub(super) fn prepare(node: Node) -> Result<Kernel> {
    let (width, merges) = (node.count(keys::BEAM_WIDTH)?, node.get(keys::MERGE_REPEATED)?);
    let paths = node.graph.results(node.op).len() / 3;
    Ok(Box::new(move |inputs| {
        ensure!((1..=width).contains(&paths), "top_paths must be from 1 to the beam's width, {width}, not {paths}");
        let logits = Logits::new(&inputs[0], &inputs[1])?;
        let (mut decoded, mut scores) = (vec![Vec::new(); paths], Vec::new());
        for sequence in 0..logits.shape[1] {
            let mut search = Search::new(width);
            logits.steps(sequence).for_each(|step| search.advance(&log_softmax(step)));
            ensure!(search.beam.len() >= paths, "sequence {sequence} has fewer than {paths} ways to be decoded");
            for (rows, &prefix) in decoded.iter_mut().zip(&search.beam) {
                rows.push(search.labels(prefix, merges));
                scores.push(search.prefixes[prefix].now.total());
            }
        }
        let matrices = decoded.iter().map(|rows| sparse_rows(rows)).collect::<Result<Vec<_>>>()?;
        let mut results: Vec<Tensor> =
            (0..3).flat_map(|part| matrices.iter().map(move |it| it[part].clone())).collect();
        results.push(from_f64s(logits.dtype, &[logits.shape[1], paths], &scores)?);
        Ok(results)
    }))
}

#[derive(Clone, Copy, PartialEq)]
struct Chance {
    blank: f64,
    label: f64,
}

/// That of a prefix outside the beam.
const NONE: Chance = Chance { blank: NEVER, label: NEVER };

impl Chance {
    fn total(self) -> f64 {
        either(self.blank, self.label)
    }
}

struct Prefix {
    /// The prefix without its last label, and that label. The empty one has none.
    parent: Option<(usize, usize)>,
    before: Chance,
    now: Chance,
}

struct Search {
    width: usize,
    prefixes: Vec<Prefix>,
    /// The prefix for each parent and label, if it has ever been in the beam.
    children: HashMap<(usize, usize), usize>,
    /// The best comes first.
    beam: Vec<usize>,
}

impl Search {
    fn new(width: usize) -> Search {
        let empty = Prefix { parent: None, before: NONE, now: Chance { blank: 0.0, label: NEVER } };
        Search { width, prefixes: vec![empty], children: HashMap::default(), beam: vec![0] }
    }

    /// The probability of the paths up to the last step on which `label` would lengthen `parent`. A label is repeated only
    /// across a blank.
    fn opening(&self, parent: usize, label: usize) -> f64 {
        let Prefix { parent: last, before, .. } = self.prefixes[parent];
        if last.is_some_and(|(_, last)| last == label) { before.blank } else { before.total() }
    }

    /// What a prefix must exceed to enter the beam.
    fn threshold(&self) -> f64 {
        self.beam.get(self.width - 1).map_or(NEVER, |&weakest| self.prefixes[weakest].now.total())
    }

    fn enter(&mut self, prefix: usize) {
        let total = self.prefixes[prefix].now.total();
        let place = self.beam.partition_point(|&other| self.prefixes[other].now.total() >= total);
        self.beam.insert(place, prefix);
        if let Some(weakest) = self.beam.get(self.width).copied() {
            self.prefixes[weakest].now = NONE;
            self.beam.pop();
        }
    }

    fn advance(&mut self, classes: &[f64]) {
        let (branches, blank) = (std::mem::take(&mut self.beam), classes.len() - 1);
        branches.iter().for_each(|&prefix| self.prefixes[prefix].before = self.prefixes[prefix].now);
        for &prefix in &branches {
            let Prefix { parent, before, mut now } = self.prefixes[prefix];
            if let Some((parent, label)) = parent {
                let entering = if self.prefixes[parent].now == NONE { NEVER } else { self.opening(parent, label) };
                now.label = either(now.label, entering) + classes[label];
            }
            self.prefixes[prefix].now = Chance { blank: before.total() + classes[blank], ..now };
            self.enter(prefix);
        }
        for parent in branches {
            if self.prefixes[parent].before.total() > self.threshold() {
                classes[..blank].iter().enumerate().for_each(|(label, &chance)| self.offer(parent, label, chance));
            }
        }
    }

    /// Lets `parent` with one more label into the beam, if it is good enough and not there yet.
    fn offer(&mut self, parent: usize, label: usize, chance: f64) {
        let known = self.children.get(&(parent, label)).copied();
        if known.is_some_and(|child| self.prefixes[child].now != NONE) {
            return;
        }
        let now = Chance { blank: NEVER, label: chance + self.opening(parent, label) };
        if now.label > self.threshold() {
            let child = *self.children.entry((parent, label)).or_insert_with(|| {
                self.prefixes.push(Prefix { parent: Some((parent, label)), before: NONE, now });
                self.prefixes.len() - 1
            });
            self.prefixes[child].now = now;
            self.enter(child);
        } else if let Some(child) = known {
            self.prefixes[child].before = NONE;
        }
    }

    fn labels(&self, prefix: usize, merges: bool) -> Vec<i64> {
        let path = std::iter::successors(self.prefixes[prefix].parent, |&(parent, _)| self.prefixes[parent].parent);
        let mut labels = Vec::from_iter(path.map(|(_, label)| label as i64));
        labels.reverse();
        if merges {
            labels.dedup();
        }
        labels
    }
}
