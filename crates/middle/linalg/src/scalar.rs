//! The two types of number, and small helpers on their matrices.

use std::ops::{Add, Div, Mul, Neg, Sub};

use faer::Mat;
use faer::traits::ComplexField;
use tenrace_tensor::{Complex64, Element};

pub trait Scalar:
    Element
    + ComplexField<Real = f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    fn complex(self) -> Complex64;
    /// A real type takes the real part.
    fn from_complex(number: Complex64) -> Self;

    fn real(number: f64) -> Self {
        Self::from_complex(number.into())
    }

    fn conjugated(self) -> Self {
        Self::from_complex(self.complex().conj())
    }

    fn size(self) -> f64;
}

impl Scalar for f64 {
    fn complex(self) -> Complex64 {
        self.into()
    }

    fn from_complex(number: Complex64) -> f64 {
        number.re
    }

    fn size(self) -> f64 {
        self.abs()
    }
}

impl Scalar for Complex64 {
    fn complex(self) -> Complex64 {
        self
    }

    fn from_complex(number: Complex64) -> Complex64 {
        number
    }

    fn size(self) -> f64 {
        self.norm()
    }
}

pub fn mapped<T: Scalar, U: Scalar>(a: &Mat<T>, each: impl Fn(T) -> U) -> Mat<U> {
    Mat::from_fn(a.nrows(), a.ncols(), |row, column| each(a[(row, column)]))
}

/// The conjugate transpose, as a matrix of its own. A conjugating view would have the library compiled once more.
pub fn adjoint<T: Scalar>(a: &Mat<T>) -> Mat<T> {
    Mat::from_fn(a.ncols(), a.nrows(), |row, column| a[(column, row)].conjugated())
}

pub fn not_numbers<T: Scalar>(rows: usize, columns: usize) -> Mat<T> {
    Mat::full(rows, columns, T::real(f64::NAN))
}

pub fn is_finite<T: Scalar>(a: &Mat<T>) -> bool {
    a.col_iter().all(|column| column.iter().all(|element| element.complex().is_finite()))
}
