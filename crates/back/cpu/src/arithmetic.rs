//! What generated code can compute, and roughly what that costs.

use tenrace_prims::Prim;
use tenrace_tensor::DType;

/// The bytes of a factor in a sum of products: a float, or narrow integers packed together.
pub const WORD_BYTES: usize = 4;

/// What the multiplication means in a sum of products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Products {
    /// What it means anywhere else. Such products get tiles only if they are of floats.
    Plain,
    /// Each int32 factor is two int16, and their two products are added.
    Pairs,
    /// The first factor is four uint8 and the second four int8, and their four products are added.
    Quads,
    /// The same, with four int8 in both factors.
    SignedQuads,
}

/// Whether generated code computes on this type.
pub fn is_native(dtype: DType) -> bool {
    dtype == DType::F32 || dtype == DType::Bool || dtype.is_integer()
}

/// Whether `prim`, from an operand of the type `from` to a result of the type `to`, works on all lanes at once.
pub fn has_vector_form(prim: &Prim, from: DType, to: DType) -> bool {
    let is_scalar = match prim {
        Prim::Div | Prim::Rem | Prim::Pow | Prim::Popcount => to.is_integer(),
        Prim::Convert { .. } => from == DType::F32 && to == DType::U32,
        _ => false,
    };
    !is_scalar && from.size() <= 4 && to.size() <= 4
}

/// Roughly, the cycles that `prim` takes on one vector.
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
