//! Factorisations and spectra. The signs of singular vectors and eigenvectors are open, in TensorFlow as here.

use faer::{Mat, Side};
use tenrace_tensor::{Complex64, Error, Result, ensure};

use crate::batch::Part;
use crate::scalar::{Scalar, adjoint, is_finite, mapped, not_numbers};
use crate::solves::triangular;

pub fn not_converged<E>(_: E) -> Error {
    Error::invalid("the decomposition does not converge")
}

/// Only the lower triangle is read. A matrix that is not positive definite gives NaN, as in TensorFlow.
pub fn cholesky<T: Scalar>(a: &Mat<T>) -> Mat<T> {
    a.llt(Side::Lower).map_or_else(|_| not_numbers(a.nrows(), a.ncols()), |factor| factor.L().to_owned())
}

/// The symmetric gradient of a matrix, from its Cholesky factor and the gradient of that (Murray, 2016).
pub fn cholesky_gradient<T: Scalar>(factor: &Mat<T>, gradient: &Mat<T>) -> Mat<T> {
    let lower = |a: &Mat<T>, diagonal: f64| {
        let weight = |row: usize, column| if row == column { diagonal } else { 1.0 };
        Mat::from_fn(a.nrows(), a.ncols(), |row, column| {
            if row < column { T::real(0.0) } else { a[(row, column)] * T::real(weight(row, column)) }
        })
    };
    let middle = lower(&(adjoint(&lower(factor, 1.0)) * lower(gradient, 1.0)), 0.5);
    let both_sides = triangular(factor, &adjoint(&triangular(factor, &middle, true, true)), true, true);
    mapped(&(adjoint(&both_sides) + &both_sides), |sum| sum * T::real(0.5))
}

/// Both factors in one matrix, and the row of `a` that each of its rows comes from. The pivots show in the result, so
/// they must be TensorFlow's: the largest by modulus. The library compares complex numbers by the sum of their parts.
pub fn lu<T: Scalar>(a: &Mat<T>) -> Result<Vec<Part>> {
    let (size, mut packed) = (a.nrows(), a.clone());
    let mut order = Vec::from_iter(0..size as i64);
    for step in 0..size {
        let column = packed.col_as_slice(step);
        let best =
            (step..size).fold(step, |best, row| if column[row].size() > column[best].size() { row } else { best });
        let pivot = column[best];
        ensure!(pivot.size() != 0.0, "the matrix is not invertible");
        order.swap(step, best);
        (0..size).for_each(|column| packed.col_as_slice_mut(column).swap(step, best));
        packed.col_as_slice_mut(step)[step + 1..].iter_mut().for_each(|x| *x /= pivot);
        let multipliers = packed.col_as_slice(step)[step + 1..].to_vec();
        for column in step + 1..size {
            let (done, rest) = packed.col_as_slice_mut(column).split_at_mut(step + 1);
            rest.iter_mut().zip(&multipliers).for_each(|(x, &multiplier)| *x -= multiplier * done[step]);
        }
    }
    Ok(vec![Part::matrix(packed.as_ref()), Part::of(order)])
}

/// The determinant's sign, and the logarithm of its size.
pub fn log_determinant<T: Scalar>(a: &Mat<T>) -> (T, f64) {
    let lu = a.partial_piv_lu();
    let (mut order, mut sign, mut log) = (lu.P().arrays().0.to_vec(), T::real(1.0), 0.0);
    for place in 0..a.nrows() {
        let pivot = lu.U()[(place, place)];
        if pivot.size() == 0.0 {
            return (T::real(0.0), f64::NEG_INFINITY);
        }
        (sign, log) = (sign * pivot / T::real(pivot.size()), log + pivot.size().ln());
        while order[place] != place {
            let home = order[place];
            order.swap(place, home);
            sign = -sign;
        }
    }
    (sign, log)
}

