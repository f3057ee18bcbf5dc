//! Building core ops. The operands of elementwise ops broadcast as in numpy, and a literal takes its neighbour's type.

use tenrace_ir::{Attr, Kind, Type, Value};
use tenrace_prims::{Combine, Prim, evaluate};
use tenrace_tensor::{DType, Tensor, bail};

use crate::{Cx, Result};

/// A value or a literal.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Value(Value),
    Int(i64),
    Float(f64),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Operand {
        Operand::Value(value)
    }
}

impl From<i64> for Operand {
    fn from(value: i64) -> Operand {
        Operand::Int(value)
    }
}

impl From<f64> for Operand {
    fn from(value: f64) -> Operand {
        Operand::Float(value)
    }
}

/// The type in which long sums and products of `dtype` are kept.
pub(crate) fn accumulator(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

macro_rules! binary_ops {
    ($($method:ident $prim:ident,)*) => {$(
        pub fn $method(&mut self, x: impl Into<Operand>, y: impl Into<Operand>) -> Result<Value> {
            self.build(Prim::$prim, &[x.into(), y.into()])
        }
    )*};
}

impl Cx<'_> {
    /// Builds an op for a rule.
    pub fn make<const N: usize, const M: usize>(
        &mut self,
        kind: Kind,
        _: Option<Type>,
        operands: [Operand; N],
        attrs: [(usize, &'static str, Attr); M],
    ) -> Result<Value> {
        let attrs = attrs.into_iter().map(|(_, name, attr)| (name, attr)).collect();
        let Some(prim) = Prim::from_parts(kind, &attrs) else { bail!("{} cannot take {attrs:?}", kind.name()) };
        self.build(prim, &operands)
    }

    /// Builds an op for a helper.
    pub fn apply(&mut self, prim: Prim, operands: &[Value]) -> Result<Value> {
        let mut operands = operands.to_vec();
        if prim.is_elementwise() {
            let shape = self.common_shape(&operands)?;
            operands = operands.iter().map(|&x| self.broadcast(x, &shape)).collect::<Result<_>>()?;
        } else if let Some(narrow) = self.narrowed(&prim, &operands)? {
            return Ok(narrow);
        }
        Ok(self.builder.apply(prim, &operands)?)
    }

    /// Builds an op on values and literals.
    pub fn build(&mut self, prim: Prim, operands: &[Operand]) -> Result<Value> {
        let neighbour = operands.iter().skip(usize::from(prim == Prim::Select)).find_map(|operand| match operand {
            Operand::Value(value) => Some(self.dtype(*value)),
            _ => None,
        });
        let dtype = || neighbour.expect("a literal needs a value beside it to give it a type");
        let mut value = |operand: &Operand| match *operand {
            Operand::Value(value) => Ok(value),
            literal => self.scalar(literal, dtype()),
        };
        let values = operands.iter().map(&mut value).collect::<Result<Vec<_>>>()?;
        self.apply(prim, &values)
    }

    binary_ops! {
        add Add,
        sub Sub,
        mul Mul,
        div Div,
        and And,
        lt Lt,
        le Le,
        ne Ne,
    }

    pub fn select(
        &mut self,
        condition: Value,
        then: impl Into<Operand>,
        otherwise: impl Into<Operand>,
    ) -> Result<Value> {
        self.build(Prim::Select, &[condition.into(), then.into(), otherwise.into()])
    }

    pub fn constant(&mut self, tensor: Tensor) -> Value {
        self.builder.constant(tensor)
    }

    /// A literal, or a value, in the given type.
    pub fn scalar(&mut self, number: impl Into<Operand>, dtype: DType) -> Result<Value> {
        let literal = match number.into() {
            Operand::Value(value) => return self.convert(value, dtype),
            Operand::Int(value) => Tensor::scalar(value),
            Operand::Float(value) => Tensor::scalar(value),
        };
        Ok(self.constant(evaluate(&Prim::Convert { to: dtype }, &[&literal])?))
    }

    /// Zeros, or empty strings.
    pub fn zeros(&mut self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Value> {
        Ok(self.builder.splat(&Tensor::zeros(dtype, &[])?, shape.as_ref())?)
    }

    /// Counts from 0 along `axis`.
    pub fn iota(&mut self, dtype: DType, shape: impl AsRef<[usize]>, axis: usize) -> Result<Value> {
        self.apply(Prim::Iota { dtype, shape: shape.as_ref().to_vec(), axis }, &[])
    }

    pub fn convert(&mut self, x: Value, to: DType) -> Result<Value> {
        self.apply(Prim::Convert { to }, &[x])
    }

    /// A 16-bit float as float32; anything else as it is.
    pub fn widen(&mut self, x: Value) -> Result<Value> {
        self.convert(x, accumulator(self.dtype(x)))
    }

    /// `x` in the type of `like`.
    pub fn convert_like(&mut self, x: Value, like: Value) -> Result<Value> {
        self.convert(x, self.dtype(like))
    }

    /// The complex conjugate; a real number is its own.
    pub fn conjugate(&mut self, x: Value) -> Result<Value> {
        if !self.is_complex(x) {
            return Ok(x);
        }
        let (real, imag) = (self.apply(Prim::Real, &[x])?, self.apply(Prim::Imag, &[x])?);
        let negated = self.apply(Prim::Neg, &[imag])?;
        self.apply(Prim::Complex, &[real, negated])
    }

    /// Reduces `axes`, which ascend. With `keep_dims` they stay, with size 1.
    pub fn reduce(&mut self, combine: Combine, x: Value, axes: impl AsRef<[usize]>, keep_dims: bool) -> Result<Value> {
        let (axes, result) = (axes.as_ref(), self.dtype(x));
        let total =
            self.apply(Prim::Reduce { combine, axes: axes.to_vec(), accumulator: accumulator(result), result }, &[x])?;
        let mut kept = self.shape(x);
        axes.iter().for_each(|&axis| kept[axis] = 1);
        if keep_dims { self.reshape(total, kept) } else { Ok(total) }
    }

    /// Fails the call unless all of `ok` holds. A `{}` in `message` shows the element of `witness` that is at fault.
    /// Returns `witness`.
    pub fn check(&mut self, ok: Value, witness: Value, message: &str) -> Result<Value> {
        let shown = self.broadcast(witness, self.shape(ok))?;
        self.builder.check(ok, shown, &format!("{}: {message}", self.source.describe(self.op)))?;
        Ok(witness)
    }

    /// Fails the call unless every index is in `range`, where that is not known already. Returns the indices as
    /// int32 or int64, whichever holds them and the range. XLA clamps them instead.
    pub fn check_indices(&mut self, indices: Value, range: std::ops::Range<i64>, message: &str) -> Result<Value> {
        let dtype = self.dtype(indices);
        tenrace_tensor::ensure!(dtype.is_integer(), "indices must be integers, not {dtype}");
        // What holds for the sizes of a probe need not hold for those between the probes.
        let bounds = if self.builder.is_probing() { None } else { self.bounds(indices) };
        let known = bounds.is_some_and(|(least, most)| range.contains(&least) && range.contains(&most));
        let narrow = (dtype.size() < 4 || dtype == DType::I32) && range.end.max(-range.start) <= i32::MAX.into();
        let indices = self.convert(indices, if narrow { DType::I32 } else { DType::I64 })?;
        if known {
            return Ok(indices);
        }
        if self.has_xla_meaning() && !range.is_empty() {
            return self.formula([indices], |[index]| index.max(range.start).min(range.end - 1));
        }
        let (above, below) = (self.le(range.start, indices)?, self.lt(indices, range.end)?);
        let ok = self.and(above, below)?;
        self.check(ok, indices, message)
    }
}
