//! Dense systems of equations.

use faer::linalg::solvers::{PartialPivLu, Solve};
use faer::{Mat, Side};
use tenrace_tensor::{Error, Result, ensure};

use crate::scalar::{Scalar, adjoint, is_finite, not_numbers};

/// As in TensorFlow, only a pivot that is exactly zero shows that a matrix has no inverse.
fn invertible_lu<T: Scalar>(a: &Mat<T>) -> Result<PartialPivLu<T>> {
    let lu = a.partial_piv_lu();
    ensure!((0..a.nrows()).all(|place| lu.U()[(place, place)].size() != 0.0), "the matrix is not invertible");
    Ok(lu)
}

pub fn general<T: Scalar>(a: &Mat<T>, b: &Mat<T>, is_adjoint: bool) -> Result<Mat<T>> {
    Ok(if is_adjoint { invertible_lu(&adjoint(a))? } else { invertible_lu(a)? }.solve(b))
}

/// Only one triangle of `a` is read.
pub fn triangular<T: Scalar>(a: &Mat<T>, b: &Mat<T>, is_lower: bool, is_adjoint: bool) -> Mat<T> {
    if is_adjoint {
        return triangular(&adjoint(a), b, !is_lower, false);
    }
    let mut x = b.clone();
    if is_lower {
        a.solve_lower_triangular_in_place(&mut x)
    } else {
        a.solve_upper_triangular_in_place(&mut x)
    }
    x
}

/// Least squares through the smaller of the two Gram matrices, with `weight` added to its diagonal.
pub fn normal_equations<T: Scalar>(a: &Mat<T>, b: &Mat<T>, weight: f64) -> Result<Mat<T>> {
    let (turned, is_tall) = (adjoint(a), a.nrows() >= a.ncols());
    let mut gram = if is_tall { &turned * a } else { a * &turned };
    (0..gram.nrows()).for_each(|place| gram[(place, place)] += T::real(weight));
    let deficient = |_| Error::invalid("the matrix lacks full rank; give an l2_regularizer, or set fast=False");
    let factor = gram.llt(Side::Lower).map_err(deficient)?;
    Ok(if is_tall { factor.solve(&turned * b) } else { &turned * factor.solve(b) })
}

/// The shortest of the best solutions. Singular values that rounding to `epsilon` could have made count as zero.
pub fn least_norm<T: Scalar>(a: &Mat<T>, b: &Mat<T>, epsilon: f64) -> Result<Mat<T>> {
    if a.nrows() == 0 {
        return Ok(Mat::zeros(a.ncols(), b.ncols()));
    } else if !is_finite(a) {
        return Ok(not_numbers(a.ncols(), b.ncols()));
    }
    let svd = a.thin_svd().map_err(crate::factors::not_converged)?;
    let (values, parts) = (svd.S().column_vector(), adjoint(&svd.U().to_owned()) * b);
    let least = values[0].size() * epsilon * values.nrows() as f64;
    let scaled =
        |row: usize, column| if values[row].size() > least { parts[(row, column)] / values[row] } else { T::real(0.0) };
    Ok(svd.V() * Mat::from_fn(parts.nrows(), parts.ncols(), scaled))
}
