//! What a back end tells lowering about its narrow products, so that activations are rounded to a form that it is fast on.

/// The instructions that a machine has for sums of narrow products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Multipliers {
    pub bytes: ByteProducts,
    /// It multiplies bfloat16 without widening them first.
    pub bfloat16: bool,
}

/// How a machine multiplies activations by weights of int8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ByteProducts {
    /// The activations are int8.
    #[default]
    Signed,
    /// They are uint8.
    Unsigned,
    /// They are uint8 if the weights are [bounded](crate::Prim::Bounded) so that their products add up to an int16, for
    /// two neighbours at least. Otherwise they are int16.
    UnsignedIfBounded,
    /// They are int16.
    None,
}
