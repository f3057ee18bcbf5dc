//! TFLite_Detection_PostProcess, which ends a single-shot detector: it moves each anchor by the offsets that the network
//! has predicted, and suppresses the boxes that overlap better ones. Of equal scores the earlier anchor wins.

use tenrace_ir::keys;
use tenrace_tensor::{DType, Result, Tensor, ensure};

use crate::Kernel;
use crate::detection::{Corners, overlap};
use crate::node::Node;
use crate::operands::dims;

struct Detector {
    most: usize,
    classes_per_box: usize,
    /// If each class is suppressed by itself: how many boxes it may keep.
    most_per_class: Option<usize>,
    least_score: f32,
    most_overlap: f32,
    classes: usize,
    /// What the offsets of y, x, height and width have been multiplied by.
    scales: [f64; 4],
}

#[derive(Clone, Copy)]
struct Detection {
    anchor: usize,
    class: usize,
    score: f32,
}

pub fn postprocess(node: Node) -> Result<Kernel> {
    let per_class = node.count(keys::DETECTIONS_PER_CLASS)?;
    let detector = Detector {
        most: node.count(keys::MAX_DETECTIONS)?,
        classes_per_box: node.count(keys::MAX_CLASSES_PER_DETECTION)?,
        most_per_class: node.get(keys::USE_REGULAR_NMS)?.then_some(per_class),
        least_score: node.get(keys::NMS_SCORE_THRESHOLD)? as f32,
        most_overlap: node.get(keys::NMS_IOU_THRESHOLD)? as f32,
        classes: node.count(keys::NUM_CLASSES)?,
        scales: [
            node.get(keys::Y_SCALE)?,
            node.get(keys::X_SCALE)?,
            node.get(keys::H_SCALE)?,
            node.get(keys::W_SCALE)?,
        ],
    };
    let threshold = detector.most_overlap;
    ensure!(threshold > 0.0 && threshold <= 1.0, "`nms_iou_threshold` must be in (0, 1], but is {threshold}");
    ensure!(detector.classes > 0 && detector.classes_per_box > 0, "it needs a class for each box");
    Ok(Box::new(move |inputs| detector.run(&inputs[0], &inputs[1], &inputs[2])))
}

fn best_first(detections: &mut [Detection]) {
    detections.sort_by(|a, b| b.score.total_cmp(&a.score));
}

impl Detector {
    fn run(&self, offsets: &Tensor, scores: &Tensor, anchors: &Tensor) -> Result<Vec<Tensor>> {
        let ([images, count, width], [_, _, labels]) = (dims(offsets, "box_encodings")?, dims(scores, "the scores")?);
        let fits = images == 1 && width >= 4 && scores.shape() == [1, count, labels] && anchors.shape() == [count, 4];
        ensure!(fits, "{offsets:?}, {scores:?} and {anchors:?} are not the boxes, scores and anchors of one image");
        let background = labels.wrapping_sub(self.classes);
        ensure!(background <= 1, "there are {labels} scores for {} classes and the background", self.classes);

        let (offsets, anchors) = (offsets.values::<f32>()?, anchors.values::<f32>()?.as_chunks().0);
        let corners = |anchor: usize| self.decoded(&offsets[anchor * width..], anchors[anchor]);
        let rows = Vec::from_iter(scores.values::<f32>()?.chunks_exact(labels).map(|row| &row[background..]));
        let (slots, count) = match self.most_per_class {
            Some(most) => self.by_class(&rows, most, &corners),
            None => self.by_best_class(&rows, &corners),
        };

        let room = self.most.saturating_mul(self.classes_per_box);
        let mut boxes = Tensor::zeros(DType::F32, &[1, room, 4])?;
        let (mut classes, mut scores) =
            (Tensor::zeros(DType::F32, &[1, room])?, Tensor::zeros(DType::F32, &[1, room])?);
        for (slot, found) in slots {
            boxes.values_mut()?[4 * slot..][..4].copy_from_slice(&corners(found.anchor));
            (classes.values_mut()?[slot], scores.values_mut()?[slot]) = (found.class as f32, found.score);
        }
        Ok(vec![boxes, classes, scores, Tensor::vector(&[count as f32])])
    }

    /// An anchor is its centre and its size.
    fn decoded(&self, offsets: &[f32], anchor: [f32; 4]) -> Corners {
        let [y, x] = [0, 1].map(|axis| {
            let (centre, size) = (f64::from(anchor[axis]), f64::from(anchor[axis + 2]));
            let [shift, growth] = [axis, axis + 2].map(|place| f64::from(offsets[place]) / self.scales[place]);
            ((shift * size + centre) as f32, (0.5 * growth.exp() * size) as f32)
        });
        [y.0 - y.1, x.0 - x.1, y.0 + y.1, x.0 + x.1]
    }

    fn suppressed(
        &self,
        all: impl Iterator<Item = Detection>,
        most: usize,
        corners: &dyn Fn(usize) -> Corners,
    ) -> Vec<Detection> {
        let mut line = Vec::from_iter(all.filter(|found| found.score >= self.least_score));
        best_first(&mut line);
        let mut kept: Vec<(Detection, Corners)> = Vec::new();
        for found in line {
            if kept.len() == most {
                break;
            }
            let own = corners(found.anchor);
            if !kept.iter().any(|&(_, other)| overlap(other, own) > self.most_overlap) {
                kept.push((found, own));
            }
        }
        kept.into_iter().map(|(found, _)| found).collect()
    }

    /// The detections with their places in the results, and their count, here and below.
    fn by_class(
        &self,
        rows: &[&[f32]],
        most: usize,
        corners: &dyn Fn(usize) -> Corners,
    ) -> (Vec<(usize, Detection)>, usize) {
        let mut kept = Vec::new();
        for class in 0..self.classes {
            let all = rows.iter().enumerate().map(|(anchor, row)| Detection { anchor, class, score: row[class] });
            kept.extend(self.suppressed(all, most, corners));
            best_first(&mut kept);
            kept.truncate(self.most);
        }
        let count = kept.len();
        (kept.into_iter().enumerate().collect(), count)
    }

    fn by_best_class(&self, rows: &[&[f32]], corners: &dyn Fn(usize) -> Corners) -> (Vec<(usize, Detection)>, usize) {
        let best =
            |row: &[f32]| row.iter().copied().fold(row[0], |best, score| if score > best { score } else { best });
        let all = rows.iter().enumerate().map(|(anchor, row)| Detection { anchor, class: 0, score: best(row) });
        let kept = self.suppressed(all, self.most, corners);
        let mut slots = Vec::new();
        for (place, &Detection { anchor, .. }) in kept.iter().enumerate() {
            let scores = rows[anchor].iter().enumerate();
            let mut classes = Vec::from_iter(scores.map(|(class, &score)| Detection { anchor, class, score }));
            best_first(&mut classes);
            slots.extend((place * self.classes_per_box..).zip(classes).take(self.classes_per_box));
        }
        (slots, kept.len())
    }
}
