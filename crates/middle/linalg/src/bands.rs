//! Systems whose matrix is given by a few of its diagonals, which the library has no solvers for.

use faer::Mat;
use tenrace_tensor::{Result, ensure};

use crate::scalar::{Scalar, not_numbers};

/// Each row of `bands` is a diagonal, the highest first. An element's column there is its row in the matrix.
pub fn triangular<T: Scalar>(bands: &Mat<T>, b: &Mat<T>, is_lower: bool, is_adjoint: bool) -> Result<Mat<T>> {
    let (count, size) = (bands.nrows(), bands.ncols());
    // The element of the rows `near` and `far`, whichever side of the diagonal it is on.
    let element = |near: usize, far: usize| {
        let distance = near.abs_diff(far);
        let stored = bands[if is_lower { (distance, near.max(far)) } else { (count - 1 - distance, near.min(far)) }];
        if is_adjoint { stored.conjugated() } else { stored }
    };
    ensure!((0..size).all(|row| element(row, row).size() != 0.0), "the matrix is not invertible");
    let (mut x, descends) = (b.clone(), is_lower != is_adjoint);
    for column in 0..x.ncols() {
        for step in 0..size {
            let place = |step: usize| if descends { step } else { size - 1 - step };
            let (row, known) = (place(step), (step.saturating_sub(count - 1)..step).map(place));
            let rest = known.fold(x[(row, column)], |rest, other| rest - element(row, other) * x[(other, column)]);
            x[(row, column)] = rest / element(row, row);
        }
    }
    Ok(x)
}

/// Gaussian elimination. The rows of `diagonals` are the upper, the main and the lower one. A singular matrix gives NaN,
/// unless it `perturbs` pivots that are too small.
pub fn tridiagonal<T: Scalar>(diagonals: &Mat<T>, b: &Mat<T>, pivots: bool, perturbs: bool) -> Mat<T> {
    let (size, zero, mut x) = (b.nrows(), T::real(0.0), b.clone());
    let upper = |row: usize| if row + 1 < size { diagonals[(0, row)] } else { zero };
    // Each row of the triangular factor, from its diagonal on.
    let mut factor = vec![[diagonals[(1, 0)], upper(0), zero]];
    for row in 1..size {
        let (mut kept, mut next) = (factor[row - 1], [diagonals[(2, row)], diagonals[(1, row)], upper(row)]);
        let swaps = pivots && kept[0].size() < next[0].size();
        if swaps {
            std::mem::swap(&mut kept, &mut next);
        }
        let ratio = if next[0].size() == 0.0 { zero } else { next[0] / kept[0] };
        for column in 0..x.ncols() {
            let (first, second) = (x[(row - usize::from(!swaps), column)], x[(row - usize::from(swaps), column)]);
            (x[(row - 1, column)], x[(row, column)]) = (first, second - ratio * first);
        }
        factor[row - 1] = kept;
        factor.push([next[1] - ratio * kept[1], next[2] - ratio * kept[2], zero]);
    }
    let largest = factor.iter().flatten().fold(f64::MIN_POSITIVE, |largest, element| element.size().max(largest));
    for (row, &[mut pivot, first, second]) in factor.iter().enumerate().rev() {
        if perturbs && pivot.size() < f64::EPSILON * largest {
            pivot = T::real((f64::EPSILON * largest).copysign(pivot.complex().re));
        } else if pivot.size() == 0.0 {
            return not_numbers(size, x.ncols());
        }
        for column in 0..x.ncols() {
            let later = |distance: usize| if row + distance < size { x[(row + distance, column)] } else { zero };
            x[(row, column)] = (later(0) - first * later(1) - second * later(2)) / pivot;
        }
    }
    x
}
