//! One step of a sum of products, in each of the forms that [`Products`] names.

use tenrace_codegen::Kind;

use super::bundle::Bundle;
use crate::arithmetic::Products;

/// `sum + a * b`.
pub fn multiply_add<'a>(products: Products, a: Bundle<'a>, b: Bundle<'a>, sum: Bundle<'a>) -> Bundle<'a> {
    let kind = match products {
        Products::Plain => return a.fma(b, sum),
        Products::Pairs => Kind::DotPairs,
        Products::Quads => Kind::DotQuads,
        Products::SmallQuads { .. } => return add_both_halves(a.binary(Kind::BytePairProducts, b), sum),
        Products::SignedQuads => Kind::DotSignedQuads,
        Products::Bfloats => Kind::DotBfloats,
    };
    Bundle::apply(kind, [a, b, sum])
}

/// `sum` plus the two int16 of each lane of `halves`.
pub fn add_both_halves<'a>(halves: Bundle<'a>, sum: Bundle<'a>) -> Bundle<'a> {
    Bundle::apply(Kind::DotPairs, [halves, halves.like(0x0001_0001), sum])
}

/// The word that a right factor of 16 bits stands for.
///
/// Two bytes become two int16. Four nibbles become four bytes: they are stored 8 too high, and in the order of the bytes
/// 0, 2, 1 and 3, so that one shift spreads them.
///
/// ```text
/// 0000 dbca        with a copy 12 bits higher        0dbc ?bca        masked        0d0c 0b0a
/// ```
pub fn widen_word(products: Products, narrow: Bundle) -> Bundle {
    if products == Products::Pairs {
        return narrow.unary(Kind::WidenBytePairs);
    }
    let nibbles = narrow.unary(Kind::WidenU);
    let bytes = (nibbles | nibbles.shift(Kind::Shl, 12)) & 0x0f0f_0f0f;
    // This takes 8 from each byte, and borrows from none.
    (bytes + 0x7878_7878) ^ 0x8080_8080
}
