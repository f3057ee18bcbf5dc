//! Elementwise formulas, written with operators. A literal takes its neighbour's type, and operands broadcast.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Sub};

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::DType;

use crate::arithmetic::{Operand, accumulator};
use crate::{Cx, Result, Stop};

/// Where terms are built. After an error it builds no more, and `Cx::formula` returns that error.
struct Sheet<'c, 'g> {
    cx: &'c mut Cx<'g>,
    error: Option<Stop>,
}

/// Hides the lifetimes of a sheet from its terms.
trait Build {
    fn build(&self, step: &dyn Fn(&mut Cx) -> Result<Value>) -> Option<(Value, DType)>;
}

impl Build for RefCell<Sheet<'_, '_>> {
    fn build(&self, step: &dyn Fn(&mut Cx) -> Result<Value>) -> Option<(Value, DType)> {
        let mut sheet = self.borrow_mut();
        if sheet.error.is_some() {
            return None;
        }
        let value = step(sheet.cx).map_err(|stop| sheet.error = Some(stop)).ok()?;
        Some((value, sheet.cx.dtype(value)))
    }
}

/// A value in a formula.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a> {
    sheet: &'a dyn Build,
    value: Value,
    pub dtype: DType,
}

impl Cx<'_> {
    /// Builds `formula` on `operands`, in their own types.
    pub fn formula<const N: usize>(
        &mut self,
        operands: [Value; N],
        formula: impl for<'a> FnOnce([Term<'a>; N]) -> Term<'a>,
    ) -> Result<Value> {
        let [result] = self.formulas(operands, |terms| [formula(terms)])?;
        Ok(result)
    }

    /// As [`Cx::formula`], with several results.
    pub fn formulas<const N: usize, const M: usize>(
        &mut self,
        operands: [Value; N],
        formulas: impl for<'a> FnOnce([Term<'a>; N]) -> [Term<'a>; M],
    ) -> Result<[Value; M]> {
        let results = self.formula_list(&operands, |terms| formulas(std::array::from_fn(|at| terms[at])).into())?;
        Ok(std::array::from_fn(|at| results[at]))
    }

    /// As [`Cx::formulas`], with any number of operands and results.
    pub fn formula_list(
        &mut self,
        operands: &[Value],
        formulas: impl for<'a> FnOnce(Vec<Term<'a>>) -> Vec<Term<'a>>,
    ) -> Result<Vec<Value>> {
        let typed = Vec::from_iter(operands.iter().map(|&value| (value, self.dtype(value))));
        let sheet = RefCell::new(Sheet { cx: self, error: None });
        let terms = typed.into_iter().map(|(value, dtype)| Term { sheet: &sheet, value, dtype }).collect();
        let results = Vec::from_iter(formulas(terms).into_iter().map(|term| term.value));
        sheet.into_inner().error.map_or(Ok(results), Err)
    }
}

impl From<Term<'_>> for Operand {
    fn from(term: Term) -> Operand {
        Operand::Value(term.value)
    }
}

macro_rules! unary {
    ($($method:ident $prim:ident,)*) => {$(
        pub fn $method(self) -> Self {
            self.op(Prim::$prim, &[self.into()])
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $prim:ident,)*) => {$(
        pub fn $method(self, other: impl Into<Operand>) -> Self {
            self.op(Prim::$prim, &[self.into(), other.into()])
        }
    )*};
}

impl Term<'_> {
    fn step(self, step: &dyn Fn(&mut Cx) -> Result<Value>) -> Self {
        self.sheet.build(step).map_or(self, |(value, dtype)| Term { value, dtype, ..self })
    }

    /// Builds an op on the sheet of `self`.
    fn op(self, prim: Prim, operands: &[Operand]) -> Self {
        self.step(&|cx| cx.build(prim.clone(), operands))
    }

    unary! {
        abs Abs, floor Floor, ceil Ceil, round Round, sqrt Sqrt, rsqrt Rsqrt, exp Exp, expm1 Expm1, log Log, log1p Log1p,
        tanh Tanh, sin Sin, cos Cos, real Real, imag Imag, logistic Logistic, erf Erf, erfc Erfc, popcount Popcount,
    }

    binary! {
        eq Eq, ne Ne, lt Lt, le Le, max Max, min Min, remainder Rem, pow Pow, atan2 Atan2, with_imag Complex,
        shift_left ShiftLeft, shift_right ShiftRight,
    }

    pub fn gt(self, other: impl Into<Operand>) -> Self {
        self.op(Prim::Lt, &[other.into(), self.into()])
    }

    pub fn sign(self) -> Self {
        self.step(&|cx| cx.sign(self.value))
    }

    /// The nearest whole number. Halves go away from zero.
    pub fn round_away(self) -> Self {
        let (size, whole) = (self.abs(), self.abs().floor());
        (size - whole).lt(0.5).select(whole, whole + 1.0).times_sign_of(self)
    }

    /// `then` where `self` holds, and `otherwise` elsewhere. One of the two must be a term.
    pub fn select(self, then: impl Into<Operand>, otherwise: impl Into<Operand>) -> Self {
        self.op(Prim::Select, &[self.into(), then.into(), otherwise.into()])
    }

    pub fn to(self, dtype: DType) -> Self {
        self.op(Prim::Convert { to: dtype }, &[self.into()])
    }

    pub fn bitcast(self, dtype: DType) -> Self {
        self.op(Prim::Bitcast { to: dtype }, &[self.into()])
    }

    /// A scalar of the type of `self`.
    pub fn literal(self, number: f64) -> Self {
        self.step(&|cx| cx.scalar(number, self.dtype))
    }

    /// Applies `function` in a type with room for its steps, and rounds once: float32 for 16-bit floats, and
    /// complex128 for complex64.
    pub fn widened(self, function: impl FnOnce(Self) -> Self) -> Self {
        let wide = if self.dtype.is_complex() { DType::C128 } else { accumulator(self.dtype) };
        function(self.to(wide)).to(self.dtype)
    }

    /// `self`, negated where the sign bit of `sign`, a float32 or float64, is set.
    pub fn times_sign_of(self, sign: Self) -> Self {
        let to = if sign.dtype == DType::F64 { DType::I64 } else { DType::I32 };
        sign.bitcast(to).lt(0).select(-self, self)
    }

    /// The polynomial with these coefficients, the constant one first.
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let terms = coefficients.iter().rev().map(|&coefficient| self.literal(coefficient));
        terms.reduce(|sum, coefficient| sum * self + coefficient).unwrap_or_else(|| self.literal(0.0))
    }
}

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.op(Prim::Neg, &[self.into()])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $prim:ident,)*) => {$(
        impl<T: Into<Operand>> $trait<T> for Term<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.op(Prim::$prim, &[self.into(), other.into()])
            }
        }

        impl<'a> $trait<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, other: Term<'a>) -> Term<'a> {
                other.op(Prim::$prim, &[self.into(), other.into()])
            }
        }
    )*};
}

operators! { Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, }
