//! The elementwise ops in which XLA settles what the core leaves open, or which work on the bits of floats.

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, bail, ensure};

use crate::formula::Term;
use crate::ops::math::fraction_bits;
use crate::{Cx, Result};

/// The unsigned integer that is as wide as `dtype`.
pub(super) fn unsigned_like(dtype: DType) -> DType {
    [DType::U8, DType::U16, DType::U32].into_iter().find(|other| other.size() == dtype.size()).unwrap_or(DType::U64)
}

fn signed_like(dtype: DType) -> DType {
    [DType::I8, DType::I16, DType::I32].into_iter().find(|other| other.size() == dtype.size()).unwrap_or(DType::I64)
}

fn width(dtype: DType) -> i64 {
    8 * dtype.size() as i64
}

/// The bits of a float as a signed integer that grows as the float does, from -NaN over -0 and 0 to NaN. Done to such
/// an integer, it gives the bits again.
fn in_total_order(x: Term) -> Term {
    let bits = x.bitcast(signed_like(x.dtype));
    bits.lt(0).select(bits ^ (i64::MAX >> (64 - width(x.dtype))), bits)
}

/// Complex numbers are ordered by their real parts, and then by the imaginary ones.
fn is_less<'a>(x: Term<'a>, y: Term<'a>, or_equal: bool) -> Term<'a> {
    match x.dtype {
        DType::Bool => is_less(x.to(DType::U8), y.to(DType::U8), or_equal),
        DType::C64 | DType::C128 => {
            x.real().eq(y.real()).select(is_less(x.imag(), y.imag(), or_equal), x.real().lt(y.real()))
        }
        _ if or_equal => x.le(y),
        _ => x.lt(y),
    }
}

