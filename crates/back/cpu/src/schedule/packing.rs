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
//! when the plan is compiled, and evaluate the weights' formula on the way. A formula that ends by widening to float32
//! stops before that, and tiles do it in registers.

use tenrace_codegen::{Target, Tuning};
use tenrace_prims::Prim;
use tenrace_tensor::{DType, Tensor};

use super::filter_transform::transform_filters;
use super::kernel::Kernel;
use super::tiling::{Tiling, column_loop};
use crate::affine::{Affine, row_major};
use crate::arithmetic::stays_narrow;
use crate::buffer::{BufferId, Buffers, Storage};
use crate::nests::{Address, Expr, ExprId, Nest, OpenLoop, Store, Term};

/// The result of a packing that belongs to no plan. Its sources are the buffers after this one.
const PACKED: BufferId = BufferId(0);

/// A factor that is known only at run time is not worth packing for fewer rows than this.
const FEWEST_READERS: usize = 48;
const FEWEST_READERS_ON_ZEN: usize = 96;
/// The columns of a strip. So many words are a cache line.
const STRIP_WIDTH: usize = 16;
const LINE_BYTES: i64 = 64;
const PAGE_BYTES: i64 = 4096;

/// A copy into `[outer loops..., strip, reduction loops..., column of the strip]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    /// Its last expression is what is copied. Its loops are the parallel ones that the factor moves with, the columns,
    /// and then the reduction loops.
    formula: Nest,
    /// For each of those, its place in the nest of the product.
    loops: Vec<usize>,
    /// The place of the columns among them.
    columns: usize,
    /// The columns of a strip.
    width: usize,
    /// The formula is one load, of filters whose Winograd transform is copied.
    is_winograd: bool,
}

/// The expression to store for the right `factor` of `nest`, which has so many `elements`.
fn stored_form(nest: &Nest, factor: ExprId, elements: usize, target: &Target) -> ExprId {
    let Expr { dtype: DType::F32, term: Term::Map(Prim::Convert { .. }, from) } = &nest.exprs[factor] else {
        return factor;
    };
    let is_narrow = matches!(nest.exprs[from[0]].dtype, DType::F16 | DType::BF16 | DType::I8 | DType::U8);
    if is_narrow && stays_narrow(elements * DType::F32.size(), target.l2) { from[0] } else { factor }
}

impl Packing {
    pub fn new(nest: &Nest, tiling: &Tiling, buffers: &Buffers, target: &Target) -> Packing {
        let strides = nest.strides_of_factor(tiling.right, &|_| true).expect("it is tiled");
        let is_packed = |&dim: &usize| dim >= column_loop(nest) || (strides[dim] != 0 && nest.extents[dim] > 1);
        let loops = Vec::from_iter((0..nest.extents.len()).filter(is_packed));
        let elements = loops.iter().map(|&dim| nest.extents[dim]).product();
        let formula = nest.formula(stored_form(nest, tiling.right, elements, target), &loops);
        let is_winograd =
            formula.loads().any(|load| matches!(buffers[load.address.buffer].storage, Storage::WinogradFilter(_)));
        let panel_width = tiling.vectors * target.lanes;
        Packing {
            formula,
            columns: loops.len() - nest.reduction_extents().len() - 1,
            loops,
            width: if panel_width.is_multiple_of(STRIP_WIDTH) { STRIP_WIDTH } else { panel_width },
            is_winograd,
        }
    }

    pub fn is_constant(&self, buffers: &Buffers) -> bool {
        self.formula.loads().all(|load| buffers[load.address.buffer].is_constant())
    }

    /// The type of the copy's elements.
    fn dtype(&self) -> DType {
        self.formula.exprs[self.formula.exprs.len() - 1].dtype
    }

    /// Whether a factor that is known only at run time should be copied: it must be if its columns are apart, and it
    /// pays if many rows read it and its own rows lie far apart.
    pub fn pays_at_run_time(&self, nest: &Nest, panel_width: usize, target: &Target) -> bool {
        let strides = &self.formula.direct_load(0).expect("only weights have a formula").at.strides;
        if strides[self.columns] != 1 {
            return true;
        }
        let readers = nest.iterations() / self.formula.iterations();
        let row_distance = strides[strides.len() - 1].unsigned_abs() as usize;
        let fewest_readers = if target.tuning == Tuning::WideZen { FEWEST_READERS_ON_ZEN } else { FEWEST_READERS };
        readers >= fewest_readers && row_distance > 2 * panel_width
    }

