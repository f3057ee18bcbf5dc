//! What generated code can compute, and roughly what that costs.

use tenrace_codegen::{Feature, Target, Ty};
use tenrace_prims::{ByteProducts, Multipliers, Prim};
use tenrace_tensor::DType;

/// The bytes of a float32, or of narrow numbers that are packed together to be one factor in a sum of products.
pub const WORD_BYTES: usize = 4;

/// What the multiplication means in a sum of products.
///
/// All but plain products take *words*: int32 factors that each hold several narrow numbers, whose products are added.
/// The right factor of integers may also be an int16, which holds as many numbers with half the bits each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Products {
    /// What it means anywhere else. Such products get tiles only if they are of floats.
    Plain,
    /// Each factor is two int16.
    Pairs,
    /// The first factor is four uint8 and the second four int8.
    Quads,
    /// The same, where the products of the first two bytes add up to an int16, and so do those of the last two. They
    /// still do when those of so many successive `words` are added, counted from the start of the sum.
    SmallQuads { words: usize },
    /// Each factor is four int8.
    SignedQuads,
    /// Each factor is two bfloat16, and the sum is a float32.
    Bfloats,
}

/// Which of those forms `target` has.
pub fn multipliers(target: &Target) -> Multipliers {
    let bytes = if target.signed_dot_products() {
        ByteProducts::Signed
    } else if target.has(Feature::DotProducts) {
        ByteProducts::Unsigned
    } else if target.has_byte_pair_products() {
        ByteProducts::UnsignedIfBounded
    } else {
        ByteProducts::None
    };
    Multipliers { bytes, bfloat16: target.has(Feature::Bfloat16) }
}

/// How generated code holds the values of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// As a mask.
    Bool,
    /// In lanes of 32 bits, sign- or zero-extended.
    Integer,
    /// As one scalar of 64 bits.
    WideInteger,
    /// In lanes of float32, which may have more bits than the type until they are rounded.
    Half,
    Float,
    /// As two floats of this type.
    Complex(DType),
}

impl Number {
    /// `None` for strings and handles.
    pub fn of(dtype: DType) -> Option<Number> {
        Some(match dtype {
            DType::Bool => Number::Bool,
            DType::I8 | DType::I16 | DType::I32 | DType::U8 | DType::U16 | DType::U32 => Number::Integer,
            DType::I64 | DType::U64 => Number::WideInteger,
            DType::F16 | DType::BF16 => Number::Half,
            DType::F32 | DType::F64 => Number::Float,
            DType::C64 => Number::Complex(DType::F32),
            DType::C128 => Number::Complex(DType::F64),
            DType::String | DType::Resource | DType::Variant => return None,
        })
    }

    /// For a type that a nest has.
    pub fn in_nest(dtype: DType) -> Number {
        Number::of(dtype).expect("a nest holds only numbers")
    }
}

/// The type in kernel SSA of a value of `dtype`, or of each part of a complex one.
pub fn register_type(dtype: DType) -> Ty {
    match Number::in_nest(dtype) {
        Number::Bool => Ty::Mask,
        Number::Integer => Ty::I32x,
        Number::WideInteger => Ty::I64,
        Number::Float if dtype == DType::F64 => Ty::F64x,
        Number::Half | Number::Float => Ty::F32x,
        Number::Complex(part) => register_type(part),
    }
}

/// The registers that one vector of `dtype` takes.
pub fn registers(dtype: DType) -> usize {
    register_type(dtype).registers() * if dtype.is_complex() { 2 } else { 1 }
}

/// Whether generated code for `target` computes on this type.
pub fn is_native(dtype: DType, target: &Target) -> bool {
    dtype.is_plain() && (register_type(dtype) != Ty::F64x || target.has_doubles())
}

/// Whether values of the type can differ from lane to lane.
pub fn has_lanes(dtype: DType) -> bool {
    register_type(dtype).is_vector()
}

/// Whether `prim`, from an operand of the type `from` to a result of the type `to`, works on all lanes at once.
pub fn has_vector_form(prim: &Prim, from: DType, to: DType) -> bool {
    let is_scalar = match prim {
        Prim::Div | Prim::Rem | Prim::Pow | Prim::Popcount => to.is_integer(),
        Prim::Convert { .. } => register_type(from).is_float() && to == DType::U32,
        _ => false,
    };
    !is_scalar && has_lanes(from) && has_lanes(to)
}

/// Roughly, the cycles that `prim` takes on one register.
pub fn cycles(prim: &Prim) -> f64 {
    match prim {
        Prim::Pow | Prim::Rem => 40.0,
        Prim::Sin | Prim::Cos | Prim::Atan2 | Prim::Erfc | Prim::Log1p => 16.0,
        Prim::Exp | Prim::Expm1 | Prim::Log | Prim::Tanh | Prim::Logistic | Prim::Erf | Prim::Rsqrt => 8.0,
        Prim::Div | Prim::Sqrt => 4.0,
        _ => 0.5,
    }
}

/// Whether `prim` is about one instruction on a vector of any type that has them.
pub fn is_cheap(prim: &Prim) -> bool {
    cycles(prim) < 1.0 && *prim != Prim::Popcount
}

/// The name of the primitive, with its dialect.
pub fn full_name(prim: &Prim) -> &'static str {
    let (kind, _) = prim.clone().into_parts();
    kind.name()
}

/// Whether weights are kept narrow and widened in registers, given the bytes that they would take widened. Small ones
/// are widened once: they stay in the second cache, of `l2` bytes, either way.
pub fn stays_narrow(wide_bytes: usize, l2: usize) -> bool {
    wide_bytes > l2 / 4
}
