//! Joins two products, and the work on rows between them, into one kernel that takes a *band* of rows at a time.
//!
//! Attention is the case that matters. Its scores are a matrix of length by length for each head, which is far larger
//! than what goes in or comes out. But each row of the result needs only the same row of the scores:
//!
//! ```text
//! before                                    after
//! s = q k' * scale + mask    all rows       for each head, and each band of 32 rows:
//! p = softmax(s)             all rows           s = q[band] k' * scale + mask[band]
//! y = p v                    all rows           s = softmax(s)
//!                                               y[band] = s v
//! ```
//!
//! The scores of a band stay in one core's cache, and are all of them that ever exists. A band holds whole rows, so the
//! softmax needs no running maximum, and rounds as it would by itself.
//!
//! Nothing here knows attention. The *stages* are ordinary kernels, and the addresses show whether they may share their
//! outer loops. A buffer that only they use becomes *local*: each thread has one band of it.

use tenrace_codegen::Target;

use super::align::{align, are_independent};
use super::joiner::Joiner;
use super::kernel::Kernel;
use super::masks;
use super::step::{Action, Step};
use super::tiling::{column_loop, row_loop};
use crate::arithmetic::WORD_BYTES;
use crate::buffer::{BufferId, Buffers, Storage};
use crate::nests::Nest;
use crate::schedule::arena::ALIGNMENT;

/// How many steps may lie between the two products.
const MOST_STEPS: usize = 24;
/// Bands are made lower, down to one tile, until there are this many.
const ENOUGH_TASKS: usize = 16;
/// With fewer bands than this, large products are better shared between threads by their columns.
const FEWEST_TASKS: usize = 4;
const LARGE_PRODUCT: usize = 1 << 20;
/// Every usual height of a tile divides this.
const EVEN_HEIGHT: usize = 24;

/// Kernels whose first `shared` loops are the same. The last of those counts the rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bands {
    /// Plain loops and tiles.
    pub stages: Vec<Kernel>,
    pub shared: usize,
    /// The most rows of a band.
    pub height: usize,
    pub locals: Vec<Local>,
    /// Each band leaves out the last keys if a mask removes them: see [`masks`].
    pub skips_masked: bool,
}

/// A buffer of which each thread holds one band. The stages address it by their row loop and the loops inside that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Local {
    pub buffer: BufferId,
    pub row_bytes: usize,
}

impl Bands {
    pub fn row_loop(&self) -> usize {
        self.shared - 1
    }

    pub fn bytes_per_thread(&self, local: &Local) -> usize {
        (local.row_bytes * self.height).next_multiple_of(ALIGNMENT)
    }

    /// `stage` for one band: its shared loops have only the iterations of the first.
    pub fn one_band(&self, stage: &Kernel) -> Kernel {
        let mut stage = stage.clone();
        for nest in stage.nests_mut() {
            nest.extents[..self.shared].fill(1);
            nest.extents[self.row_loop()] = self.height;
            nest.open[..self.shared].fill(None);
        }
        stage
    }

    /// Whether the stages stay inside `size(buffer)` bytes of each buffer, and a band inside its part of each local.
    pub fn is_in_bounds(&self, size: impl Fn(BufferId) -> usize) -> bool {
        let local = |buffer| self.locals.iter().find(|local| local.buffer == buffer);
        let whole_size = |buffer| if local(buffer).is_some() { usize::MAX } else { size(buffer) };
        let band_size = |buffer| local(buffer).map_or(usize::MAX, |local| self.bytes_per_thread(local));
        self.stages.iter().all(|stage| {
            stage.nests().iter().all(|nest| nest.is_in_bounds(whole_size))
                && self.one_band(stage).nests().iter().all(|nest| nest.is_in_bounds(band_size))
        })
    }

    fn nests(&self) -> Vec<&Nest> {
        self.stages.iter().flat_map(Kernel::nests).collect()
    }

    /// How many bands there are, or are at most.
    fn tasks(&self) -> usize {
        let extents = &self.nests()[0].extents;
        extents[..self.row_loop()].iter().product::<usize>() * extents[self.row_loop()].div_ceil(self.height)
    }
}

/// Joins the chains among `steps` that gain from it, with locals for so many `threads`.
pub fn join(steps: &mut Vec<Step<Kernel>>, buffers: &mut Buffers, target: &Target, threads: usize) {
    Joiner::new(steps, buffers, target, threads).in_every_block(steps, Joiner::join_bands);
}

