//! The straight-line code at the heart of a tile: loads of the two factors, and multiply-adds into the sums.
//!
//! The sums of a tile are listed row by row. Nothing is scheduled later, so the order here is the order in the machine
//! code.

use std::collections::BTreeMap;
use std::ops::Range;

use tenrace_codegen::{Kind, Ty};
use tenrace_tensor::DType;

use super::groups::TapRange;
use crate::arithmetic::{Products, register_type};
use crate::emit::bundle::{Bundle, CodeBuilder};
use crate::emit::products::{add_both_halves, multiply_add, widen_word};
use crate::emit::{elements, prefetch};
use crate::nests::Nest;
use crate::schedule::tiling::{Tiling, row_loop};

/// A tile's place in the reduction loops.
#[derive(Clone)]
pub struct Cursor<'a> {
    /// The address of the left factor in the tile's first row.
    pub left: Bundle<'a>,
    pub right: Bundle<'a>,
    /// The address of the block's scales, if the weights have any.
    pub scales: Option<Bundle<'a>>,
    /// The rows that take part.
    pub rows: Range<usize>,
}

/// How far the two factors and the scales move in one iteration of a loop, in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Strides {
    pub left: i64,
    pub right: i64,
    scales: i64,
}

impl Strides {
    pub fn along(dim: usize, nest: &Nest, tiling: &Tiling) -> Strides {
        let bytes =
            |id| nest.direct_load(id).map_or(0, |from| from.at.strides[dim] * nest.exprs[id].dtype.size() as i64);
        Strides { left: bytes(tiling.left), right: bytes(tiling.right), scales: nest.block_scale().map_or(0, bytes) }
    }

    pub fn times(self, count: usize) -> Strides {
        let [left, right, scales] = [self.left, self.right, self.scales].map(|stride| stride * count as i64);
        Strides { left, right, scales }
    }
}

