//! Chooses register tiles for sums of products: matrix products, convolutions and depthwise convolutions.
//!
//! A plain loop loads two values for each multiply-add, and waits for the one before. A *tile* is a block of results
//! whose sums stay in registers, so each load serves many multiply-adds, and none waits for another. With vectors of 8
//! lanes, and a tile of 6 rows by 2 vectors:
//!
//! ```text
//! before                                after
//! for i in 0..96:                       for each panel j of 16 columns:
//!     for j in 0..64:                       for each tile i of 6 rows:
//!         for k in 0..128:                      for k in 0..128:
//!             y[i, j] += a[i, k] * b[k, j]          load b[k, j..j + 16]        2 vectors
//!                                                   load a[i..i + 6, k]         6 scalars
//!                                                   add to the sums             12 multiply-adds
//! ```
//!
//! Nothing here knows a matrix product from a convolution. The *columns* are the innermost parallel loop. The *left*
//! factor is the one that stands still along them, and the *rows* are a loop along which the *right* factor does. Every
//! size of tile that fits the registers is priced by a model of the CPU's ports, and the cheapest wins.

use tenrace_codegen::{Feature, Target};
use tenrace_tensor::DType;

use crate::affine::Affine;
use crate::arithmetic::{Products, registers};
use crate::buffer::BufferId;
use crate::nests::{Address, ExprId, Nest, Term};

/// Multiply-adds that start each cycle, loads likewise, and the cycles until a multiply-add's result.
const FMA_PORTS: f64 = 2.0;
const LOAD_PORTS: f64 = 2.0;
const FMA_LATENCY: f64 = 4.0;
/// A further size of tile must save this share of a kernel's time.
const COST_OF_A_SIZE: f64 = 0.01;
/// A taller tile has more rows in flight than a set of the first cache has ways.
const MOST_ROWS: usize = 8;
const MOST_VECTORS: usize = 8;
const MOST_TAPS_IN_REGISTERS: usize = 9;
/// With its taps in registers, a taller tile would only lengthen the code.
const MOST_DEPTHWISE_ROWS: usize = 14;
/// Every height up to [`MOST_ROWS`] divides this.
const EVEN_EXTENT: usize = 840;
/// So many columns fill the widest tile.
const WIDE_LAYER: usize = 128;
/// With fewer products than this, a sum is not worth parting from its epilogue.
const FEWEST_WORTHWHILE_PRODUCTS: usize = 1 << 12;

/// How a nest is tiled. Its last two parallel loops are the rows and the columns, which run across lanes. Each guard
/// has a reduction loop of its own, its taps, and at most one guard moves with the rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// The load that differs from row to row.
    pub left: ExprId,
    /// The load that all rows share. Until it is packed, it may be a formula.
    pub right: ExprId,
    /// The left factor differs from column to column too, as in a depthwise convolution.
    pub depthwise: bool,
    /// It is depthwise on floats, and the weights of the innermost loop fit in registers. A tile is one vector wide.
    pub taps_in_registers: bool,
    /// Each row's left elements are loaded a vector at a time, and multiply from their lanes.
    pub by_lane: bool,
    /// The most rows of a tile.
    pub height: usize,
    /// The vectors of a tile's row. The columns of one tile are a *panel*.
    pub vectors: usize,
    /// Elements from one panel of the right factor to the next.
    pub panel_stride: i64,
    /// A panel of the right factor is so many *strips* side by side, which lie evenly spaced in its memory.
    pub strips: usize,
    /// The right factor is packed, so even its last panel can be read in whole vectors.
    pub packed: bool,
    /// A task is one tile's rows across this many panels.
    pub panels_per_task: usize,
}

pub fn row_loop(nest: &Nest) -> usize {
    nest.parallel - 2
}

pub fn column_loop(nest: &Nest) -> usize {
    nest.parallel - 1
}