impl Joiner<'_> {
    fn join_bands(&mut self, steps: &mut Vec<Step<Kernel>>) {
        let mut first = 0;
        while first < steps.len() {
            let Some((members, bands)) = self.bands_from(steps, first) else {
                first += 1;
                continue;
            };
            for local in &bands.locals {
                self.buffers[local.buffer].storage = Storage::PerThread(bands.bytes_per_thread(local) * self.threads);
            }
            // The kernel takes the place of its last stage, so the steps between the stages run before it.
            let (&last, earlier) = members.split_last().expect("there are two products");
            steps[last].action = Action::Run(Kernel::Bands(bands));
            for &member in earlier.iter().rev() {
                let mut step = steps.remove(member);
                let joined = &mut steps[last - (earlier.len() - earlier.partition_point(|&other| other < member))];
                joined.fused.append(&mut step.fused);
                joined.origin = step.origin;
            }
        }
    }

    /// The kernel whose first stage is the step `first`, and the places of all its stages.
    fn bands_from(&self, steps: &[Step<Kernel>], first: usize) -> Option<(Vec<usize>, Bands)> {
        let members = chain_from(steps, first)?;
        let mut stages = Vec::from_iter(members.iter().map(|&member| steps[member].kernels()[0].clone()));
        if !self.is_worthwhile(&stages) {
            return None;
        }
        let shared = share_rows(&mut stages)?;
        let mut bands = Bands { stages, shared, height: 1, locals: Vec::new(), skips_masked: false };
        self.find_locals(&mut bands);
        reuse_locals(&mut bands);
        bands.height = self.best_height(&bands);
        bands.skips_masked = masks::can_skip(&bands);
        let is_shareable = bands.tasks() >= FEWEST_TASKS || bands.nests()[0].iterations() < LARGE_PRODUCT;
        if is_shareable && !bands.locals.is_empty() { Some((members, bands)) } else { None }
    }

    /// Each band reads all of both right factors. That pays if they stay in cache, or are small beside the rows between.
    /// Layers with constant weights are left to pipelines.
    fn is_worthwhile(&self, stages: &[Kernel]) -> bool {
        let [Kernel::Tiles(first, tiling), between @ .., Kernel::Tiles(last, _)] = stages else { return false };
        let factor_bytes = |nest: &Nest| WORD_BYTES * nest.extents[column_loop(nest)] * nest.reduction_length();
        let are_cached = factor_bytes(first) + factor_bytes(last) <= self.target.l2 / 2;
        let widens = first.extents[column_loop(first)] >= 4 * first.reduction_length();
        let has_weights = matches!(self.buffers[tiling.right_factor(first).buffer].storage, Storage::Packed);
        let reduces_rows = between.iter().flat_map(Kernel::nests).any(|nest| nest.reduction().is_some());
        reduces_rows && !has_weights && (are_cached || widens)
    }

    /// Makes each buffer local that only the stages name, and that they address row by row.
    fn find_locals(&self, bands: &mut Bands) {
        let rows = bands.row_loop();
        let mut written = Vec::from_iter(bands.stages.iter().flat_map(Kernel::writes));
        written.dedup();
        for buffer in written {
            let nests = bands.nests();
            let accesses = nests.iter().flat_map(|nest| nest.accesses());
            let accesses = Vec::from_iter(accesses.filter(|access| access.address.buffer == buffer));
            let is_private = self.buffers[buffer].is_scratch() && self.mentions[buffer.0] == accesses.len();
            let row_bytes = accesses[0].address.at.strides[rows] as usize * accesses[0].dtype.size();
            let total_rows: usize = nests[0].extents[..bands.shared].iter().product();
            let is_by_rows = row_bytes.checked_mul(total_rows) == Some(self.buffers[buffer].bytes)
                && accesses.iter().all(|access| access.address.at.offset == 0);
            // One that is only written has had no test of its strides.
            if !is_private || !is_by_rows || accesses.len() < 2 {
                continue;
            }
            bands.locals.push(Local { buffer, row_bytes });
            for nest in bands.stages.iter_mut().flat_map(Kernel::nests_mut) {
                nest.for_each_address(|address| {
                    if address.buffer == buffer {
                        address.at.strides[..rows].fill(0);
                    }
                });
            }
        }
    }

    /// As many rows as a quarter of the cache holds, which leaves the rest to the right factors. A height that divides
    /// the count of rows needs no code for a last, lower band.
    fn best_height(&self, bands: &Bands) -> usize {
        let nest = bands.nests()[0];
        let rows = nest.extents[bands.row_loop()];
        let tile_of = |stage: &Kernel| if let Kernel::Tiles(_, tiling) = stage { tiling.height } else { 1 };
        let tile = bands.stages.iter().map(tile_of).max().unwrap_or(1);
        let row_bytes: usize = bands.locals.iter().map(|local| local.row_bytes).sum();
        let is_fixed = |&dim: &usize| nest.open[dim].is_none();
        let batches: usize = (0..bands.row_loop()).filter(is_fixed).map(|dim| nest.extents[dim]).product();

        let mut most = (self.target.l2 / 4 / row_bytes.max(1)).min(rows / ENOUGH_TASKS.div_ceil(batches));
        if !is_fixed(&bands.row_loop()) {
            most = most.min(2 * EVEN_HEIGHT);
        } else if let Some(even) = (tile.max(most / 2)..=most.max(EVEN_HEIGHT / 3)).rfind(|&n| rows.is_multiple_of(n)) {
            return even;
        } else if rows <= 2 * most {
            return rows;
        }
        let step = if most >= EVEN_HEIGHT { EVEN_HEIGHT } else { tile };
        (most / step * step).max(tile).min(rows)
    }
}