impl<'a> Cursor<'a> {
    /// The place a constant `count` of iterations further on.
    pub fn moved(&self, strides: Strides, count: usize) -> Cursor<'a> {
        self.with_each_address(strides.times(count), Bundle::plus)
    }

    /// The place a run-time `count` of iterations further on.
    pub fn advanced(&self, strides: Strides, count: Bundle<'a>) -> Cursor<'a> {
        self.with_each_address(strides, |address, stride| address.advanced(count, stride))
    }

    fn with_each_address(&self, strides: Strides, change: impl Fn(Bundle<'a>, i64) -> Bundle<'a>) -> Cursor<'a> {
        Cursor {
            left: change(self.left, strides.left),
            right: change(self.right, strides.right),
            scales: self.scales.map(|scales| change(scales, strides.scales)),
            rows: self.rows.clone(),
        }
    }

    /// What a loop must carry of it.
    pub fn addresses(&self) -> Vec<Bundle<'a>> {
        [self.left, self.right].into_iter().chain(self.scales).collect()
    }

    /// The same rows at other [`Cursor::addresses`].
    pub fn at(&self, addresses: &[Bundle<'a>]) -> Cursor<'a> {
        Cursor { left: addresses[0], right: addresses[1], scales: addresses.get(2).copied(), rows: self.rows.clone() }
    }
}

/// Emits the multiply-adds of tiles of one width.
#[derive(Clone, Copy)]
pub struct Multiplier<'a, 's> {
    code: &'a CodeBuilder,
    tiling: &'s Tiling,
    products: Products,
    /// The type of a vector of either factor.
    ty: Ty,
    /// The type of the right factor's elements in memory.
    stored: DType,
    /// The columns of the tile, and the vectors that they take.
    width: usize,
    pub vectors: usize,
    /// Bytes from one row of the left factor to the next.
    row_bytes: i64,
}

impl<'a, 's> Multiplier<'a, 's> {
    pub fn new(code: &'a CodeBuilder, nest: &Nest, tiling: &'s Tiling, width: usize) -> Multiplier<'a, 's> {
        Multiplier {
            code,
            tiling,
            products: nest.products,
            ty: register_type(nest.exprs[tiling.left].dtype),
            stored: nest.exprs[tiling.right].dtype,
            width,
            vectors: width.div_ceil(code.lanes),
            row_bytes: Strides::along(row_loop(nest), nest, tiling).left,
        }
    }

    fn left_row(self, cursor: &Cursor<'a>, row: usize) -> Bundle<'a> {
        cursor.left.plus(row as i64 * self.row_bytes)
    }

    /// The vector `index` of the row at `start`. Only a packed factor may be read past the tile's width, and no factor
    /// of a depthwise tile is packed.
    fn load_vector(self, start: Bundle<'a>, index: usize) -> Bundle<'a> {
        let lanes = self.code.lanes;
        let count = if self.tiling.packed { lanes } else { lanes.min(self.width - index * lanes) };
        let at = start.plus(self.tiling.vector_offset(index, lanes) * self.stored.size() as i64);
        if self.products != Products::Plain && self.stored == DType::I16 {
            return widen_word(self.products, at.load(Ty::I16x, count));
        }
        let elements = elements::load(at, self.stored, count);
        if elements.ty() == self.ty { elements } else { elements.unary(Kind::ToFloat) }
    }

    /// Adds the integer `sums` of the block at `cursor`, times its scales, to the float `totals`.
    pub fn add_scaled(self, cursor: &Cursor<'a>, sums: &[Bundle<'a>], totals: &mut [Bundle<'a>]) {
        let (lanes, start) = (self.code.lanes, cursor.scales.expect("the weights have scales"));
        let row_bytes = (self.width * size_of::<f32>()) as i64;
        // The scales of successive blocks lie too far apart for the processor to foresee, so the next panel's are fetched.
        prefetch::lines(start.plus(row_bytes), row_bytes);
        for index in 0..self.vectors {
            let at = start.plus((index * lanes * size_of::<f32>()) as i64);
            let scales = at.load(Ty::F32x, lanes.min(self.width - index * lanes));
            for place in cursor.rows.clone().map(|row| row * self.vectors + index) {
                totals[place] = sums[place].unary(Kind::ToFloat).fma(scales, totals[place]);
            }
        }
    }

    /// As many iterations of [`Products::SmallQuads`] as there are `cursors`. Their products are added as int16, so
    /// that only their sum has to be widened.
    pub fn in_halves(self, cursors: &[Cursor<'a>], sums: &mut [Bundle<'a>]) {
        let mut rights = vec![None; cursors.len() * self.vectors];
        for row in cursors[0].rows.clone() {
            let splat = |cursor| self.left_row(cursor, row).map(|b, at| b.load_splat(self.ty, at, false));
            let elements = Vec::from_iter(cursors.iter().map(splat));
            for index in 0..self.vectors {
                let products = cursors.iter().zip(&elements).enumerate().map(|(step, (cursor, element))| {
                    let right = &mut rights[step * self.vectors + index];
                    element.binary(
                        Kind::BytePairProducts,
                        *right.get_or_insert_with(|| self.load_vector(cursor.right, index)),
                    )
                });
                let halves = products.reduce(|sum, next| sum.binary(Kind::AddHalves, next)).expect("there is a cursor");
                let sum = &mut sums[row * self.vectors + index];
                *sum = add_both_halves(halves, *sum);
            }
        }
    }

    /// One iteration: each row's element, or its vectors in a depthwise tile, times one row of the right factor.
    pub fn one_iteration(self, cursor: &Cursor<'a>, sums: &mut [Bundle<'a>]) {
        // Each is loaded just before its first use.
        let mut rights = vec![None; self.vectors];
        for row in cursor.rows.clone() {
            let start = self.left_row(cursor, row);
            let element =
                if self.tiling.depthwise { None } else { Some(start.map(|b, at| b.load_splat(self.ty, at, false))) };
            for index in 0..self.vectors {
                let right = *rights[index].get_or_insert_with(|| self.load_vector(cursor.right, index));
                let sum = &mut sums[row * self.vectors + index];
                *sum = match element {
                    Some(element) => multiply_add(self.products, element, right, *sum),
                    None if self.products == Products::Plain => right.fma(self.load_vector(start, index), *sum),
                    None => multiply_add(self.products, self.load_vector(start, index), right, *sum),
                };
            }
        }
    }

    /// `count` iterations whose left elements are neighbours, so that one load serves each row, and each iteration
    /// multiplies from one lane of it. The right factor moves by `right_stride` bytes, and passes through two
    /// registers.
    pub fn by_lane(self, cursor: &Cursor<'a>, count: usize, right_stride: i64, sums: &mut [Bundle<'a>]) {
        let lefts: Vec<Bundle> =
            cursor.rows.clone().map(|row| self.left_row(cursor, row).load(Ty::I32x, count)).collect();
        let mut order = Vec::new();
        for lane in 0..count {
            order.extend((0..self.vectors).map(|index| (lane, index)));
        }
        for pair in order.chunks(2) {
            let mut rights = Vec::new();
            for &(lane, index) in pair {
                rights.push(self.load_vector(cursor.right.plus(lane as i64 * right_stride), index));
            }
            for (&(lane, index), right) in pair.iter().zip(rights) {
                for (row, &left) in cursor.rows.clone().zip(&lefts) {
                    let element = self.lane_in_all_lanes(left, lane);
                    let sum = &mut sums[row * self.vectors + index];
                    *sum = if self.products == Products::Plain && !self.code.fuses_by_lane {
                        *sum + right * element
                    } else {
                        multiply_add(self.products, element, right, *sum)
                    };
                }
            }
        }
    }

    /// The back end folds this into the multiplication that uses it.
    fn lane_in_all_lanes(self, words: Bundle<'a>, lane: usize) -> Bundle<'a> {
        words.map(|b, words| {
            let lane = b.int(Ty::I32x, lane as i64);
            let element = b.op(Kind::Permute, &[lane, words]);
            b.cast(self.ty, element)
        })
    }

    /// All the taps along the rows of a depthwise convolution, one vector wide. Their weights stay in registers, and
    /// each input is loaded once for all the rows that it reaches: 6 rows of 3 taps take 8 + 3 loads, and not 18 + 3.
    pub fn all_taps(self, cursor: &Cursor<'a>, strides: Strides, tap_ranges: &[TapRange], sums: &mut [Bundle<'a>]) {
        let mut uses_by_offset: BTreeMap<i64, Vec<(usize, usize)>> = BTreeMap::new();
        for TapRange { taps, rows } in tap_ranges {
            for tap in taps.clone() {
                for row in rows.clone() {
                    let offset = row as i64 * self.row_bytes + tap as i64 * strides.left;
                    uses_by_offset.entry(offset).or_default().push((tap, row));
                }
            }
        }
        let mut weights = BTreeMap::new();
        for (offset, uses) in uses_by_offset {
            let input = self.load_vector(cursor.left.plus(offset), 0);
            for (tap, row) in uses {
                let load_weight = || self.load_vector(cursor.right.plus(tap as i64 * strides.right), 0);
                sums[row] = weights.entry(tap).or_insert_with(load_weight).fma(input, sums[row]);
            }
        }
    }
}
