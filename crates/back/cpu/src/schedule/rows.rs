//! Row fusion: runs successive nests a row at a time.
//!
//! A nest has one reduction, so a softmax is three nests over the same rows: a maximum, a sum and a division. Run one
//! after another, each would fetch the whole tensor, and the threads would meet three times. Joined, they share their
//! outer loops, and a row stays in the first cache from one to the next:
//!
//! ```text
//! before                                      after
//! for r: m[r] = max(x[r, :])                  for r:
//! for r: e[r, :] = exp(x[r, :] - m[r])            m[r] = max(x[r, :])
//!        s[r] = sum(e[r, :])                      e[r, :] = exp(x[r, :] - m[r]); s[r] = sum(e[r, :])
//! for r: y[r, :] = e[r, :] / s[r]                 y[r, :] = e[r, :] / s[r]
//! ```
//!
//! That is right only if no row touches what another row writes, which the addresses show.

use tenrace_codegen::Target;

use super::align::{align, are_independent};
use super::kernel::Kernel;
use super::loops::Vectorisation;
use super::step::{Action, Step};
use crate::nests::Nest;

const MOST_NESTS: usize = 8;
/// Shorter rows leave lanes empty in nests that could have run across rows.
const SHORTEST_ROW: usize = 8;

pub fn fuse_rows(steps: &mut Vec<Step<Kernel>>, target: &Target) {
    for mut step in std::mem::take(steps) {
        for block in step.blocks_mut() {
            fuse_rows(block, target);
        }
        if let Some(previous) = steps.last_mut()
            && let Action::Run(Kernel::Loops { nests, shared }) = &previous.action
            && let Action::Run(Kernel::Loops { nests: next, .. }) = &step.action
            && let Some(joined) = joined(nests, *shared, &next[0], target)
        {
            previous.action = Action::Run(joined);
            previous.fused.append(&mut step.fused);
        } else {
            steps.push(step);
        }
    }
}

/// `nests`, which share so many loops, followed by `next`, if they can and should share some loops with it.
fn joined(nests: &[Nest], shared: usize, next: &Nest, target: &Target) -> Option<Kernel> {
    let first = &nests[0];
    let is_written = |buffer| nests.iter().flat_map(|nest| &nest.stores).any(|store| store.to.buffer == buffer);
    if nests.len() >= MOST_NESTS || !next.accesses().any(|access| is_written(access.address.buffer)) {
        return None;
    }
    // The loop that the first nest would vectorise by itself stays its own.
    let own_loop = Vectorisation::best(first, 0, target).dim.unwrap_or(first.parallel).clamp(1, first.parallel);
    let most = if shared > 0 { shared } else { own_loop };
    (1..=most).rev().find_map(|count| {
        let rows = first.extents[..count].iter().product();
        if !reduces_along_rows(first, rows) {
            return None;
        }
        let mut joined = [nests, std::slice::from_ref(next)].concat();
        let shared = align(&mut joined, rows)?;
        if are_independent(&joined, shared) { Some(Kernel::Loops { nests: joined, shared }) } else { None }
    })
}

/// Whether `nest` reduces several `rows`, which are long enough and lie contiguous in memory.
fn reduces_along_rows(nest: &Nest, rows: usize) -> bool {
    let innermost = nest.extents.len() - 1;
    !nest.reduction_extents().is_empty()
        && nest.accesses().any(|access| access.address.at.strides[innermost] == 1)
        && rows >= 2
        && nest.iterations() >= rows * SHORTEST_ROW
}