/// The places of the steps that lead from the product at `first` to the next product that depends on it. The other
/// steps between the two must be able to run before all of them.
fn chain_from(steps: &[Step<Kernel>], first: usize) -> Option<Vec<usize>> {
    let Action::Run(start @ Kernel::Tiles(..)) = &steps[first].action else { return None };
    let mut members = vec![first];
    let mut read = start.reads();
    let mut written = start.writes();
    for (place, step) in steps.iter().enumerate().skip(first + 1).take(MOST_STEPS) {
        let depends = step.own_buffers().iter().any(|buffer| written.contains(buffer));
        let overwritten = match &step.action {
            Action::Run(kernel @ (Kernel::Loops { .. } | Kernel::Tiles(..))) if depends => {
                members.push(place);
                if matches!(kernel, Kernel::Tiles(..)) {
                    return Some(members);
                }
                read.extend(kernel.reads());
                written.extend(kernel.writes());
                continue;
            }
            _ if depends => return None,
            Action::Run(kernel) => kernel.writes(),
            Action::Copy { to, .. } => vec![*to],
            Action::Check { .. } => Vec::new(),
            _ => return None,
        };
        if overwritten.iter().any(|buffer| read.contains(buffer)) {
            return None;
        }
    }
    None
}

/// Gives all `stages` the loops over the rows of the first, if they can share those. Gives the count of those loops.
fn share_rows(stages: &mut [Kernel]) -> Option<usize> {
    let written = Vec::from_iter(stages.iter().flat_map(Kernel::writes));
    let mut nests = Vec::from_iter(stages.iter().flat_map(Kernel::nests).cloned());
    let rows = nests[0].extents[..=row_loop(&nests[0])].iter().product();
    let shared = align(&mut nests, rows).filter(|&shared| shared > 0)?;
    if nests.iter().any(|nest| !nest.guards.is_empty()) || !are_independent(&nests, shared) {
        return None;
    }
    let mut aligned = nests.into_iter();
    for stage in stages {
        match stage {
            Kernel::Tiles(nest, tiling) => {
                let columns = nest.extents[column_loop(nest)];
                *nest = aligned.next()?;
                let keeps_tiles = column_loop(nest) == shared && nest.extents[shared] == columns;
                if !keeps_tiles || tiling.depthwise || written.contains(&tiling.right_factor(nest).buffer) {
                    return None;
                }
            }
            Kernel::Loops { nests, shared: own } => {
                *nests = aligned.by_ref().take(nests.len()).collect();
                *own = shared;
            }
            _ => return None,
        }
    }
    Some(shared)
}

/// Lets a local take the memory of another, where the nest that first writes it is the last to read the other, and does
/// both at one place. A softmax then works in place.
fn reuse_locals(bands: &mut Bands) {
    let mut place = 0;
    while place < bands.locals.len() {
        let new = bands.locals[place].clone();
        let nests = bands.nests();
        let names = |nest: &Nest, buffer| nest.accesses().any(|access| access.address.buffer == buffer);
        let writer = nests.iter().position(|nest| names(nest, new.buffer)).expect("a stage writes it");
        let is_tiled = |stage: &Kernel| matches!(stage, Kernel::Tiles(nest, _) if std::ptr::eq(nest, nests[writer]));
        let can_replace = |old: &&Local| {
            let is_last_use = nests[writer + 1..].iter().all(|nest| !names(nest, old.buffer));
            old.row_bytes == new.row_bytes && is_last_use && replaces_in_place(nests[writer], new.buffer, old.buffer)
        };
        let old = bands.locals[..place].iter().find(can_replace).filter(|_| !bands.stages.iter().any(is_tiled));
        let Some(old) = old.map(|old| old.buffer) else {
            place += 1;
            continue;
        };
        bands.locals.remove(place);
        for nest in bands.stages.iter_mut().flat_map(Kernel::nests_mut) {
            nest.for_each_address(|address| {
                if address.buffer == new.buffer {
                    address.buffer = old;
                }
            });
        }
    }
}

/// Whether `nest` reads each element of `old` only in the iteration that writes that element of `new`.
fn replaces_in_place(nest: &Nest, new: BufferId, old: BufferId) -> bool {
    let Some(store) = nest.stores.iter().find(|store| store.to.buffer == new) else { return false };
    let size = nest.exprs[store.value].dtype.size();
    let is_in_every_iteration = store.in_reduction || nest.reduction_extents().is_empty();
    let mut accesses = nest.accesses().filter(|access| [new, old].contains(&access.address.buffer));
    is_in_every_iteration
        && nest.loads().any(|load| load.address.buffer == old)
        && accesses.all(|access| {
            let is_same_place = access.address.at == store.to.at && access.dtype.size() == size;
            is_same_place && access.writes == (access.address.buffer == new)
        })
}
