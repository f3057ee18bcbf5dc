//! Range analysis for quantised arithmetic: finds out which integers are small, and computes each in one go.
//!
//! Between two quantised layers, a value passes through several types, offsets and clamps. Done one by one, each would
//! cost instructions. So each integer is tracked as one clamp and one offset of a base value, and an op on it only
//! changes those numbers. With `p` the product of a sum and its scale, in floats:
//!
//! ```text
//! the program                  what is tracked
//! a = requantize(sum)          round(p)
//! b = a + 3                    round(p) + 3
//! c = max(b, -128)             max(round(p), -131) + 3
//! d = min(c, 127)              clamp(round(p), -131, 124) + 3
//! e = int8(d)                  the same, since it fits
//! f = float(int32(e) - 3)      clamp(round(p), -131, 124)
//! ```
//!
//! Each line gets nodes of its own that compute it straight from `p`, and those that nothing reads are never compiled.
//! So `f` is two clamps and a rounding, and never leaves floats.

use tenrace_prims::Prim;
use tenrace_tensor::{DType, Tensor};

use super::convert::Converter;
use super::{NodeId, NodeKind, Shaped};

/// A float32 holds every integer up to this.
pub(super) const EXACT_IN_FLOAT: i64 = 1 << 24;

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    /// The values of an integer type of at most four bytes.
    pub fn of(dtype: DType) -> Interval {
        let count = 1 << (8 * dtype.size());
        let low = if dtype.is_signed() { -count / 2 } else { 0 };
        Interval { low, high: low + count - 1 }
    }

    pub fn around_zero(magnitude: i64) -> Interval {
        Interval { low: -magnitude, high: magnitude }
    }

    pub fn fits(self, dtype: DType) -> bool {
        self.is_within(Interval::of(dtype))
    }

    pub fn is_within(self, limits: Interval) -> bool {
        limits.low <= self.low && self.high <= limits.high
    }

    /// The greatest absolute value.
    pub fn magnitude(self) -> i64 {
        self.low.abs().max(self.high.abs())
    }

    fn is_exact_in_float(self) -> bool {
        self.magnitude() <= EXACT_IN_FLOAT
    }
}

/// An integer as `clamp(round(base)) + offset`.
#[derive(Clone, Copy)]
pub(super) struct SmallInteger {
    /// An int32 or a float32 node.
    base: NodeId,
    /// The base is a float that may have a fraction.
    has_fraction: bool,
    /// What the rounded base is known to lie within.
    base_range: Interval,
    clamp: Interval,
    offset: i64,
}

/// Whether an int32 holds every value of the type.
pub(super) fn fits_int32(dtype: DType) -> bool {
    dtype.is_integer() && (dtype.size() < 4 || dtype == DType::I32)
}

impl SmallInteger {
    /// `base` as it is, whose values are whole numbers in `range`.
    pub fn new(base: NodeId, range: Interval) -> SmallInteger {
        SmallInteger { base, has_fraction: false, base_range: range, clamp: range, offset: 0 }
    }

    pub fn range(self) -> Interval {
        Interval { low: self.clamp.low + self.offset, high: self.clamp.high + self.offset }
    }

    pub fn plus(self, n: i64) -> SmallInteger {
        SmallInteger { offset: self.offset + n, ..self }
    }

    fn at_least(mut self, n: i64) -> SmallInteger {
        self.clamp.low = self.clamp.low.max(n - self.offset);
        self
    }

    fn at_most(mut self, n: i64) -> SmallInteger {
        self.clamp.high = self.clamp.high.min(n - self.offset);
        self
    }

    fn is_exact_in_float(self) -> bool {
        self.clamp.is_exact_in_float() && self.range().is_exact_in_float()
    }
}

