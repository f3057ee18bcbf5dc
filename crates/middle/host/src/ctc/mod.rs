//! Connectionist temporal classification: its loss, and its decoders.
//!
//! A network gives logits for each step, sequence and class. A path takes one class a step, and spells the labels that are
//! left when runs of one class are merged and the blanks dropped: `a a - a b -` spells `a a b`.

mod beam;
mod loss;

use tenrace_ir::{Graph, Kind, Op, keys};
use tenrace_tensor::{DType, Result, Tensor, ensure};

use crate::Kernel;
use crate::node::Node;
use crate::operands::{dims, from_f64s, index, int_vector};

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let node = Node { graph, op };
    Ok(Some(match graph.kind(op) {
        Kind::TfCTCGreedyDecoder => {
            let (merges, blank) = (node.get(keys::MERGE_REPEATED)?, node.get(keys::BLANK_INDEX)?);
            Box::new(move |inputs| decode_greedily(&Logits::new(&inputs[0], &inputs[1])?, merges, blank))
        }
        Kind::TfCTCBeamSearchDecoder => beam::prepare(node)?,
        Kind::TfCTCLoss => loss::prepare(node)?,
        _ => return Ok(None),
    }))
}

struct Logits {
    dtype: DType,
    /// Steps by sequences by classes.
    shape: [usize; 3],
    values: Vec<f64>,
    /// The steps of each sequence.
    lengths: Vec<usize>,
}

impl Logits {
    fn new(logits: &Tensor, lengths: &Tensor) -> Result<Logits> {
        let (shape @ [steps, batch, classes], lengths) =
            (dims(logits, "inputs")?, int_vector(lengths, "sequence_length")?);
        ensure!(steps > 0 && classes > 0, "`inputs` must have a time step and a class, but has the shape {shape:?}");
        ensure!(lengths.len() == batch, "`sequence_length` must have {batch} entries, not {}", lengths.len());
        let lengths = lengths.into_iter().map(|length| index(length.max(0), steps + 1, "sequence_length"));
        Ok(Logits { dtype: logits.dtype(), shape, values: logits.to_f64s()?, lengths: lengths.collect::<Result<_>>()? })
    }

    /// The logits of each step of a sequence.
    fn steps(&self, sequence: usize) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(self.shape[2]).skip(sequence).step_by(self.shape[1]).take(self.lengths[sequence])
    }
}

/// The logarithm of a probability of zero.
const NEVER: f64 = f64::NEG_INFINITY;

/// The sum of two probabilities, all as logarithms. As in TensorFlow, the correction is float32 whatever the type.
fn either(a: f64, b: f64) -> f64 {
    if a == NEVER || b == NEVER { a.max(b) } else { a.max(b) + f64::from((-(a - b).abs() as f32).exp().ln_1p()) }
}

fn log_softmax(logits: &[f64]) -> Vec<f64> {
    let largest = logits.iter().copied().fold(NEVER, f64::max);
    let total = largest + logits.iter().map(|logit| (logit - largest).exp()).sum::<f64>().ln();
    logits.iter().map(|logit| logit - total).collect()
}

/// The indices, values and shape of a sparse matrix with a row for each sequence of labels.
fn sparse_rows(rows: &[Vec<i64>]) -> Result<[Tensor; 3]> {
    let (labels, longest) = (rows.concat(), rows.iter().map(Vec::len).max().unwrap_or(0));
    let places =
        (0..).zip(rows).flat_map(|(row, labels)| (0..labels.len() as i64).flat_map(move |column| [row, column]));
    let indices = Tensor::new(&[labels.len(), 2], &Vec::from_iter(places))?;
    Ok([indices, Tensor::vector(&labels), Tensor::vector(&[rows.len() as i64, longest as i64])])
}

/// The best class at each step, without blanks, as a sparse matrix; and the negated sum of their logits.
fn decode_greedily(logits: &Logits, merges: bool, blank: i64) -> Result<Vec<Tensor>> {
    let [_, batch, classes] = logits.shape;
    let blank = index(if blank < 0 { blank + classes as i64 } else { blank }, classes, "blank_index")?;
    let (mut rows, mut costs) = (vec![Vec::new(); batch], vec![0.0; batch]);
    for (sequence, (labels, cost)) in rows.iter_mut().zip(&mut costs).enumerate() {
        let mut previous = blank;
        for scores in logits.steps(sequence) {
            let best = (1..classes).fold(0, |best, class| if scores[class] > scores[best] { class } else { best });
            if best != blank && !(merges && best == previous) {
                labels.push(best as i64);
            }
            (previous, *cost) = (best, *cost - scores[best]);
        }
    }
    Ok(sparse_rows(&rows)?.into_iter().chain([from_f64s(logits.dtype, &[batch, 1], &costs)?]).collect())
}
