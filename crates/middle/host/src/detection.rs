//! Turning a network's scores into answers: non-maximum suppression of boxes.

use tenrace_ir::{Graph, Kind, Op, keys};
use tenrace_tensor::{DType, Result, Tensor, ensure};

use crate::Kernel;
use crate::node::{Node, one_result};
use crate::operands::{convert, dims, scalar_int, size};
use crate::ties::{self, Less, Queue};

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let (node, kind) = (Node { graph, op }, graph.kind(op));
    Ok(Some(match kind {
        Kind::TfNonMaxSuppression => {
            let overlap = Tensor::scalar(node.get(keys::IOU_THRESHOLD)?);
            Box::new(move |inputs| suppress(&[inputs, std::slice::from_ref(&overlap)].concat(), false, kind))
        }
        Kind::TfNonMaxSuppressionV2 | Kind::TfNonMaxSuppressionV3 => {
            Box::new(move |inputs| suppress(inputs, false, kind))
        }
        Kind::TfNonMaxSuppressionV4 | Kind::TfNonMaxSuppressionV5 => {
            let pads = node.get(keys::PAD_TO_MAX_OUTPUT_SIZE)?;
            Box::new(move |inputs| suppress(inputs, pads, kind))
        }
        Kind::TflNonMaxSuppressionV4 | Kind::TflNonMaxSuppressionV5 => {
            Box::new(move |inputs| suppress(inputs, true, kind))
        }
        Kind::TfCombinedNonMaxSuppression => {
            let (pads_per_class, clips) = (node.get(keys::PAD_PER_CLASS)?, node.get(keys::CLIP_BOXES)?);
            Box::new(move |inputs| suppress_by_class(inputs, pads_per_class, clips))
        }
        Kind::TfNonMaxSuppressionWithOverlaps => one_result(suppress_by_overlaps),
        _ => return Ok(None),
    }))
}

fn scalar_float(tensor: &Tensor, name: &str) -> Result<f32> {
    dims::<0>(tensor, name)?;
    Ok(tensor.to_f64s()?[0] as f32)
}

/// Two opposite corners, as y and x.
pub(crate) type Corners = [f32; 4];

