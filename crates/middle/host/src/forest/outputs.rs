//! What the leaves of each kind of forest add to an example's sums, and how the sums become its prediction.

use tenrace_tensor::{Error, Result, bail, ensure};

use super::files::Files;
use super::proto::{self, BoostingHeader, ForestHeader, ModelHeader, RandomForestHeader, Task};

/// Each example has a sum for each class.
const MAX_CLASSES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    /// A number. With several sums, the trees take turns.
    Number,
    /// 1, for the class that most of its examples had.
    Vote,
    /// The share of each class among its examples.
    Shares,
    /// The effect of each treatment.
    Effects,
}

#[derive(Clone, Copy)]
enum Link {
    Identity,
    /// Divides by this.
    Mean(f32),
    /// From one sum, the probabilities of two classes.
    Sigmoid,
    Softmax,
    Exp,
}

pub struct Outputs {
    contents: Contents,
    link: Link,
    /// What the sums start from.
    pub initial: Vec<f32>,
}

impl Outputs {
    /// Reads the header of the model's own kind. `width` is the number of classes, or of treatments.
    pub fn read(files: &Files, model: &ModelHeader, width: i64) -> Result<(Outputs, ForestHeader)> {
        let file = &*format!("{}_header.pb", model.name.to_ascii_lowercase());
        let zeros = |count: i64| -> Result<_> {
            ensure!((1..=MAX_CLASSES as i64).contains(&count), "it has {count} classes; the limit is {MAX_CLASSES}");
            Ok(vec![0.0; count as usize])
        };
        let trees = || Ok::<_, Error>(files.message::<ForestHeader>(file)?.trees as f32);
        let outputs = match (&*model.name, model.task()) {
            ("GRADIENT_BOOSTED_TREES", _) => Outputs::boosted(files.message(file)?)?,
            ("RANDOM_FOREST", task) => {
                let (contents, width) = match task {
                    Task::Classification if files.message::<RandomForestHeader>(file)?.winner_takes_all() => {
                        (Contents::Vote, width)
                    }
                    Task::Classification => (Contents::Shares, width),
                    Task::CategoricalUplift | Task::NumericalUplift => (Contents::Effects, 1),
                    _ => (Contents::Number, 1),
                };
                Outputs { contents, link: Link::Mean(trees()?), initial: zeros(width)? }
            }
            (other, _) => return Err(Error::unsupported(format!("a model of the kind {other:?} is not supported"))),
        };
        Ok((outputs, files.message(file)?))
    }

    fn boosted(header: BoostingHeader) -> Result<Outputs> {
        const BINOMIAL: i32 = 1;
        const MULTINOMIAL: i32 = 3;
        const FOCAL: i32 = 6;
        const POISSON: i32 = 7;
        let link = match header.loss {
            BINOMIAL | MULTINOMIAL | FOCAL if header.output_logits => Link::Identity,
            BINOMIAL | FOCAL => Link::Sigmoid,
            MULTINOMIAL => Link::Softmax,
            POISSON => Link::Exp,
            // Squared and absolute errors, and the losses of ranking.
            2 | 4 | 5 | 8 | 9 => Link::Identity,
            other => return Err(Error::unsupported(format!("its loss has the number {other}, which is not known"))),
        };
        let (sums, initial) = (header.trees_per_round(), header.initial_predictions);
        let fits = sums as usize == initial.len() && (1..=MAX_CLASSES).contains(&initial.len());
        ensure!(fits, "it has {sums} trees in a round, and {} initial predictions", initial.len());
        Ok(Outputs { contents: Contents::Number, link, initial })
    }

    /// How many sums a leaf adds to.
    pub fn leaf_width(&self) -> usize {
        if self.contents == Contents::Shares { self.initial.len() } else { 1 }
    }

    /// Appends the leaf's numbers to `values`, and gives the first sum that they are for.
    pub fn leaf(&self, node: &proto::Node, tree: usize, values: &mut Vec<f32>) -> Result<usize> {
        let sums = self.initial.len();
        match (self.contents, node) {
            (Contents::Number, proto::Node { regressor: Some(number), .. }) => {
                values.push(number.value);
                return Ok(tree % sums);
            }
            (Contents::Vote, proto::Node { classifier: Some(classes), .. }) => {
                // Class 0 is for labels that training has not seen, and has no sum.
                let class = crate::operands::index(classes.winner.into(), sums + 1, "top_value")?;
                values.push(f32::from(class > 0));
                return Ok(class.saturating_sub(1));
            }
            (
                Contents::Shares,
                proto::Node { classifier: Some(proto::Classifier { distribution: Some(all), .. }), .. },
            ) => {
                ensure!(
                    all.counts.len() == sums + 1,
                    "it has counts for {} classes, not {}",
                    all.counts.len(),
                    sums + 1
                );
                values.extend(
                    all.counts[1..].iter().map(|count| if all.sum > 0.0 { (count / all.sum) as f32 } else { 0.0 }),
                );
            }
            (Contents::Effects, proto::Node { uplift: Some(uplift), .. }) if uplift.effects.len() == 1 => {
                values.push(uplift.effects[0]);
            }
            _ => bail!("the leaf lacks what a forest of this kind predicts"),
        }
        Ok(0)
    }

    /// How many numbers a prediction has.
    pub fn width(&self) -> usize {
        if matches!(self.link, Link::Sigmoid) { 2 } else { self.initial.len() }
    }

    /// Appends the prediction for one example's sums.
    pub fn predict(&self, sums: &[f32], predictions: &mut Vec<f32>) {
        let each = sums.iter().copied();
        match self.link {
            Link::Identity => predictions.extend(each),
            Link::Mean(trees) => predictions.extend(each.map(|sum| sum / trees)),
            Link::Sigmoid => {
                let positive = 1.0 / (1.0 + (-sums[0]).exp());
                predictions.extend([1.0 - positive, positive]);
            }
            Link::Softmax => {
                let (start, greatest) = (predictions.len(), each.clone().fold(f32::MIN, f32::max));
                predictions.extend(each.map(|sum| (sum - greatest).exp()));
                let total: f32 = predictions[start..].iter().sum();
                predictions[start..].iter_mut().for_each(|share| *share /= total);
            }
            // YDF has the same bounds.
            Link::Exp => predictions.extend(each.map(|sum| sum.clamp(-19.0, 19.0).exp())),
        }
    }
}
