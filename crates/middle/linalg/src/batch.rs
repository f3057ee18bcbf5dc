//! Cuts batches into their matrices, and joins the results.

use faer::{Mat, MatRef};
use tenrace_pool::Pool;
use tenrace_tensor::{DType, Element, Result, Tensor, bail, element_count, ensure};

use crate::scalar::Scalar;

/// One matrix's share of a result, in row-major order.
pub struct Part(Tensor);

impl Part {
    pub fn of<T: Element>(elements: impl IntoIterator<Item = T>) -> Part {
        Part(Tensor::vector(&Vec::from_iter(elements)))
    }

    pub fn matrix<T: Scalar>(a: MatRef<T>) -> Part {
        Part::of(a.row_iter().flat_map(|row| row.iter().copied()))
    }
}

/// Operands whose last two axes are matrices.
pub struct Batch<'a> {
    operands: &'a [Tensor],
    /// The axes before those, which are common to all.
    shape: Vec<usize>,
}

fn leading(operand: &Tensor) -> &[usize] {
    &operand.shape()[..operand.shape().len() - 2]
}

impl<'a> Batch<'a> {
    pub fn of(operands: &'a [Tensor], broadcasts: bool) -> Result<Batch<'a>> {
        if let Some(flat) = operands.iter().find(|operand| operand.shape().len() < 2) {
            bail!("it takes matrices, not the shape {:?}", flat.shape());
        }
        let (first, last) = (leading(&operands[0]), leading(&operands[operands.len() - 1]));
        let (shorter, mut shape) =
            if first.len() < last.len() { (first, last.to_vec()) } else { (last, first.to_vec()) };
        let fits = shorter.iter().rev().zip(shape.iter().rev()).all(|(&a, &b)| a == b || a == 1 || b == 1);
        ensure!(first == last || broadcasts && fits, "the batch dimensions {first:?} and {last:?} do not fit together");
        for (size, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()).filter(|(size, _)| **size == 1) {
            *size = other;
        }
        Ok(Batch { operands, shape })
    }

    /// The rows and columns of each operand's matrices.
    pub fn sizes(&self) -> Vec<[usize; 2]> {
        self.operands.iter().map(|operand| *operand.shape().last_chunk().expect("it has two axes")).collect()
    }

    /// The matrices that the member `place` of the batch is made from.
    fn member<T: Scalar>(&self, place: usize) -> Result<Vec<Mat<T>>> {
        let matrix = |(operand, [rows, columns]): (&Tensor, [usize; 2])| {
            let (mut rest, mut own, mut stride) = (place, 0, 1);
            for (&size, &whole) in leading(operand).iter().rev().zip(self.shape.iter().rev()) {
                (own, stride, rest) = (own + rest % whole % size * stride, stride * size, rest / whole);
            }
            let elements = &operand.values::<T>()?[own * rows * columns..];
            Ok(Mat::from_fn(rows, columns, |row, column| elements[row * columns + column]))
        };
        self.operands.iter().zip(self.sizes()).map(matrix).collect()
    }

    /// Joins what `each` gives for every member. `shapes` has those of one member's results, and `None` for a result that
    /// `each` leaves out.
    pub fn map<T: Scalar>(
        &self,
        shapes: &[Option<(DType, Vec<usize>)>],
        pool: &Pool,
        each: impl Fn(&[Mat<T>]) -> Result<Vec<Part>> + Sync,
    ) -> Result<Vec<Tensor>> {
        let blank = |shape: &Option<(DType, Vec<usize>)>| match shape {
            Some((dtype, own)) => Tensor::zeros(*dtype, &[&self.shape[..], own].concat()),
            None => Tensor::zeros(T::DTYPE, &[&self.shape[..], &[0]].concat()),
        };
        let mut results = shapes.iter().map(blank).collect::<Result<Vec<_>>>()?;
        if results.iter().all(Tensor::is_empty) {
            return Ok(results);
        }
        let places = Vec::from_iter(0..element_count(&self.shape)?);
        for (place, parts) in pool.map(&places, |&place| each(&self.member(place)?)).into_iter().enumerate() {
            for (result, Part(part)) in results.iter_mut().zip(parts?) {
                let length = part.bytes().len();
                result.bytes_mut()[place * length..][..length].copy_from_slice(part.bytes());
            }
        }
        Ok(results)
    }
}
