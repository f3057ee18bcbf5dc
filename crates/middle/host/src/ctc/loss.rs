//! The loss: minus the logarithm of the probability of all the paths that spell the labels (Graves and others, 2006).
//!
//! The labels `a b` become the states `- a - b -`, with blanks around each. A path starts in one of the first two and ends in
//! one of the last two. At each step it stays, moves on, or jumps a blank between two different labels.

use tenrace_ir::keys;
use tenrace_tensor::{Result, Tensor, ensure};

use super::{Logits, NEVER, either, log_softmax};
use crate::Kernel;
use crate::node::Node;
use crate::operands::{dims, from_f64s, index, int_vector, size};

/// The most steps times states of one sequence.
const MOST_CELLS: usize = 1 << 28;

pub(super) fn prepare(node: Node) -> Result<Kernel> {
    let (collapses, merges) = (node.get(keys::PREPROCESS_COLLAPSE_REPEATED)?, node.get(keys::CTC_MERGE_REPEATED)?);
    let forgives = node.get(keys::IGNORE_LONGER_OUTPUTS_THAN_INPUTS)?;
    Ok(Box::new(move |inputs| {
        let logits = Logits::new(&inputs[0], &inputs[3])?;
        let [_, batch, classes] = logits.shape;
        let (mut losses, mut gradient) = (vec![0.0; batch], vec![0.0; logits.values.len()]);
        for (sequence, mut labels) in label_rows(&inputs[1], &inputs[2], batch, classes - 1)?.into_iter().enumerate() {
            if collapses {
                labels.dedup();
            }
            let (needed, steps) = (labels.len(), logits.lengths[sequence]);
            ensure!(
                needed <= steps || steps == 0 || forgives,
                "sequence {sequence} has {needed} labels, but only {steps} steps"
            );
            if steps == 0 || needed > steps {
                continue;
            }
            ensure!(steps.saturating_mul(2 * needed + 1) <= MOST_CELLS, "sequence {sequence} is too long");
            let (loss, rows) = loss_of(&Vec::from_iter(logits.steps(sequence).map(log_softmax)), &labels, merges);
            losses[sequence] = loss;
            let places = gradient.chunks_exact_mut(classes).skip(sequence).step_by(batch);
            places.zip(rows).for_each(|(place, row)| place.copy_from_slice(&row));
        }
        Ok(vec![from_f64s(logits.dtype, &[batch], &losses)?, from_f64s(logits.dtype, &logits.shape, &gradient)?])
    }))
}

/// The labels of each sequence. One from `blank` up pads its row.
fn label_rows(indices: &Tensor, values: &Tensor, batch: usize, blank: usize) -> Result<Vec<Vec<usize>>> {
    let (shape, labels) = (dims::<2>(indices, "labels_indices")?, int_vector(values, "labels_values")?);
    ensure!(shape == [labels.len(), 2], "`labels_indices` must have the shape [{}, 2], not {shape:?}", labels.len());
    let (places, _) = indices.values::<i64>()?.as_chunks::<2>();
    ensure!(places.is_sorted_by(|a, b| a < b), "`labels_indices` must be in order");
    let (mut rows, mut has_ended) = (vec![Vec::new(); batch], vec![false; batch]);
    for (place, label) in places.iter().zip(labels) {
        let (row, label) = (index(place[0], batch, "labels_indices")?, size(label, "labels_values")?);
        ensure!(
            label >= blank || !has_ended[row],
            "in sequence {row} a label follows a blank, which is {blank} or more"
        );
        has_ended[row] = label >= blank;
        rows[row].extend((label < blank).then_some(label));
    }
    Ok(rows)
}

/// For each step and state, the probability of all paths that get there, without that step's own class.
fn arrivals<'a>(steps: impl Iterator<Item = &'a Vec<f64>>, states: &[usize], merges: bool) -> Vec<Vec<f64>> {
    let mut table = vec![Vec::from_iter((0..states.len()).map(|state| if state < 2 { 0.0 } else { NEVER }))];
    for classes in steps {
        let left = |state: usize| table[table.len() - 1][state] + classes[states[state]];
        let arrival = |state: usize| {
            let is_label = state % 2 == 1;
            let jumps = is_label && state > 1 && !(merges && states[state] == states[state - 2]);
            let sources = [(merges || !is_label).then_some(state), state.checked_sub(1), jumps.then(|| state - 2)];
            sources.into_iter().flatten().map(left).fold(NEVER, either)
        };
        let next = (0..states.len()).map(arrival).collect();
        table.push(next);
    }
    table
}

/// The loss of one sequence, and its gradient with respect to the logits of each step.
fn loss_of(steps: &[Vec<f64>], labels: &[usize], merges: bool) -> (f64, Vec<Vec<f64>>) {
    let blank = steps[0].len() - 1;
    let states = Vec::from_iter(labels.iter().flat_map(|&label| [blank, label]).chain([blank]));
    let forward = arrivals(steps.iter(), &states, merges);
    let backward = arrivals(steps.iter().rev(), &Vec::from_iter(states.iter().rev().copied()), merges);
    // The probability of all whole paths that are in `state` at `step`.
    let through = |step: usize, state: usize| {
        forward[step][state] + steps[step][states[state]] + backward[steps.len() - 1 - step][states.len() - 1 - state]
    };
    let total = (0..states.len()).map(|state| through(0, state)).fold(NEVER, either);
    let gradient = |(step, classes): (usize, &Vec<f64>)| {
        let mut by_class = vec![NEVER; classes.len()];
        for (state, &class) in states.iter().enumerate() {
            by_class[class] = either(by_class[class], through(step, state));
        }
        let share = |paths: f64| if total == NEVER { 0.0 } else { f64::from(((paths - total) as f32).exp()) };
        Vec::from_iter(classes.iter().zip(by_class).map(|(class, paths)| class.exp() - share(paths)))
    };
    (-total, steps.iter().enumerate().map(gradient).collect())
}
