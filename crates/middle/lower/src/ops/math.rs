//! The helpers of `rules/math.rules`.

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, Tensor, ensure};

use super::search::counter;
use crate::formula::Term;
use crate::{Cx, Result};

/// The bits of the fraction of a float, or of each part of a complex number.
pub(super) fn fraction_bits(dtype: DType) -> Option<u32> {
    match dtype {
        DType::BF16 => Some(7),
        DType::F16 => Some(10),
        DType::F32 | DType::C64 => Some(23),
        DType::F64 | DType::C128 => Some(52),
        _ => None,
    }
}

impl Cx<'_> {
    pub fn add_all(&mut self, inputs: Vec<Value>) -> Result<Value> {
        self.same_shape(&inputs)?;
        let mut sum = self.widen(inputs[0])?;
        for &input in &inputs[1..] {
            let input = self.widen(input)?;
            sum = self.add(sum, input)?;
        }
        self.convert_like(sum, inputs[0])
    }

    /// `y`, checked to hold no zero if it is an integer and there is something in `x` to divide.
    pub fn divisor(&mut self, y: Value, x: Value) -> Result<Value> {
        if !self.is_integer(y) || self.count(x) == 0 {
            return Ok(y);
        }
        let ok = self.ne(y, 0)?;
        self.check(ok, y, "integer division by zero")
    }

    pub fn floor_div(&mut self, x: Value, y: Value) -> Result<Value> {
        self.formula([x, y], |[x, y]| {
            let quotient = x / y;
            match x.dtype {
                dtype if dtype.is_unsigned() => quotient,
                dtype if dtype.is_signed() => {
                    ((quotient * y).ne(x) & x.lt(0).ne(y.lt(0))).select(quotient - 1, quotient)
                }
                _ => quotient.floor(),
            }
        })
    }

    /// The remainder that has the sign of `y`.
    pub fn floor_mod(&mut self, x: Value, y: Value) -> Result<Value> {
        self.formula([x, y], |[x, y]| {
            let rest = x.remainder(y);
            (rest.ne(0) & rest.lt(0).ne(y.lt(0))).select(rest + y, rest)
        })
    }

    pub fn sign(&mut self, x: Value) -> Result<Value> {
        self.formula([x], |[x]| match x.dtype.is_complex() {
            true => x.eq(0).select(0, x.widened(|z| z / z.abs().to(z.dtype))),
            false => x.gt(0).select(1, x.lt(0).select(-1, x.eq(0).select(0, x))),
        })
    }

    /// A count of bits to shift by, held within the width of its type.
    pub fn shift_count(&mut self, count: Value) -> Result<Value> {
        self.formula([count], |[count]| count.max(0).min(8 * count.dtype.size() as i64 - 1))
    }

    /// `y`, which must have the shape of `x`.
    pub fn shaped_as(&self, y: Value, x: Value) -> Result<Value> {
        self.same_shape(&[x, y]).map(|_| y)
    }

    /// `bound`, which must be a scalar or have the shape of `x`.
    pub fn clip_bound(&self, bound: Value, x: Value) -> Result<Value> {
        if self.rank(bound) == 0 { Ok(bound) } else { self.shaped_as(bound, x) }
    }

    /// A bound that is NaN does nothing, and `low` prevails over `high`. Complex numbers are clipped part by part.
    pub fn clip(&mut self, x: Value, low: Value, high: Value) -> Result<Value> {
        fn clip<'a>([x, low, high]: [Term<'a>; 3]) -> Term<'a> {
            let capped = x.gt(high).select(high, x);
            capped.lt(low).select(low, capped)
        }
        self.formula([x, low, high], |terms| match terms[0].dtype.is_complex() {
            true => clip(terms.map(Term::real)).with_imag(clip(terms.map(Term::imag))),
            false => clip(terms),
        })
    }

    /// TensorFlow's `Cast`. A float goes to an integer of 8 or 16 bits by way of an int32, and saturates: 1.02 * 255 is
    /// the byte 255. NaN and floats beyond an int32 are the least int32, and so the least value of any such type.
    /// Only a complex result depends on an imaginary part.
    pub fn cast(&mut self, x: Value, to: DType) -> Result<Value> {
        if self.has_xla_meaning() {
            return self.saturating_cast(x, to);
        }
        let x = if self.is_complex(x) && !to.is_complex() { self.apply(Prim::Real, &[x])? } else { x };
        if self.dtype(x).is_float() && to.is_integer() && to.size() < 4 {
            let count = 1i64 << (8 * to.size());
            let least = if to.is_signed() { -count / 2 } else { 0 };
            return self.formula([x], |[x]| x.to(DType::I32).max(least).min(least + count - 1).to(to));
        }
        self.convert(x, to)
    }

    /// Clears the bits of the fraction that `to` lacks, so that converting rounds toward zero.
    pub fn truncated_for(&mut self, x: Value, to: DType) -> Result<Value> {
        let dtype = self.dtype(x);
        let lost = fraction_bits(dtype).zip(fraction_bits(to)).map_or(0, |(from, to)| from.saturating_sub(to));
        if lost == 0 || dtype.size() < 4 {
            return Ok(x);
        }
        if dtype.is_complex() {
            let (real, imag) = (self.apply(Prim::Real, &[x])?, self.apply(Prim::Imag, &[x])?);
            let parts = [self.truncated_for(real, to)?, self.truncated_for(imag, to)?];
            return self.apply(Prim::Complex, &parts);
        }
        let bits = self.apply(Prim::Bitcast { to: if dtype == DType::F32 { DType::I32 } else { DType::I64 } }, &[x])?;
        let kept = self.and(bits, -1i64 << lost)?;
        let (truncated, is_nan) = (self.apply(Prim::Bitcast { to: dtype }, &[kept])?, self.ne(x, x)?);
        self.select(is_nan, x, truncated)
    }

    pub fn broadcastable(&self, x: Value, y: Value) -> bool {
        self.common_shape(&[x, y]).is_ok()
    }

    pub fn verdict(&mut self, value: bool) -> Value {
        self.constant(Tensor::scalar(value))
    }

    /// The condition of `tf.Select`, which chooses whole tensors, rows or elements, ready to broadcast.
    pub fn row_condition(&mut self, condition: Value, x: Value, y: Value) -> Result<Value> {
        let shape = self.same_shape(&[x, y])?;
        match self.rank(condition) {
            0 => Ok(condition),
            1 if !shape.is_empty() => self.along_axis(condition, x, 0, "the condition"),
            _ => self.same_shape(&[condition, x]).map(|_| condition),
        }
    }

    /// Both ends are exact.
    pub fn linspace(&mut self, start: Value, stop: Value, num: Value) -> Result<Value> {
        for (operand, name) in [(start, "start"), (stop, "stop"), (num, "num")] {
            self.ensure_rank(operand, 0, name)?;
        }
        let num = self.int(num, "num")?;
        ensure!(num > 0, "num must be positive, not {num}");
        let places = self.iota(counter(num as usize), [num as usize], 0)?;
        self.formula([start, stop, places], |[start, stop, place]| {
            let between = start + (stop - start) / (num - 1) * place.to(start.dtype);
            place.eq(0).select(start, place.eq(num - 1).select(stop, between))
        })
    }

    pub fn range(&mut self, start: Value, limit: Value, delta: Value) -> Result<Value> {
        let mut scalar = |x: Value, name: &str| {
            ensure!(self.count(x) == 1 && self.rank(x) <= 1, "{name} must be a scalar, not {:?}", self.shape(x));
            let known = self.value(x)?.reshaped(&[])?;
            Ok::<_, crate::Stop>(self.constant(known))
        };
        let (start, limit, delta) = (scalar(start, "start")?, scalar(limit, "limit")?, scalar(delta, "delta")?);
        let length = self.range_length(start, limit, delta)?;
        let (first, step) = (self.widen(start)?, self.widen(delta)?);
        let counts = self.iota(self.dtype(first), [length], 0)?;
        let offsets = self.mul(counts, step)?;
        let range = self.add(first, offsets)?;
        self.convert_like(range, start)
    }

    fn range_length(&mut self, start: Value, limit: Value, delta: Value) -> Result<usize> {
        let mut number = |x: Value| Ok::<_, crate::Stop>(self.value(x)?.to_f64s()?[0]);
        let (from, to, by) = (number(start)?, number(limit)?, number(delta)?);
        ensure!(by != 0.0, "delta must not be 0");
        ensure!(if by > 0.0 { from <= to } else { from >= to }, "steps of {by} do not lead from {from} to {to}");
        let length = if self.is_integer(start) {
            let distance = self.int(limit, "limit")?.abs_diff(self.int(start, "start")?);
            distance.div_ceil(self.int(delta, "delta")?.unsigned_abs()) as f64
        } else {
            // The length depends on rounding, so it is worked out in the operands' own type.
            let distance = self.sub(limit, start)?;
            let steps = self.div(distance, delta)?;
            self.value(steps)?.to_f64s()?[0].abs().ceil()
        };
        ensure!(length <= i64::MAX as f64, "a range from {from} to {to} by {by} is too long");
        Ok(length as usize)
    }
}