/// The area that two boxes share, over that which they cover.
pub(crate) fn overlap(a: Corners, b: Corners) -> f32 {
    let [a, b] =
        [a, b].map(|[y, x, other_y, other_x]| [y.min(other_y), x.min(other_x), y.max(other_y), x.max(other_x)]);
    let area = |[top, left, bottom, right]: Corners| (bottom - top).max(0.0) * (right - left).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if area(a) > 0.0 && area(b) > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

/// A box in line. Its score is never NaN.
#[derive(Clone, Copy)]
struct Candidate {
    score: f32,
    place: usize,
    /// How many of the chosen boxes have lowered its score already.
    compared: usize,
}

/// Leaves equal scores to the queue.
fn by_score(a: &Candidate, b: &Candidate) -> bool {
    a.score < b.score
}

/// Of equal scores, the earliest box is the greatest.
fn by_score_and_place(a: &Candidate, b: &Candidate) -> bool {
    a.score < b.score || a.score == b.score && a.place > b.place
}

struct Suppression {
    most: usize,
    most_overlap: f32,
    least_score: f32,
    /// If positive, an overlap lowers a score along a Gaussian. In TensorFlow it then removes no box.
    softness: f32,
}

impl Suppression {
    fn new(most: usize, overlap: &Tensor, score: Option<&Tensor>, sigma: Option<&Tensor>) -> Result<Suppression> {
        let most_overlap = scalar_float(overlap, "iou_threshold")?;
        let least_score = score.map_or(Ok(f32::MIN), |score| scalar_float(score, "score_threshold"))?;
        let softness = sigma.map_or(Ok(0.0), |sigma| scalar_float(sigma, "soft_nms_sigma"))?;
        ensure!(softness >= 0.0, "`soft_nms_sigma` must not be negative, but is {softness}");
        Ok(Suppression { most, most_overlap, least_score, softness })
    }

    /// TensorFlow asks this, and LiteRT does not.
    fn check_threshold(&self) -> Result<()> {
        let threshold = self.most_overlap;
        ensure!((0.0..=1.0).contains(&threshold), "`iou_threshold` must be in [0, 1], but is {threshold}");
        Ok(())
    }

    /// The boxes whose scores are high enough.
    fn line_up(&self, scores: impl Iterator<Item = f32>, order: Less<Candidate>) -> Queue<Candidate> {
        let mut line = Queue::new(order);
        for (place, score) in scores.enumerate() {
            if score > self.least_score {
                line.push(Candidate { score, place, compared: 0 });
            }
        }
        line
    }

    /// What is left of `score` after a soft suppression by a box that overlaps so much.
    fn lowered(&self, score: f32, part: f32) -> f32 {
        score * (-0.5 / self.softness * part * part).exp()
    }

    /// The boxes that stay by TensorFlow's rules, in the order that they are chosen.
    fn choose(&self, mut line: Queue<Candidate>, overlap_of: impl Fn(usize, usize) -> f32) -> Vec<Candidate> {
        let mut chosen: Vec<Candidate> = Vec::new();
        while chosen.len() < self.most
            && let Some(next) = line.pop()
        {
            let mut overlaps = chosen[next.compared..].iter().rev().map(|other| overlap_of(next.place, other.place));
            let score = if self.softness > 0.0 {
                overlaps.try_fold(next.score, |score, part| {
                    Some(self.lowered(score, part)).filter(|&score| score > self.least_score)
                })
            } else {
                (!overlaps.any(|part| part > self.most_overlap)).then_some(next.score)
            };
            match score {
                Some(score) if score == next.score => chosen.push(next),
                Some(score) => line.push(Candidate { score, compared: chosen.len(), ..next }),
                None => {}
            }
        }
        chosen
    }

    /// The same by LiteRT's rules. An overlap that only reaches the threshold removes a box, and does so in a soft
    /// suppression too. A chosen box goes back in line, to be removed by its overlap with itself. So one without area
    /// is chosen again and again.
    fn choose_as_litert(&self, mut line: Queue<Candidate>, boxes: &[Corners]) -> Vec<Candidate> {
        let most = self.most.min(line.count());
        let mut chosen: Vec<Candidate> = Vec::new();
        'line: while chosen.len() < most
            && let Some(next) = line.pop()
        {
            let mut score = next.score;
            for other in chosen[next.compared..].iter().rev() {
                let part = overlap(boxes[next.place], boxes[other.place]);
                if self.softness > 0.0 {
                    score = self.lowered(score, part);
                }
                if part >= self.most_overlap || score <= self.least_score || score.is_nan() {
                    continue 'line;
                }
            }
            line.push(Candidate { score, compared: chosen.len(), ..next });
            if score == next.score {
                chosen.push(next);
            }
        }
        chosen
    }
}

/// The versions of the op differ in how many thresholds they take, and in the results that they give.
fn suppress(inputs: &[Tensor], pads: bool, kind: Kind) -> Result<Vec<Tensor>> {
    let ([count, numbers], [scored]) = (dims(&inputs[0], "boxes")?, dims(&inputs[1], "scores")?);
    ensure!(numbers == 4 && scored == count, "`boxes` must have the shape [{scored}, 4], not [{count}, {numbers}]");
    let most = size(scalar_int(&inputs[2], "max_output_size")?, "max_output_size")?;
    let suppression = Suppression::new(most, &inputs[3], inputs.get(4), inputs.get(5))?;
    let (boxes, scores) = (convert(&inputs[0], DType::F32)?, convert(&inputs[1], DType::F32)?);
    let (boxes, _) = boxes.values::<f32>()?.as_chunks();
    let scores = scores.values()?.iter().copied();
    let chosen = if matches!(kind, Kind::TflNonMaxSuppressionV4 | Kind::TflNonMaxSuppressionV5) {
        suppression.choose_as_litert(suppression.line_up(scores, by_score), boxes)
    } else {
        suppression.check_threshold()?;
        suppression.choose(suppression.line_up(scores, by_score_and_place), |a, b| overlap(boxes[a], boxes[b]))
    };

    let length = [if pads { most } else { chosen.len() }];
    let (mut places, mut scores) = (Tensor::zeros(DType::I32, &length)?, Tensor::zeros(DType::F32, &length)?);
    for ((place, score), candidate) in places.values_mut()?.iter_mut().zip(scores.values_mut()?).zip(&chosen) {
        (*place, *score) = (candidate.place as i32, candidate.score);
    }
    let valid = Tensor::scalar(chosen.len() as i32);
    Ok(match kind {
        Kind::TfNonMaxSuppressionV5 | Kind::TflNonMaxSuppressionV5 => {
            vec![places, convert(&scores, inputs[1].dtype())?, valid]
        }
        Kind::TfNonMaxSuppressionV4 | Kind::TflNonMaxSuppressionV4 => vec![places, valid],
        _ => vec![places],
    })
}

/// The overlap of each pair of boxes is given as a matrix.
fn suppress_by_overlaps(inputs: &[Tensor]) -> Result<Tensor> {
    let (shape, [count]) = (dims(&inputs[0], "overlaps")?, dims(&inputs[1], "scores")?);
    ensure!(shape == [count, count], "`overlaps` must have the shape [{count}, {count}], not {shape:?}");
    let most = size(scalar_int(&inputs[2], "max_output_size")?, "max_output_size")?;
    let (suppression, overlaps) =
        (Suppression::new(most, &inputs[3], inputs.get(4), None)?, inputs[0].values::<f32>()?);
    let line = suppression.line_up(inputs[1].values()?.iter().copied(), by_score_and_place);
    let chosen = suppression.choose(line, |a, b| overlaps[a * count + b]);
    Ok(Tensor::vector(&Vec::from_iter(chosen.iter().map(|candidate| candidate.place as i32))))
}

/// Suppresses within each class of each image, and keeps the best boxes of the image.
fn suppress_by_class(inputs: &[Tensor], pads_per_class: bool, clips: bool) -> Result<Vec<Tensor>> {
    let (shape, [images, count, classes]) = (dims::<4>(&inputs[0], "boxes")?, dims(&inputs[1], "scores")?);
    let variants = shape[2];
    let fits = shape == [images, count, variants, 4] && (variants == 1 || variants == classes);
    ensure!(fits, "`boxes` must have the shape [{images}, {count}, 1 or {classes}, 4], not {shape:?}");
    let (per_class, total) =
        (scalar_int(&inputs[2], "max_output_size_per_class")?, scalar_int(&inputs[3], "max_total_size")?);
    ensure!(per_class > 0 && total > 0, "the limits on boxes must be positive, but are {per_class} and {total}");
    let (per_class, total) = (per_class as usize, total as usize);
    let suppression = Suppression::new(per_class, &inputs[4], Some(&inputs[5]), None)?;
    suppression.check_threshold()?;
    let ((boxes, _), scores) = (inputs[0].values::<f32>()?.as_chunks(), inputs[1].values::<f32>()?);

    let room = if pads_per_class { total.min(per_class.saturating_mul(classes)) } else { total };
    let mut kept_boxes = Tensor::zeros(DType::F32, &[images, room, 4])?;
    let (mut kept_scores, mut kept_classes) =
        (Tensor::zeros(DType::F32, &[images, room])?, Tensor::zeros(DType::F32, &[images, room])?);
    let mut valid = Tensor::zeros(DType::I32, &[images])?;
    for (image, scores) in scores.chunks_exact((count * classes).max(1)).enumerate() {
        let mut found = Vec::new();
        for class in 0..classes {
            let corners = |place: usize| boxes[(image * count + place) * variants + class % variants];
            let line = suppression.line_up(scores[class..].iter().step_by(classes).copied(), by_score);
            let chosen = suppression.choose(line, |a, b| overlap(corners(a), corners(b)));
            found.extend(chosen.into_iter().map(|chosen| (chosen.score, class, corners(chosen.place))));
            // TensorFlow sorts each class's unused slots too, and they bear on the order of equal scores.
            found.resize((class + 1) * per_class.min(count), (f32::NEG_INFINITY, class, [0.0; 4]));
        }
        ties::sort(&mut found, |a, b| a.0 > b.0);
        found.retain(|&(score, ..)| score > f32::NEG_INFINITY);
        found.truncate(room);
        valid.values_mut()?[image] = found.len() as i32;
        for (slot, (score, class, corners)) in (image * room..).zip(found) {
            let corners = if clips { corners.map(|side| side.clamp(0.0, 1.0)) } else { corners };
            kept_boxes.values_mut()?[4 * slot..][..4].copy_from_slice(&corners);
            (kept_scores.values_mut()?[slot], kept_classes.values_mut()?[slot]) = (score, class as f32);
        }
    }
    Ok(vec![kept_boxes, kept_scores, kept_classes, valid])
}
