//! Chooses the k greatest elements of a row that arrives in pieces, in any order.
//!
//! Candidates gather in a list. Whenever that has twice k, the worse half is dropped, and the weakest survivor becomes
//! the *bar*. Nearly all later elements are under the bar, which a vectorised loop finds out for many at a time.

use tenrace_tensor::{DType, Result, Tensor};

/// How many elements are held against the bar at a time.
const BLOCK: usize = 64;
/// With a small k, dropping candidates would take longer than keeping a few more.
const FEWEST_CANDIDATES: usize = 32;

#[derive(Clone, Copy)]
struct Candidate {
    /// Less for the better of any two.
    rank: u64,
    value: f32,
}

impl Candidate {
    /// A greater value is better, a NaN is worst, and of equal values the earlier is better.
    fn new(value: f32, column: usize) -> Candidate {
        // The sum turns -0 into 0.
        let bits = (value + 0.0).to_bits();
        let descending = match bits >> 31 {
            _ if value.is_nan() => u32::MAX,
            0 => i32::MAX as u32 - bits,
            _ => bits,
        };
        Candidate { rank: u64::from(descending) << 32 | column as u64, value }
    }

    fn column(self) -> i32 {
        self.rank as u32 as i32
    }
}

/// The best elements of one row so far.
#[derive(Clone)]
pub struct Selection {
    k: usize,
    candidates: Vec<Candidate>,
    /// No element under this can be among the best. It is NaN until that is so of some number.
    bar: f32,
}

impl Selection {
    /// `k` is at least 1.
    pub fn new(k: usize) -> Selection {
        Selection { k, candidates: Vec::new(), bar: f32::NAN }
    }

    /// Considers `values`, which start at `first_column` of the row.
    pub fn offer(&mut self, values: &[f32], first_column: usize) {
        let (blocks, rest) = values.as_chunks::<BLOCK>();
        for (number, block) in blocks.iter().enumerate() {
            let bar = self.bar;
            let reaching: u32 = block.iter().map(|&value| u32::from(value >= bar)).sum();
            if reaching > 0 || bar.is_nan() {
                self.offer_each(block, first_column + number * BLOCK);
            }
        }
        self.offer_each(rest, first_column + blocks.len() * BLOCK);
    }

    fn offer_each(&mut self, values: &[f32], first_column: usize) {
        let bar = self.bar;
        for (column, &value) in (first_column..).zip(values) {
            if value >= bar || bar.is_nan() {
                self.candidates.push(Candidate::new(value, column));
            }
        }
        if self.candidates.len() >= FEWEST_CANDIDATES.max(2 * self.k) {
            let (_, weakest, _) = self.candidates.select_nth_unstable_by_key(self.k - 1, |candidate| candidate.rank);
            self.bar = weakest.value;
            self.candidates.truncate(self.k);
        }
    }

    /// Takes in what `other` has chosen from other pieces of the same row.
    pub fn merge(&mut self, other: &Selection) {
        self.candidates.extend(&other.candidates);
    }

    /// Writes the bits of the k best values, best first, and then their columns.
    pub fn finish(mut self, result: &mut [i32]) {
        self.candidates.sort_unstable_by_key(|candidate| candidate.rank);
        let (bits, columns) = result.split_at_mut(self.k);
        for ((bits, column), candidate) in bits.iter_mut().zip(columns).zip(self.candidates) {
            *bits = candidate.value.to_bits() as i32;
            *column = candidate.column();
        }
    }
}

/// `core.top_k`, whose result has this `shape`.
pub(crate) fn compute(x: &Tensor, k: usize, shape: &[usize]) -> Result<Tensor> {
    let mut result = Tensor::zeros(DType::I32, shape)?;
    let rows = x.values::<f32>()?.chunks_exact(x.shape()[1]);
    for (row, chosen) in rows.zip(result.values_mut::<i32>()?.chunks_exact_mut(2 * k)) {
        let mut selection = Selection::new(k);
        selection.offer(row, 0);
        selection.finish(chosen);
    }
    Ok(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns(row: &[f32], k: usize) -> Vec<i32> {
        let result = compute(&Tensor::new(&[1, row.len()], row).unwrap(), k, &[1, 2, k]).unwrap();
        result.values::<i32>().unwrap()[k..].to_vec()
    }

    #[test]
    fn ties_go_to_the_earlier_column_and_nan_comes_last() {
        let row = [f32::NAN, -0.0, f32::INFINITY, 0.0, -3.0, f32::NEG_INFINITY, 2.0];
        assert_eq!(columns(&row, 7), [2, 6, 1, 3, 4, 5, 0]);
        let mut mostly_nan = vec![f32::NAN; 500];
        mostly_nan[400] = f32::NEG_INFINITY;
        assert_eq!(columns(&mostly_nan, 3), [400, 0, 1]);
    }

    #[test]
    fn the_order_of_the_pieces_does_not_matter() {
        let row = Vec::from_iter((0..1000).map(|column| (column % 90) as f32));
        let mut selection = Selection::new(3);
        for (number, piece) in row.chunks(100).enumerate().rev() {
            selection.offer(piece, 100 * number);
        }
        let mut result = [0; 6];
        selection.finish(&mut result);
        assert_eq!(result[3..], [89, 179, 269]);
    }
}
