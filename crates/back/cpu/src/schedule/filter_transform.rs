//! The nest that makes Winograd's transform of 3x3 filters as they are packed.

use tenrace_prims::Prim;
use tenrace_tensor::DType;

use crate::nests::{Address, ExprId, Nest, Store, Term};
use crate::winograd::{A, B, INPUTS, POINTS};

/// Fills the empty `nest`, whose first loop is over the 36 points. It is unrolled, since all of them come
/// from the same nine taps, which lie where the first nine points would.
pub fn transform_filters(nest: &mut Nest, from: &Address, to: &Address) {
    nest.extents[0] = 1;
    let mut load_tap = |tap: usize| nest.push(DType::F32, Term::Load(from.advanced(0, tap)));
    let taps = [0, 1, 2].map(|row| [0, 1, 2].map(|column| load_tap(3 * row + column)));
    let rows = taps.map(|row| transform_axis(nest, row));
    let columns: [_; INPUTS] = std::array::from_fn(|column| transform_axis(nest, rows.map(|row| row[column])));
    for point in 0..POINTS {
        let value = columns[point % INPUTS][point / INPUTS];
        nest.stores.push(Store::plain(value, to.advanced(0, point)));
    }
}

/// Three taps along one axis at the six points. At `±p` that is `g0 ± p g1 + p² g2`, over the product of the point's
/// distances from the other finite points.
fn transform_axis(nest: &mut Nest, [g0, g1, g2]: [ExprId; 3]) -> [ExprId; INPUTS] {
    let mut at_both_signs = |point: f32, square: f32, distances: f32| {
        let odd = scaled(nest, g1, point);
        let quadratic = scaled(nest, g2, square);
        let even = binary(nest, Prim::Add, g0, quadratic);
        [Prim::Add, Prim::Sub].map(|sign| {
            let sum = binary(nest, sign, even, odd);
            scaled(nest, sum, 1.0 / distances)
        })
    };
    let [plus_a, minus_a] = at_both_signs(A, 0.5, -1.5);
    let [plus_b, minus_b] = at_both_signs(B, 2.0, 6.0);
    [g0, plus_a, minus_a, plus_b, minus_b, g2]
}

fn binary(nest: &mut Nest, prim: Prim, x: ExprId, y: ExprId) -> ExprId {
    nest.push(nest.exprs[x].dtype, Term::Map(prim, vec![x, y]))
}

fn scaled(nest: &mut Nest, x: ExprId, factor: f32) -> ExprId {
    let factor = nest.push(DType::F32, Term::Constant(factor.to_bits().into()));
    binary(nest, Prim::Mul, x, factor)
}