fn factor(nest: &Nest, id: ExprId) -> &Address {
    match nest.direct_load(id) {
        Some(address) => address,
        None => unreachable!("only a product of direct loads is tiled"),
    }
}

impl Tiling {
    pub fn left_factor<'a>(&self, nest: &'a Nest) -> &'a Address {
        factor(nest, self.left)
    }

    pub fn right_factor<'a>(&self, nest: &'a Nest) -> &'a Address {
        factor(nest, self.right)
    }

    /// The size of an element of the left factor.
    pub fn left_bytes(&self, nest: &Nest) -> usize {
        nest.exprs[self.left].dtype.size()
    }

    /// The same for the right factor, which is less where tiles widen it.
    pub fn right_bytes(&self, nest: &Nest) -> usize {
        nest.exprs[self.right].dtype.size()
    }

    /// The parallel loops, in the order in which tasks count them: the outer ones that move the right factor, then the
    /// columns, then the loops that share a panel. Packed weights lie in the same order.
    pub fn task_order(&self, nest: &Nest) -> Vec<usize> {
        let strides = &self.right_factor(nest).at.strides;
        let last_moving = (0..row_loop(nest)).rfind(|&dim| strides[dim] != 0);
        let first_sharing = last_moving.map_or(0, |dim| dim + 1);
        let columns = column_loop(nest);
        (0..first_sharing).chain([columns]).chain(first_sharing..columns).collect()
    }

    /// Elements from the start of a row of a panel of the right factor to the vector `index` of that row.
    pub fn vector_offset(&self, index: usize, lanes: usize) -> i64 {
        let per_strip = self.vectors / self.strips;
        (index / per_strip) as i64 * (self.panel_stride / self.strips as i64) + (index % per_strip * lanes) as i64
    }

    /// The most iterations of the parallel loop `dim` that a task takes.
    pub fn grain(&self, nest: &Nest, dim: usize, lanes: usize) -> usize {
        if dim == column_loop(nest) {
            self.vectors * lanes * self.panels_per_task
        } else if dim == row_loop(nest) {
            self.height
        } else {
            1
        }
    }
}

/// Whether the nest is a sum of products of loads or weights, large enough to be worth a nest of its own for tiles' sake.
pub fn is_worthwhile(nest: &Nest, is_constant: &dyn Fn(BufferId) -> bool) -> bool {
    let Some(factors) = nest.factors() else { return false };
    let [Some(first), Some(second)] = factors.map(|factor| nest.strides_of_factor(factor, is_constant)) else {
        return false;
    };
    if nest.is_scan() {
        return false;
    }
    // Words of weights are slow to make, unless packing does it.
    if nest.products != Products::Plain {
        return true;
    }
    let is_reused = |strides: Vec<i64>| strides[..nest.parallel].contains(&0);
    nest.iterations() >= FEWEST_WORTHWHILE_PRODUCTS && (is_reused(first) || is_reused(second))
}