impl Converter<'_> {
    /// What is known of `node`, which is at least the range of its type.
    pub(super) fn small_integer(&mut self, node: NodeId) -> SmallInteger {
        if let Some(&small) = self.small_integers.get(&node) {
            return small;
        }
        let range = Interval::of(self.dtype(node));
        SmallInteger::new(self.cast(node, DType::I32), range)
    }

    /// The constant that `node` shows, through a view if it has one.
    fn viewed_constant(&self, node: NodeId) -> Option<&Tensor> {
        match self.nodes[node].kind {
            NodeKind::View(source, _) => self.as_constant(source),
            _ => self.as_constant(node),
        }
    }

    /// `prim(x, scalar)`, where `x` is an int32 or a float32 node.
    pub(super) fn map_with_scalar(&mut self, prim: Prim, x: NodeId, scalar: i64) -> NodeId {
        let is_float = self.dtype(x) == DType::F32;
        let scalar =
            self.constant(if is_float { Tensor::scalar(scalar as f32) } else { Tensor::scalar(scalar as i32) });
        let scalar = self.splat(scalar, self.count(x));
        self.map(prim, &[x, scalar])
    }

    /// A node of the type `dtype` that computes `small`.
    pub(super) fn materialise(&mut self, small: SmallInteger, dtype: DType) -> NodeId {
        let mut x = small.base;
        if self.dtype(x) == DType::F32 && !small.is_exact_in_float() {
            x = self.map(Prim::Round, &[x]);
            x = self.cast(x, DType::I32);
        }
        if small.clamp.low > small.base_range.low {
            x = self.map_with_scalar(Prim::Max, x, small.clamp.low);
        }
        if small.clamp.high < small.base_range.high {
            x = self.map_with_scalar(Prim::Min, x, small.clamp.high);
        }
        if self.dtype(x) == DType::F32 && (small.has_fraction || dtype != DType::F32) {
            x = self.map(Prim::Round, &[x]);
        }
        if dtype != DType::F32 {
            x = self.cast(x, DType::I32);
        }
        if small.offset != 0 {
            x = self.map_with_scalar(Prim::Add, x, small.offset);
        }
        self.cast(x, dtype)
    }

    /// As [`Converter::materialise`], and later ops on the node can use what is known of it.
    pub(super) fn track(&mut self, small: SmallInteger, dtype: DType) -> NodeId {
        let node = self.materialise(small, dtype);
        self.small_integers.insert(node, small);
        node
    }

    /// An elementwise op with a result of the type `dtype`, where it can be folded into what is known of an operand.
    pub(super) fn map_small_integer(&mut self, prim: &Prim, operands: &[NodeId], dtype: DType) -> Option<NodeId> {
        if !fits_int32(self.dtype(operands[0])) {
            return None;
        }
        let result = match (prim, operands) {
            (Prim::Convert { .. }, &[x]) => {
                let small = self.small_integer(x);
                if dtype == DType::F32 && self.small_integers.contains_key(&x) {
                    return Some(self.materialise(small, dtype));
                }
                small
            }
            (Prim::Add | Prim::Max | Prim::Min, &[x, y]) if self.viewed_constant(x).is_some() => {
                self.with_constant(prim, y, x)?
            }
            (Prim::Add | Prim::Sub | Prim::Max | Prim::Min, &[x, y]) => self.with_constant(prim, x, y)?,
            _ => return None,
        };
        if !fits_int32(dtype) || !result.range().fits(dtype) {
            return None;
        }
        Some(self.track(result, dtype))
    }

    /// `prim(x, y)`, if `x` is tracked and `y` is a constant.
    fn with_constant(&mut self, prim: &Prim, x: NodeId, y: NodeId) -> Option<SmallInteger> {
        let small = *self.small_integers.get(&x)?;
        let constant = self.viewed_constant(y)?.clone();
        match (prim, &constant.to_i64s().ok()?[..]) {
            (Prim::Add, &[n]) => Some(small.plus(n)),
            (Prim::Sub, &[n]) => Some(small.plus(-n)),
            (Prim::Max, &[n]) if n <= small.range().high => Some(small.at_least(n)),
            (Prim::Min, &[n]) if n >= small.range().low => Some(small.at_most(n)),
            (Prim::Add, biases) if self.dtype(small.base) == DType::F32 => {
                let bias_range = Interval { low: *biases.iter().min()?, high: *biases.iter().max()? };
                self.add_bias_in_floats(small, y, &constant, bias_range)
            }
            _ => None,
        }
    }

    /// Keeps a sum that was made in floats there while its bias is added, if that is exact. The node `bias` shows
    /// `constant`, whose values are in `bias_range`.
    fn add_bias_in_floats(
        &mut self,
        sum: SmallInteger,
        bias: NodeId,
        constant: &Tensor,
        bias_range: Interval,
    ) -> Option<SmallInteger> {
        let range = Interval { low: sum.range().low + bias_range.low, high: sum.range().high + bias_range.high };
        if !sum.is_exact_in_float() || !bias_range.is_exact_in_float() || !range.is_exact_in_float() {
            return None;
        }
        let floats = tenrace_prims::evaluate(&Prim::Convert { to: DType::F32 }, &[constant]).ok()?;
        let float_sum = self.materialise(sum, DType::F32);
        let mut float_bias = self.constant(floats);
        if let NodeKind::View(_, view) = &self.nodes[bias].kind {
            float_bias = self.push(NodeKind::View(float_bias, view.clone()), DType::F32, self.count(bias));
        }
        Some(SmallInteger::new(self.map(Prim::Add, &[float_sum, float_bias]), range))
    }

    /// `x` times `multiplier * 2^(shift - 31)`, as a product of floats rounded to the nearest integer.
    pub(super) fn requantize(&mut self, x: &Shaped, multipliers: &[i64], shifts: &[i64], axis: usize) -> NodeId {
        let scale = |(&multiplier, &shift): (&i64, &i64)| (multiplier as f64 * 2f64.powi(shift as i32 - 31)) as f32;
        let scales: Vec<f32> = multipliers.iter().zip(shifts).map(scale).collect();
        let strides: Vec<i64> = (0..x.shape.len()).map(|other| i64::from(other == axis && scales.len() > 1)).collect();
        let small = self.small_integer(x.node);
        let table = self.constant(Tensor::vector(&scales));
        let floats = self.materialise(small, DType::F32);
        let broadcast_scales = self.view(table, 0, &x.shape, &strides);

        let largest_scale = scales.iter().fold(0f64, |most, &scale| most.max(scale.abs().into()));
        let magnitude = (small.range().magnitude() as f64 * largest_scale * 1.001) as i64 + 1;
        let product = SmallInteger {
            base: self.map(Prim::Mul, &[floats, broadcast_scales]),
            has_fraction: true,
            base_range: Interval::around_zero(magnitude),
            // Past 2^30, adding a zero point could wrap; no quantised value is near that.
            clamp: Interval::around_zero(magnitude.min(1 << 30)),
            offset: 0,
        };
        self.track(product, DType::I32)
    }

    /// As [`Converter::requantize`], with the reference kernels' two roundings: to `-shift` bits after the point with
    /// halves up, then to an integer with halves away from zero. Together they are one floor. The first rounding moves
    /// the point from which a product goes away from zero, from a half to a half less `2^(shift - 1)`.
    pub(super) fn requantize_exactly(&mut self, x: NodeId, multiplier: i64, shift: i64) -> NodeId {
        let scale = multiplier as f64 * 2f64.powi(shift as i32 - 31);
        let nudge = if shift < 0 { 2f64.powi(shift as i32 - 1) } else { 0.0 };
        let (small, count) = (self.small_integer(x), self.count(x));
        let magnitude = ((small.range().magnitude() as f64 * scale.abs()) as i64 + 2).min(1 << 30);
        let apply = |this: &mut Self, prim, x, scalar: f64| {
            let scalar = this.constant(Tensor::scalar(scalar));
            let scalar = this.splat(scalar, count);
            this.map(prim, &[x, scalar])
        };
        let x = self.materialise(small, if self.dtype(small.base) == DType::F32 { DType::F32 } else { DType::I32 });
        let x = self.cast(x, DType::F64);
        // `x` is whole, so this is the nudge with its sign.
        let signed_nudge = apply(self, Prim::Min, x, nudge);
        let signed_nudge = apply(self, Prim::Max, signed_nudge, -nudge);
        let product = apply(self, Prim::Mul, x, scale);
        let product = apply(self, Prim::Add, product, 0.5);
        let mut product = self.map(Prim::Add, &[product, signed_nudge]);
        if magnitude == 1 << 30 {
            product = apply(self, Prim::Min, product, magnitude as f64);
            product = apply(self, Prim::Max, product, -magnitude as f64);
        }
        let whole = self.map(Prim::Floor, &[product]);
        let whole = self.cast(whole, DType::I32);
        self.track(SmallInteger::new(whole, Interval::around_zero(magnitude)), DType::I32)
    }
}
