//! The principal square root and logarithm of a matrix, through its Schur form `A = U T U*`: the function of the triangular
//! `T` is found element by element. The library keeps its own Schur form private.

use faer::Mat;
use tenrace_tensor::Complex64;

use crate::scalar::{Scalar, adjoint, is_finite, mapped, not_numbers};
use crate::solves::triangular;

type Matrix = Mat<Complex64>;

/// For one eigenvalue. Three is usual.
const MOST_SWEEPS: usize = 60;
/// Each root halves the logarithm, so this many bring any finite matrix near to 1.
const MOST_ROOTS: usize = 1100;
/// The series of the logarithm is used within this distance of 1, where so many of its terms reach double precision.
const NEAR_ONE: f64 = 0.25;
const SERIES_TERMS: usize = 10;

/// A Schur form in the making. `a` stays `u t u*` throughout.
struct Schur {
    u: Matrix,
    t: Matrix,
}

impl Schur {
    /// Turns the rows and the columns `place` and `place + 1`, by the rotation that takes `(x, y)` to its first axis.
    fn rotate(&mut self, place: usize, x: Complex64, y: Complex64) {
        if y == Complex64::ZERO {
            return;
        }
        let length = x.norm().hypot(y.norm());
        let (c, s) = (x / length, y / length);
        for other in 0..self.t.nrows() {
            let (a, b) = (self.t[(place, other)], self.t[(place + 1, other)]);
            (self.t[(place, other)], self.t[(place + 1, other)]) = (c.conj() * a + s.conj() * b, c * b - s * a);
        }
        for matrix in [&mut self.t, &mut self.u] {
            for other in 0..matrix.nrows() {
                let (a, b) = (matrix[(other, place)], matrix[(other, place + 1)]);
                (matrix[(other, place)], matrix[(other, place + 1)]) = (a * c + b * s, b * c.conj() - a * s.conj());
            }
        }
    }

    /// Rotates the element below `(row, column)` to zero.
    fn eliminate(&mut self, row: usize, column: usize) {
        self.rotate(row, self.t[(row, column)], self.t[(row + 1, column)]);
        self.t[(row + 1, column)] = Complex64::ZERO;
    }

    /// Whether the element left of the diagonal in `row` is too small to matter. It is then made zero.
    fn deflates(&mut self, row: usize) -> bool {
        let scale = self.t[(row, row)].norm() + self.t[(row - 1, row - 1)].norm();
        let is_small = self.t[(row, row - 1)].norm() <= f64::EPSILON * scale;
        if is_small {
            self.t[(row, row - 1)] = Complex64::ZERO;
        }
        is_small
    }

    /// Wilkinson's shift: the eigenvalue of the last 2 by 2 block that is nearer to its corner.
    fn shift(&self, last: usize) -> Complex64 {
        let (corner, product) = (self.t[(last, last)], self.t[(last, last - 1)] * self.t[(last - 1, last)]);
        let half = (self.t[(last - 1, last - 1)] - corner) / 2.0;
        let root = (half * half + product).sqrt();
        corner + if (half - root).norm() < (half + root).norm() { half - root } else { half + root }
    }

    /// Reduces `a` to Hessenberg form, and then sweeps shifted QR steps down it until it is triangular.
    fn of(a: Matrix) -> Option<Schur> {
        let size = a.nrows();
        let mut schur = Schur { u: Mat::identity(size, size), t: a };
        for column in 0..size {
            (column + 1..size - 1).rev().for_each(|row| schur.eliminate(row, column));
        }
        for last in (1..size).rev() {
            let mut sweeps = 0;
            while !schur.deflates(last) {
                sweeps += 1;
                if sweeps > MOST_SWEEPS {
                    return None;
                }
                let first = (1..last).rev().find(|&row| schur.deflates(row)).unwrap_or(0);
                // A matrix such as a cyclic permutation does not move under its own shift.
                let nudge = if sweeps % 10 == 0 { schur.t[(last, last - 1)].norm() } else { 0.0 };
                schur.rotate(first, schur.t[(first, first)] - schur.shift(last) - nudge, schur.t[(first + 1, first)]);
                (first + 1..last).for_each(|row| schur.eliminate(row, row - 1));
            }
        }
        Some(schur)
    }
}

/// `function` of `a`. It is NaN where it does not exist, or is not real for a real `a`.
fn through_schur<T: Scalar>(a: &Mat<T>, function: fn(Matrix) -> Matrix) -> Mat<T> {
    let schur = is_finite(a).then(|| Schur::of(mapped(a, T::complex))).flatten();
    let result = schur.map(|Schur { u, t }| &u * function(t) * adjoint(&u));
    let is_held = |result: &Matrix| {
        let lost = mapped(result, |number| number - T::from_complex(number).complex());
        // The root of an eigenvalue that rounding has made negative is small, and is dropped.
        lost.norm_max() <= 1e-3 * result.norm_max()
    };
    result.filter(is_held).map_or_else(|| not_numbers(a.nrows(), a.ncols()), |result| mapped(&result, T::from_complex))
}

/// The recurrence of Björck and Hammarling.
fn triangular_root(mut t: Matrix) -> Matrix {
    for column in 0..t.ncols() {
        t[(column, column)] = t[(column, column)].sqrt();
        for row in (0..column).rev() {
            let rest = (row + 1..column).fold(t[(row, column)], |rest, k| rest - t[(row, k)] * t[(k, column)]);
            t[(row, column)] =
                if rest == Complex64::ZERO { rest } else { rest / (t[(row, row)] + t[(column, column)]) };
        }
    }
    t
}

/// Takes roots until `t` is near 1, where `log t = 2 atanh((t - 1) / (t + 1))` has a short series.
fn triangular_logarithm(mut t: Matrix) -> Matrix {
    let (one, mut scale) = (Matrix::identity(t.nrows(), t.ncols()), 2.0);
    if (0..t.nrows()).any(|place| t[(place, place)] == Complex64::ZERO) {
        return not_numbers(t.nrows(), t.ncols());
    }
    for _ in 0..MOST_ROOTS {
        if (&t - &one).norm_l2() <= NEAR_ONE || !is_finite(&t) {
            break;
        }
        (t, scale) = (triangular_root(t), 2.0 * scale);
    }
    let ratio = triangular(&(&t + &one), &(&t - &one), false, false);
    let square = &ratio * &ratio;
    let term = |power: usize| mapped(&one, |element| element * scale / (2 * power + 1) as f64);
    (0..SERIES_TERMS).rev().fold(term(SERIES_TERMS), |sum, power| sum * &square + term(power)) * ratio
}

pub fn square_root<T: Scalar>(a: &Mat<T>) -> Mat<T> {
    through_schur(a, triangular_root)
}

pub fn logarithm<T: Scalar>(a: &Mat<T>) -> Mat<T> {
    through_schur(a, triangular_logarithm)
}
