//! Packing: lays the right factor of a product out in the order in which tiles read it.
//!
//! A tile reads a few columns from each row of the right factor, and those rows may lie far apart. The packed copy is
//! made of *strips* of columns, each of which is contiguous. The last strip is filled out to the same width, so that it
//! can be read in whole vectors. With strips two columns wide:
//!
//! ```text
//! before       after
//! a b c        a b  d e  g h     the first strip
//! d e f        c .  f .  i .     the second
//! g h i
//! ```
//!
//! A strip is one cache line wide wherever that divides a tile's panel. Tiles of all those widths then share one copy of
//! the weights. And a wide tile reads several streams at once, which fetches from memory faster than one stream does.
//!
//! The copy is itself a pair of loop nests, which become kernels like any other. For constant weights they run once,
//! when the plan is compiled.

use tenrace_codegen::Target;
use tenrace_tensor::Tensor;

use super::encodings;
use super::kernel::Kernel;
use super::tiling::{Tiling, column_loop};
use crate::affine::{Affine, row_major};
use crate::arithmetic::WORD_BYTES;
use crate::buffer::{BufferId, Buffers, Encoding, Storage};
use crate::nests::{Address, Nest, OpenLoop, Term};

/// The buffers of a packing that belongs to no plan.
const SOURCE: BufferId = BufferId(0);
const PACKED: BufferId = BufferId(1);

/// A factor that is known only at run time is not worth packing for fewer rows than this.
const FEWEST_READERS: usize = 48;
/// The words of a cache line.
const LINE_WORDS: usize = 16;
const PAGE_WORDS: i64 = 1024;

/// A copy into `[outer loops..., strip, reduction loops..., column of the strip]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    /// Over `extents`.
    source: Address,
    /// The parallel loops that the factor moves with, the columns, then the reduction loops.
    extents: Vec<usize>,
    /// The place of the columns among `extents`.
    columns: usize,
    /// The columns of a strip.
    width: usize,
    encoding: Encoding,
}

/// The loops of `nest` that a packed factor has.
fn packed_loops(nest: &Nest, source: &Address) -> Vec<usize> {
    let moves_source = |dim: usize| source.at.strides[dim] != 0 && nest.extents[dim] > 1;
    (0..nest.extents.len()).filter(|&dim| dim >= column_loop(nest) || moves_source(dim)).collect()
}

impl Packing {
    pub fn new(nest: &Nest, tiling: &Tiling, encoding: Encoding, target: &Target) -> Packing {
        let source = tiling.right_factor(nest);
        let loops = packed_loops(nest, source);
        let strides = loops.iter().map(|&dim| source.at.strides[dim]).collect();
        let panel_width = tiling.vectors * target.lanes;
        Packing {
            source: Address::direct(source.buffer, Affine { offset: source.at.offset, strides }),
            extents: loops.iter().map(|&dim| nest.extents[dim]).collect(),
            columns: loops.len() - nest.reduction_extents().len() - 1,
            width: if panel_width.is_multiple_of(LINE_WORDS) { LINE_WORDS } else { panel_width },
            encoding,
        }
    }

    /// Whether a factor that is known only at run time should be copied: it must be if its columns are apart, and it
    /// pays if many rows read it and its own rows lie far apart.
    pub fn pays_at_run_time(&self, nest: &Nest, panel_width: usize) -> bool {
        let strides = &self.source.at.strides;
        if strides[self.columns] != 1 {
            return true;
        }
        let readers = nest.iterations() / self.extents.iter().product::<usize>();
        let row_distance = strides[strides.len() - 1].unsigned_abs() as usize;
        readers >= FEWEST_READERS && row_distance > 2 * panel_width
    }

    fn shape(&self) -> Vec<usize> {
        let mut shape = self.extents.clone();
        shape[self.columns] = shape[self.columns].div_ceil(self.width);
        shape.push(self.width);
        shape
    }

    /// The strides of the copy along its [`Packing::shape`].
    fn strides(&self) -> Vec<i64> {
        let shape = self.shape();
        let mut strides = row_major(&shape);
        // Strips that lie whole pages apart would all compete for the same sets of the first cache.
        if self.width == LINE_WORDS && strides[self.columns] % PAGE_WORDS == 0 {
            let mut stride = strides[self.columns] + LINE_WORDS as i64;
            for dim in (0..=self.columns).rev() {
                strides[dim] = stride;
                stride *= shape[dim] as i64;
            }
        }
        strides
    }