/// The nest with its loops as [`Tiling`] wants them, and its tiling, where tiles suit it.
pub fn choose(nest: &Nest, target: &Target, is_constant: &dyn Fn(BufferId) -> bool) -> Option<(Nest, Tiling)> {
    let roles = Roles::find(nest, is_constant)?;
    let mut nest = nest.clone();
    let columns = column_loop(&nest);
    match roles.rows {
        Some(dim) => nest.move_inwards(dim, columns - 1),
        None => nest.insert_unit_loop(columns),
    }
    if !give_each_guard_a_loop(&mut nest) || !guards_suit_tiles(&nest) {
        return None;
    }

    let Roles { left, right, depthwise, .. } = roles;
    let taps = nest.extents[nest.extents.len() - 1];
    let has_few_taps = taps <= MOST_TAPS_IN_REGISTERS && nest.open[nest.extents.len() - 1].is_none();
    let taps_in_registers = depthwise && nest.exprs[left].dtype == DType::F32 && has_few_taps;
    let sum_registers = registers(nest.exprs[left].dtype);
    let by_lane = target.multiplies_by_lane() && !depthwise && nest.products != Products::Pairs && sum_registers == 1;

    let mut typical = nest.clone();
    if nest.open[row_loop(&nest)].is_some() {
        // The tile is to suit every count of rows.
        typical.extents[row_loop(&nest)] = EVEN_EXTENT;
    }
    let tile = if taps_in_registers {
        let free_registers = target.vector_registers - taps - 1;
        TileSize { height: typical.extents[row_loop(&nest)].min(free_registers).min(MOST_DEPTHWISE_ROWS), vectors: 1 }
    } else {
        CostModel { nest: &typical, target, depthwise, by_lane, sum_registers }.best_tile()
    };
    let tiling = Tiling {
        left,
        right,
        depthwise,
        taps_in_registers,
        by_lane,
        height: tile.height,
        vectors: tile.vectors,
        panel_stride: (tile.vectors * target.lanes) as i64,
        strips: 1,
        packed: false,
        panels_per_task: panels_per_task(&nest, right, tile, target),
    };
    Some((nest, tiling))
}

/// The parts that a nest's loads and loops would play in tiles.
struct Roles {
    left: ExprId,
    right: ExprId,
    depthwise: bool,
    /// The loop that is to be the rows, if any shares the right factor.
    rows: Option<usize>,
}

impl Roles {
    fn find(nest: &Nest, is_constant: &dyn Fn(BufferId) -> bool) -> Option<Roles> {
        let [mut left, mut right] = nest.factors()?;
        let columns = column_loop(nest);
        // Only plain products commute.
        if nest.strides_of_factor(right, is_constant)?[columns] == 0 && nest.products == Products::Plain {
            std::mem::swap(&mut left, &mut right);
        }
        let left_strides = &nest.direct_load(left)?.at.strides;
        let right_strides = nest.strides_of_factor(right, is_constant)?;
        let right_load = nest.direct_load(right);
        let depthwise = left_strides[columns] != 0;
        let rows = (0..columns).rfind(|&dim| right_strides[dim] == 0 && nest.extents[dim] > 1);

        let factors_suit = match (left_strides[columns], right_strides[columns]) {
            (1, 1) => rows.is_some() && right_load.is_some() && nest.block_scale().is_none(),
            (0, 1) => true,
            // Without rows to share a transposed right factor, its own rows are better summed across the lanes, unless
            // it is packed once and for all, and fills the lanes.
            (0, _) => {
                let are_weights =
                    right_load.is_none_or(|load| is_constant(load.buffer)) && nest.extents[columns] >= WIDE_LAYER;
                rows.is_some() || are_weights || nest.products != Products::Plain || right_strides.last() != Some(&1)
            }
            _ => false,
        };
        if !factors_suit || left == right {
            return None;
        }
        // A shared right factor may be packed, by a copy that has no guards.
        if !depthwise && nest.guards.iter().any(|guard| guard.load == right) {
            return None;
        }
        let stores_suit = nest.stores.iter().all(|store| !store.in_reduction && store.to.at.strides[columns] == 1);
        // Tiles are whole panels wide, so they run past the end of open columns.
        let columns_suit = nest.extents[columns] > 1 && (nest.open[columns].is_none() || nest.may_overrun);
        let scales_suit =
            nest.block_scale().is_none_or(|id| nest.direct_load(id).is_some_and(|at| at.at.strides[columns] == 1));
        if !stores_suit || !columns_suit || !scales_suit || !as_if_packed(nest, right).can_vectorise(columns) {
            return None;
        }
        Some(Roles { left, right, depthwise, rows })
    }
}

/// `nest` with a right factor whose columns lie side by side, as those of a packed one do.
fn as_if_packed(nest: &Nest, right: ExprId) -> Nest {
    let mut packed = nest.clone();
    let strides = (0..nest.extents.len()).map(|dim| i64::from(dim == column_loop(nest))).collect();
    packed.exprs[right].term = Term::Load(Address::direct(BufferId::NULL, Affine { offset: 0, strides }));
    packed.remove_unused();
    packed
}