impl Cx<'_> {
    pub fn is_bool(&self, x: Value) -> bool {
        self.dtype(x) == DType::Bool
    }

    /// XLA's conversion: a float that an integer type cannot hold becomes its nearest end, and NaN becomes 0.
    pub fn saturating_cast(&mut self, x: Value, to: DType) -> Result<Value> {
        let x = if self.is_complex(x) && !to.is_complex() { self.apply(Prim::Real, &[x])? } else { x };
        if !(self.dtype(x).is_float() && to.is_integer()) {
            return self.convert(x, to);
        }
        let digits = width(to) - i64::from(to.is_signed());
        let most = (u64::MAX >> (64 - digits)).cast_signed();
        let least = if to.is_signed() { !most } else { 0 };
        let wide = self.widen(x)?;
        self.formula([wide], |[x]| {
            let inside = x.le(least as f64).select(least, x.to(to));
            x.ne(x).select(0, x.lt(2f64.powi(digits as i32)).select(inside, most))
        })
    }

    pub fn compare(&mut self, x: Value, y: Value, direction: impl AsRef<str>, order: impl AsRef<str>) -> Result<Value> {
        let test: for<'a> fn(Term<'a>, Term<'a>) -> Term<'a> = match direction.as_ref() {
            "EQ" => |x, y| x.eq(y),
            "NE" => |x, y| x.ne(y),
            "LT" => |x, y| is_less(x, y, false),
            "LE" => |x, y| is_less(x, y, true),
            "GT" => |x, y| is_less(y, x, false),
            "GE" => |x, y| is_less(y, x, true),
            other => bail!("comparison_direction is {other}, which has no known meaning"),
        };
        let is_total = order.as_ref() == "TOTALORDER" && self.dtype(x).is_float();
        self.formula([x, y], |[x, y]| if is_total { test(in_total_order(x), in_total_order(y)) } else { test(x, y) })
    }

    pub fn total_order(&mut self, x: Value, to: DType) -> Result<Value> {
        self.formula([x], |[x]| in_total_order(x).bitcast(to))
    }

    pub fn hlo_clamp(&mut self, least: Value, x: Value, most: Value) -> Result<Value> {
        self.formula([least, x, most], |[least, x, most]| {
            if x.dtype.is_float() || x.dtype.is_integer() {
                return x.max(least).min(most);
            }
            let raised = is_less(x, least, false).select(least, x);
            is_less(most, raised, false).select(most, raised)
        })
    }

    /// `-i log((x + i y) / sqrt(x^2 + y^2))`
    pub fn complex_atan2(&mut self, y: Value, x: Value) -> Result<Value> {
        self.formula([y, x], |[y, x]| {
            let turned = (-y.imag()).with_imag(y.real());
            let log = ((x + turned) / (x * x + y * y).sqrt()).log();
            log.imag().with_imag(-log.real())
        })
    }

    /// A count that is negative, or no less than the width, shifts every bit out, here and below.
    pub fn shifted_left(&mut self, x: Value, count: Value) -> Result<Value> {
        self.formula([x, count], |[x, count]| {
            count.to(unsigned_like(x.dtype)).lt(width(x.dtype)).select(x.shift_left(count), 0)
        })
    }

    pub fn shifted_right(&mut self, x: Value, count: Value, keeps_sign: bool) -> Result<Value> {
        self.formula([x, count], |[x, count]| {
            let (signed, unsigned) = (signed_like(x.dtype), unsigned_like(x.dtype));
            let count = count.to(unsigned);
            let shifted = match keeps_sign {
                true => x.to(signed).shift_right(count.min(width(x.dtype) - 1).to(signed)),
                false => count.lt(width(x.dtype)).select(x.to(unsigned).shift_right(count), 0),
            };
            shifted.to(x.dtype)
        })
    }

    /// The highest bit is copied to all below it, and those are counted.
    pub fn leading_zeros(&mut self, x: Value) -> Result<Value> {
        self.formula([x], |[x]| {
            let distances = (0..width(x.dtype).max(1).ilog2()).map(|step| 1i64 << step);
            let filled = distances.fold(x.to(unsigned_like(x.dtype)), |bits, by| bits | bits.shift_right(by));
            (width(x.dtype) as f64 - filled.popcount()).to(x.dtype)
        })
    }

    /// The float after `x` on the way to `y`.
    pub fn next_after(&mut self, x: Value, y: Value) -> Result<Value> {
        ensure!(self.dtype(x).is_float(), "the operands must be floats, not {}", self.dtype(x));
        self.formula([x, y], |[x, y]| {
            let (bits, sign) = (x.bitcast(signed_like(x.dtype)), i64::MIN >> (64 - width(x.dtype)));
            let from_zero = (y.bitcast(bits.dtype) & sign) | 1;
            let moved = x.eq(0).select(from_zero, x.lt(y).eq(x.gt(0)).select(bits + 1, bits - 1));
            (x.ne(x) | y.ne(y)).select(f64::NAN, x.eq(y).select(y, moved.bitcast(x.dtype)))
        })
    }

    /// Rounds to a float with so many bits, which has no subnormal numbers. Halves go to the even neighbour.
    pub fn reduced_precision(&mut self, x: Value, exponent: i64, fraction: i64) -> Result<Value> {
        let dtype = self.dtype(x);
        let Some(own_fraction) = fraction_bits(dtype).filter(|_| dtype.is_float()).map(i64::from) else {
            bail!("the operand must be a float, not {dtype}")
        };
        ensure!(exponent > 0 && fraction >= 0, "no float has {exponent} bits of exponent and {fraction} of mantissa");
        let own_exponent = width(dtype) - 1 - own_fraction;
        self.formula([x], |[x]| {
            let mut bits = x.bitcast(unsigned_like(dtype));
            if let lost @ 1.. = own_fraction - fraction {
                let is_odd = bits.shift_right(lost) & 1;
                bits = (bits + is_odd + ((1 << (lost - 1)) - 1)) & (-1 << lost);
            }
            if exponent < own_exponent {
                let [bias, reach] = [own_exponent, exponent].map(|digits| (1i64 << (digits - 1)) - 1);
                let all_ones = (1i64 << own_exponent) - 1;
                let (own, zero) = (bits.shift_right(own_fraction) & all_ones, bits & (1 << (width(dtype) - 1)));
                let infinity = zero | (all_ones << own_fraction);
                bits = own.gt(bias + reach).select(infinity, own.le(bias - reach).select(zero, bits));
            }
            x.ne(x).select(x, bits.bitcast(dtype))
        })
    }
}