    pub fn bytes(&self) -> usize {
        self.shape()[0] * self.strides()[0] as usize * WORD_BYTES
    }

    /// Makes `nest` read its right factor from the packed copy in `buffer`.
    pub fn redirect(&self, nest: &mut Nest, tiling: &mut Tiling, buffer: BufferId, target: &Target) {
        let mut strides = vec![0; nest.extents.len()];
        for (dim, stride) in packed_loops(nest, tiling.right_factor(nest)).into_iter().zip(self.strides()) {
            strides[dim] = stride;
        }
        // The position is no longer linear in the columns, so tiles find their panel by the tiling.
        tiling.strips = tiling.vectors * target.lanes / self.width;
        tiling.panel_stride = std::mem::take(&mut strides[column_loop(nest)]) * tiling.strips as i64;
        tiling.packed = true;
        nest.exprs[tiling.right].term = Term::Load(Address::direct(buffer, Affine { offset: 0, strides }));
    }

    /// The constant that this packs, and the packing without the number that one plan has for it.
    pub fn detached<'a>(&self, buffers: &'a Buffers) -> (&'a Tensor, Packing) {
        let (Storage::Constant(tensor) | Storage::Encoded(tensor, _)) = &buffers[self.source.buffer].storage else {
            unreachable!("weights are constants")
        };
        let mut packing = self.clone();
        packing.source.buffer = SOURCE;
        (tensor, packing)
    }

    /// The kernels of a detached packing, proved to stay inside their two buffers: the source, and then the result.
    pub fn checked_kernels(&self, source_bytes: usize) -> Vec<Kernel> {
        let size = |buffer| if buffer == SOURCE { source_bytes } else { self.bytes() };
        let nests = self.nests(PACKED);
        assert!(nests.iter().all(|nest| nest.is_in_bounds(size)), "a packing would leave its buffers: {self:?}");
        nests.into_iter().map(Kernel::plain_loops).collect()
    }

    /// The copies that fill `buffer` in each call of `nest`. They leave out what its open loops do.
    pub fn nests_for_call(&self, buffer: BufferId, nest: &Nest, tiling: &Tiling) -> Vec<Nest> {
        let loops = packed_loops(nest, tiling.right_factor(nest));
        let mut copies = self.nests(buffer);
        for copy in &mut copies {
            for (own, &dim) in loops.iter().enumerate() {
                copy.open[own] = nest.open[dim].clone();
            }
            let strips = &mut copy.open[self.columns];
            let has_whole_strips = copy.extents[loops.len()] == self.width;
            *strips = strips.take().filter(|_| has_whole_strips).map(|open| OpenLoop { grain: self.width, ..open });
        }
        copies
    }

    /// The copies that fill `buffer`: one for the whole strips, and one for what is left.
    fn nests(&self, buffer: BufferId) -> Vec<Nest> {
        let whole_strips = self.extents[self.columns] / self.width;
        let spare_columns = self.extents[self.columns] % self.width;
        let mut nests = Vec::new();
        if whole_strips > 0 {
            nests.push(self.copy_strips(buffer, 0, whole_strips, self.width));
        }
        if spare_columns > 0 {
            nests.push(self.copy_strips(buffer, whole_strips, 1, spare_columns));
        }
        nests
    }

    /// Copies `width` columns of each of `count` strips, from the strip `first` on.
    fn copy_strips(&self, buffer: BufferId, first: usize, count: usize, width: usize) -> Nest {
        let mut extents = self.extents.clone();
        extents[self.columns] = count;
        extents.push(width);

        let mut from = self.source.clone();
        let column_stride = from.at.strides[self.columns];
        from.at.strides[self.columns] = column_stride * self.width as i64;
        from.at.strides.push(column_stride);
        let to = Address::direct(buffer, Affine { offset: 0, strides: self.strides() });
        encodings::encode(self.encoding, extents, from.advanced(self.columns, first), to.advanced(self.columns, first))
    }
}