/// Gives a guard without taps a reduction loop of one iteration. Says whether each guard then moves forwards with one
/// reduction loop, which no other guard moves with.
fn give_each_guard_a_loop(nest: &mut Nest) -> bool {
    let first_reduction = nest.parallel;
    let mut taken = Vec::new();
    for guard in 0..nest.guards.len() {
        let strides = &nest.guards[guard].at.strides;
        let moving: Vec<usize> = (first_reduction..strides.len()).filter(|&dim| strides[dim] != 0).collect();
        match moving[..] {
            [] => {
                nest.insert_unit_loop(first_reduction);
                nest.guards[guard].at.strides[first_reduction] = 1;
                for dim in &mut taken {
                    *dim += 1;
                }
                taken.push(first_reduction);
            }
            [taps] if strides[taps] > 0 && !taken.contains(&taps) => taken.push(taps),
            _ => return false,
        }
    }
    true
}

/// Whether no guard moves with the columns, and at most one with the rows, and that one with no loop outside them.
fn guards_suit_tiles(nest: &Nest) -> bool {
    let rows = row_loop(nest);
    if nest.guards.iter().any(|guard| guard.at.strides[column_loop(nest)] != 0) {
        return false;
    }
    let on_rows: Vec<_> = nest.guards.iter().filter(|guard| guard.at.strides[rows] != 0).collect();
    match on_rows[..] {
        [] => true,
        [guard] => guard.at.strides[..rows].iter().all(|&stride| stride == 0),
        _ => false,
    }
}

/// So many tiles of one height.
#[derive(Clone, Copy)]
pub struct TilesOfHeight {
    pub height: usize,
    pub count: usize,
}

/// Covers `rows` with tiles of at most `most` rows, as even as can be: 14 rows, at most 6 at a time, are 5 + 5 + 4. The
/// taller tiles come first, and there may be none of them.
pub fn split_rows(rows: usize, most: usize) -> [TilesOfHeight; 2] {
    let tiles = rows.div_ceil(most);
    let height = rows / tiles;
    let taller = rows % tiles;
    [TilesOfHeight { height: height + 1, count: taller }, TilesOfHeight { height, count: tiles - taller }]
}

#[derive(Clone, Copy)]
struct TileSize {
    height: usize,
    vectors: usize,
}

struct CostModel<'a> {
    nest: &'a Nest,
    target: &'a Target,
    depthwise: bool,
    by_lane: bool,
    /// The registers of one vector of sums, or of a factor.
    sum_registers: usize,
}