/// Householder's method. The library's has other signs than TensorFlow's, and models rely on those: the diagonal of R is
/// real, and against the sign of the element that it replaces.
pub fn qr<T: Scalar>(a: &Mat<T>, is_full: bool) -> Vec<Part> {
    let (rows, steps, zero) = (a.nrows(), a.nrows().min(a.ncols()), T::real(0.0));
    // Multiplies the columns from `step` on by `1 - weight v v*`.
    let reflect = |matrix: &mut Mat<T>, step: usize, vector: &[T], weight: T| {
        for column in step..matrix.ncols() {
            let tail = &mut matrix.col_as_slice_mut(column)[step..];
            let share = weight * tail.iter().zip(vector).fold(zero, |sum, (&x, &v)| sum + v.conjugated() * x);
            tail.iter_mut().zip(vector).for_each(|(x, &v)| *x -= share * v);
        }
    };
    let (mut r, mut reflections) = (a.clone(), Vec::new());
    for step in 0..steps {
        let mut vector = r.col_as_slice(step)[step..].to_vec();
        let (head, rest) = (vector[0], vector[1..].iter().fold(0.0, |norm: f64, x| norm.hypot(x.size())));
        if rest == 0.0 && head.complex().im == 0.0 {
            continue;
        }
        let diagonal = T::real(rest.hypot(head.size()) * if head.complex().re >= 0.0 { -1.0 } else { 1.0 });
        vector.iter_mut().for_each(|x| *x /= head - diagonal);
        vector[0] = T::real(1.0);
        let weight = (diagonal - head) / diagonal;
        reflect(&mut r, step, &vector, weight.conjugated());
        r[(step, step)] = diagonal;
        r.col_as_slice_mut(step)[step + 1..].fill(zero);
        reflections.push((step, vector, weight));
    }
    let inner = if is_full { rows } else { steps };
    let mut q = Mat::identity(rows, inner);
    reflections.iter().rev().for_each(|(step, vector, weight)| reflect(&mut q, *step, vector, *weight));
    vec![Part::matrix(q.as_ref()), Part::matrix(r.subrows(0, inner))]
}

/// A matrix that is not finite gives NaN.
pub fn svd<T: Scalar>(a: &Mat<T>, has_vectors: bool, is_full: bool) -> Result<Vec<Part>> {
    let least = a.nrows().min(a.ncols());
    if least == 0 || !is_finite(a) {
        let vectors = |size| if least == 0 { Mat::identity(size, size) } else { not_numbers::<T>(size, size) };
        let vectors = [a.nrows(), a.ncols()]
            .map(|size| Part::matrix(vectors(size).subcols(0, if is_full { size } else { least })));
        return Ok([Part::of(vec![T::real(f64::NAN); least])]
            .into_iter()
            .chain(vectors.into_iter().filter(|_| has_vectors))
            .collect());
    } else if !has_vectors {
        return Ok(vec![Part::of(a.singular_values().map_err(not_converged)?.into_iter().map(T::real))]);
    }
    let svd = if is_full { a.svd() } else { a.thin_svd() }.map_err(not_converged)?;
    Ok(vec![Part::of(svd.S().column_vector().iter().copied()), Part::matrix(svd.U()), Part::matrix(svd.V())])
}

/// Only the lower triangle is read. The values ascend.
pub fn hermitian_eigen<T: Scalar>(a: &Mat<T>, has_vectors: bool) -> Result<Vec<Part>> {
    let lower = Mat::from_fn(a.nrows(), a.ncols(), |row, column| match row.cmp(&column) {
        std::cmp::Ordering::Less => T::real(0.0),
        std::cmp::Ordering::Equal => T::real(a[(row, row)].complex().re),
        std::cmp::Ordering::Greater => a[(row, column)],
    });
    ensure!(is_finite(&lower), "the matrix holds NaN or infinity");
    if !has_vectors {
        return Ok(vec![Part::of(
            lower.self_adjoint_eigenvalues(Side::Lower).map_err(not_converged)?.into_iter().map(T::real),
        )]);
    }
    let eigen = lower.self_adjoint_eigen(Side::Lower).map_err(not_converged)?;
    Ok(vec![Part::of(eigen.S().column_vector().iter().copied()), Part::matrix(eigen.U())])
}

/// The values ascend in size, and the vectors have length 1.
pub fn eigen<T: Scalar>(a: &Mat<T>, has_vectors: bool) -> Result<Vec<Part>> {
    ensure!(is_finite(a), "the matrix holds NaN or infinity");
    let eigen = complex_eigen(&mapped(a, T::complex))?;
    let (values, vectors, mut order) = (eigen.S().column_vector(), eigen.U(), Vec::from_iter(0..a.nrows()));
    order.sort_by(|&a, &b| values[a].norm().total_cmp(&values[b].norm()));
    let lengths = Vec::from_iter(vectors.col_iter().map(|vector| vector.norm_l2()));
    let unit = Mat::from_fn(a.nrows(), a.nrows(), |row, place| vectors[(row, order[place])] / lengths[order[place]]);
    let values = Part::of(order.iter().map(|&place| values[place]));
    Ok([values].into_iter().chain(has_vectors.then(|| Part::matrix(unit.as_ref()))).collect())
}

fn complex_eigen(a: &Mat<Complex64>) -> Result<faer::linalg::solvers::Eigen<f64>> {
    a.eigen().map_err(not_converged)
}
