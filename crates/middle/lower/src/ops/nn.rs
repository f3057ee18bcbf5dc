//! Biases, softmax, losses and normalisation.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::ensure;

use crate::spatial::Format;
use crate::{Cx, Result};

impl Cx<'_> {
    /// Lays a bias along the channels of `x`, which may have any rank from 2 up.
    pub fn per_channel(&mut self, bias: Value, x: Value, format: Format) -> Result<Value> {
        self.ensure_least_rank(x, 2, "the input")?;
        self.along_axis(bias, x, Format { rank: self.rank(x), ..format }.channel_axis(), "the bias")
    }

    /// Lays a vector along the last axis of `x`, which may have any rank from 2 up.
    pub fn along_last(&mut self, vector: Value, x: Value, name: &str) -> Result<Value> {
        self.ensure_least_rank(x, 2, "the input")?;
        self.along_axis(vector, x, self.rank(x) - 1, name)
    }

    /// Logits less the largest along the last axis, so that their powers cannot overflow.
    pub fn below_largest(&mut self, logits: Value) -> Result<Value> {
        self.ensure_least_rank(logits, 1, "logits")?;
        let largest = self.reduce(Combine::Max, logits, [self.rank(logits) - 1], true)?;
        self.sub(logits, largest)
    }

    pub fn log_softmax(&mut self, logits: Value) -> Result<Value> {
        let shifted = self.below_largest(logits)?;
        let powers = self.apply(Prim::Exp, &[shifted])?;
        let total = self.reduce(Combine::Add, powers, [self.rank(logits) - 1], true)?;
        self.formula([shifted, total], |[shifted, total]| shifted - total.log())
    }

    /// For each row of `logits`, whether each class is its label.
    pub fn label_matrix(&mut self, logits: Value, labels: Value) -> Result<Value> {
        let [_, classes] = self.shape_of_rank(logits, "logits")?;
        let labels = self.along_axis(labels, logits, 0, "labels")?;
        let labels =
            self.check_indices(labels, 0..classes as i64, &format!("the label {{}} is not in [0, {classes})"))?;
        self.is_label(logits, labels)
    }

    /// The loss of each row, and its gradient. `labels` are probabilities, or a bool that picks one class a row.
    pub fn cross_entropy(&mut self, logits: Value, labels: Value) -> Result<Vec<Value>> {
        self.ensure_rank(logits, 2, "logits")?;
        let wide = self.widen(logits)?;
        let logs = self.log_softmax(wide)?;
        let terms = self.formula([logs, labels], |[logs, labels]| match labels.dtype.is_float() {
            true => labels.to(logs.dtype) * -logs,
            false => labels.select(-logs, 0.0),
        })?;
        let loss = self.reduce(Combine::Add, terms, [1], false)?;
        let gradient = self.formula([logs, labels], |[logs, labels]| logs.exp() - labels.to(logs.dtype))?;
        Ok(vec![self.convert_like(loss, logits)?, self.convert_like(gradient, logits)?])
    }

    pub fn half_sum_of_squares(&mut self, x: Value) -> Result<Value> {
        let halves = self.formula([x], |[x]| x * x * 0.5)?;
        self.reduce(Combine::Add, halves, Vec::from_iter(0..self.rank(x)), false)
    }

    /// `x` to the power of minus `exponent`.
    pub fn inverse_power(&mut self, x: Value, exponent: f64) -> Result<Value> {
        match exponent {
            0.5 => self.apply(Prim::Rsqrt, &[x]),
            0.75 => self.formula([x], |[x]| 1.0 / (x.sqrt() * x.sqrt().sqrt())),
            _ => self.build(Prim::Pow, &[x.into(), (-exponent).into()]),
        }
    }

    /// `terms` are the scale, offset, mean and variance, here and below.
    pub fn batch_norm(&mut self, x: Value, terms: Vec<Value>, epsilon: f64, format: Format) -> Result<Vec<Value>> {
        let y = self.normalise(x, &terms, epsilon, format)?;
        self.batch_norm_results([y, terms[2], terms[3], terms[2], terms[3]])
    }

    /// The oldest form of the op, whose scale may be left out.
    pub fn global_batch_norm(&mut self, x: Value, mut terms: Vec<Value>, epsilon: f64, scaled: bool) -> Result<Value> {
        if !scaled {
            let one = self.scalar(1, self.dtype(x))?;
            terms[0] = self.broadcast(one, self.shape(terms[1]))?;
        }
        self.normalise(x, &terms, epsilon, Format { rank: 4, channels_first: false })
    }

    /// Normalises by the batch's own statistics, and blends those into the given ones by `factor`.
    pub fn training_batch_norm(
        &mut self,
        x: Value,
        terms: Vec<Value>,
        epsilon: f64,
        factor: f64,
        format: Format,
    ) -> Result<Vec<Value>> {
        let axis = self.normalised_axis(x, format)?;
        let others: Vec<usize> = (0..self.rank(x)).filter(|&other| other != axis).collect();
        let wide = self.convert_like(x, terms[0])?;
        let mean = self.mean(wide, &others, false)?;
        let centre = self.along_axis(mean, x, axis, "mean")?;
        let deviation = self.sub(wide, centre)?;
        let squares = self.mul(deviation, deviation)?;
        let variance = self.mean(squares, &others, false)?;
        let y = self.normalise(x, &[terms[0], terms[1], mean, variance], epsilon, format)?;
        let samples = (self.count(x) / self.shape(x)[axis].max(1)) as f64;
        let mut running = [mean, self.mul(variance, samples / (samples - 1.0).max(1.0))?];
        if factor != 1.0 {
            for (new, &old) in running.iter_mut().zip(&terms[2..]) {
                self.same_shape(&[*new, old])?;
                let (kept, added) = (self.mul(old, 1.0 - factor)?, self.mul(*new, factor)?);
                *new = self.add(kept, added)?;
            }
        }
        self.batch_norm_results([y, running[0], running[1], mean, variance])
    }

    pub(super) fn normalised_axis(&self, x: Value, format: Format) -> Result<usize> {
        let rank = self.rank(x);
        ensure!(rank == 4 || rank == 5, "the input must be 4- or 5-dimensional, but has the shape {:?}", self.shape(x));
        Ok(Format { rank, ..format }.channel_axis())
    }

    fn normalise(&mut self, x: Value, terms: &[Value], epsilon: f64, format: Format) -> Result<Value> {
        let axis = self.normalised_axis(x, format)?;
        let mut term = |place: usize, name: &str| self.along_axis(terms[place], x, axis, name);
        let (scale, offset) = (term(0, "scale")?, term(1, "offset")?);
        let (mean, variance) = (term(2, "mean")?, term(3, "variance")?);
        let guarded = self.add(variance, epsilon)?;
        let inverse = self.apply(Prim::Rsqrt, &[guarded])?;
        let (wide, factor) = (self.convert_like(x, scale)?, self.mul(inverse, scale)?);
        let centred = self.sub(wide, mean)?;
        let scaled = self.mul(centred, factor)?;
        let y = self.add(scaled, offset)?;
        self.convert_like(y, x)
    }

    /// The third version of the op has one more result, which holds nothing.
    fn batch_norm_results(&mut self, results: [Value; 5]) -> Result<Vec<Value>> {
        let reserve = self.zeros(self.dtype(results[1]), [])?;
        Ok(results.into_iter().chain([reserve]).take(self.result_count()).collect())
    }
}