impl CostModel<'_> {
    fn rows(&self) -> usize {
        self.nest.extents[row_loop(self.nest)]
    }

    fn vectors_per_row(&self) -> usize {
        self.nest.extents[column_loop(self.nest)].div_ceil(self.target.lanes)
    }

    fn best_tile(&self) -> TileSize {
        let mut best = TileSize { height: 1, vectors: 1 };
        let mut fewest_cycles = f64::INFINITY;
        for height in 1..=self.rows().min(MOST_ROWS) {
            for vectors in 1..=self.vectors_per_row().min(MOST_VECTORS) {
                let tile = TileSize { height, vectors };
                if !self.fits_registers(tile) {
                    continue;
                }
                let cycles = self.cycles_of_all_tiles(tile);
                if cycles < fewest_cycles {
                    best = tile;
                    fewest_cycles = cycles;
                }
            }
        }
        best
    }

    fn fits_registers(&self, TileSize { height, vectors }: TileSize) -> bool {
        let sums = height * vectors;
        let operands = if self.by_lane {
            // A vector for each row, and two of the right factor.
            height + 2
        } else {
            // One left element, and one row of the right factor unless a single row uses it.
            let right = if height > 1 { vectors } else { 1 };
            let products = match self.nest.products {
                Products::Pairs if self.target.multiplies_by_lane() => 2,
                Products::Pairs if !self.target.has(Feature::DotProducts) => 1,
                // Each further word takes as many registers as the first, and one for its products.
                Products::SmallQuads { words } => words + (words - 1) * (1 + right),
                _ => 0,
            };
            1 + right + products
        };
        (sums + operands) * self.sum_registers <= self.target.vector_registers
    }

    /// What one iteration of the reduction loops takes in all the tiles, the smaller ones at the edges included.
    fn cycles_of_all_tiles(&self, largest: TileSize) -> f64 {
        let whole_panels = self.vectors_per_row() / largest.vectors;
        let spare_vectors = self.vectors_per_row() % largest.vectors;
        let mut cycles = 0.0;
        let heights = split_rows(self.rows(), largest.height);
        for TilesOfHeight { height, count } in heights {
            cycles += self.cycles(TileSize { height, vectors: largest.vectors }) * (count * whole_panels) as f64;
            if spare_vectors > 0 {
                cycles += self.cycles(TileSize { height, vectors: spare_vectors }) * count as f64;
            }
        }
        // Each size of tile has code of its own, which takes time to compile and room in the cache.
        let widths = 1 + usize::from(spare_vectors > 0);
        let sizes = widths * heights.iter().filter(|tiles| tiles.count > 0).count();
        cycles * (1.0 + COST_OF_A_SIZE * sizes as f64)
    }

    /// What one iteration of the reduction loops takes in one tile.
    fn cycles(&self, TileSize { height, vectors }: TileSize) -> f64 {
        let sums = (height * vectors) as f64;
        let left_loads = if self.depthwise {
            sums
        } else if self.by_lane {
            height as f64 / 2.0
        } else {
            height as f64
        };
        let loads = vectors as f64 + left_loads;
        let busiest_port = (sums / FMA_PORTS).max(loads / LOAD_PORTS) * self.sum_registers as f64;
        let bottleneck = busiest_port.max(FMA_LATENCY * 1.1);
        // Among equals, fewer loads and fewer tiles win.
        bottleneck + 0.05 * loads + 0.05 * vectors as f64 + 0.1
    }
}

/// Cuts the panels into blocks, and gives the size of one.
///
/// A block stays in the second cache while the rows pass it, and the next is fetched meanwhile. Only the first must be
/// waited for, so blocks are small. With one block, threads divide the rows, so that each finds its own from the layer
/// before. That is best unless the right factor is large, or so much the larger that each had better read only its share.
fn panels_per_task(nest: &Nest, right: ExprId, tile: TileSize, target: &Target) -> usize {
    let columns = nest.extents[column_loop(nest)];
    let depth = nest.reduction_length();
    let right_strides = nest.strides_of_factor(right, &|_| true).expect("it is tiled");
    let sharing_loops = (0..column_loop(nest)).rev().take_while(|&dim| right_strides[dim] == 0);
    let rows: usize = sharing_loops.map(|dim| nest.extents[dim]).product();
    let batches = nest.iterations() / (rows * columns * depth);
    let has_open_rows = nest.open[..column_loop(nest)].iter().any(Option::is_some);

    let width = tile.vectors * target.lanes;
    let panels = columns.div_ceil(width);
    let bytes = nest.exprs[right].dtype.size() * panels * width * depth;
    let mut blocks = if bytes <= target.l2 / 4 { 1 } else { bytes.div_ceil(target.l2 / 16).next_multiple_of(2) };
    // Without many batches, the threads have only rows and panels to share.
    if batches < 8 {
        if rows < 4 * tile.height && !has_open_rows {
            blocks = panels;
        } else if (has_open_rows && bytes > target.l1 * 4) || depth * columns > 2 * rows * (depth + columns) {
            blocks = blocks.max(8);
        }
    }
    panels.div_ceil(blocks)
}