    fn shape(&self) -> Vec<usize> {
        let mut shape = self.formula.extents.clone();
        shape[self.columns] = shape[self.columns].div_ceil(self.width);
        shape.push(self.width);
        shape
    }

    /// The strides of the copy along its [`Packing::shape`].
    fn strides(&self) -> Vec<i64> {
        let shape = self.shape();
        let mut strides = row_major(&shape);
        // Strips that lie whole pages apart would all compete for the same sets of the first cache.
        let size = self.dtype().size() as i64;
        if self.width == STRIP_WIDTH && strides[self.columns] * size % PAGE_BYTES == 0 {
            let mut stride = strides[self.columns] + LINE_BYTES / size;
            for dim in (0..=self.columns).rev() {
                strides[dim] = stride;
                stride *= shape[dim] as i64;
            }
        }
        strides
    }

    pub fn bytes(&self) -> usize {
        self.shape()[0] * self.strides()[0] as usize * self.dtype().size()
    }

    /// Makes `nest` read its right factor from the packed copy in `buffer`.
    pub fn redirect(&self, nest: &mut Nest, tiling: &mut Tiling, buffer: BufferId, target: &Target) {
        let mut strides = vec![0; nest.extents.len()];
        for (&dim, stride) in self.loops.iter().zip(self.strides()) {
            strides[dim] = stride;
        }
        // The position is no longer linear in the columns, so tiles find their panel by the tiling.
        tiling.strips = tiling.vectors * target.lanes / self.width;
        tiling.panel_stride = std::mem::take(&mut strides[column_loop(nest)]) * tiling.strips as i64;
        tiling.packed = true;
        let load = Term::Load(Address::direct(buffer, Affine { offset: 0, strides }));
        nest.exprs[tiling.right] = Expr { dtype: self.dtype(), term: load };
        let places = nest.remove_unused();
        tiling.left = places[tiling.left];
        tiling.right = places[tiling.right];
    }

    /// The constants that this packs, and the packing without the numbers that one plan has for them and its loops.
    pub fn detached(&self, buffers: &Buffers) -> (Vec<Tensor>, Packing) {
        let mut sources: Vec<BufferId> = Vec::new();
        let mut packing = Packing { loops: Vec::new(), ..self.clone() };
        packing.formula.for_each_address(|address| {
            if !sources.contains(&address.buffer) {
                sources.push(address.buffer);
            }
            address.buffer = BufferId(1 + sources.iter().take_while(|&&other| other != address.buffer).count());
        });
        let tensor = |source: BufferId| match &buffers[source].storage {
            Storage::Constant(tensor) | Storage::WinogradFilter(tensor) => tensor.clone(),
            _ => unreachable!("weights are constants"),
        };
        (sources.into_iter().map(tensor).collect(), packing)
    }

    /// The kernels of a detached packing, proved to stay inside their buffers: the result, and then the `sources`.
    pub fn checked_kernels(&self, sources: &[Tensor]) -> Vec<Kernel> {
        let size = |buffer: BufferId| if buffer == PACKED { self.bytes() } else { sources[buffer.0 - 1].bytes().len() };
        let nests = self.nests(PACKED);
        assert!(nests.iter().all(|nest| nest.is_in_bounds(size)), "a packing would leave its buffers: {self:?}");
        nests.into_iter().map(Kernel::plain_loops).collect()
    }

    /// The copies that fill `buffer` in each call of `nest`. They leave out what its open loops do.
    pub fn nests_for_call(&self, buffer: BufferId, nest: &Nest) -> Vec<Nest> {
        let loops = &self.loops;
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
        let whole_strips = self.formula.extents[self.columns] / self.width;
        let spare_columns = self.formula.extents[self.columns] % self.width;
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
        let mut extents = self.formula.extents.clone();
        extents[self.columns] = count;
        extents.push(width);
        let parallel = extents.len();
        let mut nest = Nest { exprs: self.formula.exprs.clone(), ..Nest::new(extents, parallel) };
        nest.for_each_address(|from| {
            let column_stride = from.at.strides[self.columns];
            from.at.strides[self.columns] = column_stride * self.width as i64;
            from.at.strides.push(column_stride);
            *from = from.advanced(self.columns, first);
        });

        let to = Address::direct(buffer, Affine { offset: 0, strides: self.strides() }).advanced(self.columns, first);
        if self.is_winograd {
            let Some(Expr { term: Term::Load(from), .. }) = nest.exprs.pop() else { unreachable!("it is one load") };
            transform_filters(&mut nest, &from, &to);
        } else {
            nest.stores.push(Store::plain(nest.exprs.len() - 1, to));
        }
        nest
    }
}
