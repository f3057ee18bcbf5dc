//! Gives several nests the same outer loops, and tells whether they may then share those loops.

use std::collections::HashMap;

use crate::buffer::BufferId;
use crate::nests::{Access, Nest};

/// Splits loops until all `nests` begin with the same parallel loops, which have `rows` iterations together. Gives the
/// count of those loops. For `[96, 34 | 34]` and `[8, 12, 1156]` with 3,264 rows, both come to begin with `[8, 12, 34]`.
pub fn align(nests: &mut [Nest], rows: usize) -> Option<usize> {
    let mut shared = 0;
    let mut covered = 1;
    while covered < rows {
        let extent_of = |nest: &Nest| nest.parallel_extents().get(shared).copied();
        let extent = nests.iter().map(extent_of).min().flatten()?.min(rows / covered);
        for nest in nests.iter_mut().filter(|nest| nest.extents[shared] != extent) {
            if extent == 1 {
                nest.insert_unit_loop(shared);
            } else if !nest.extents[shared].is_multiple_of(extent) || !nest.split(shared, nest.extents[shared] / extent)
            {
                return None;
            }
        }
        covered *= extent;
        if !rows.is_multiple_of(covered) || nests.iter().any(|nest| nest.open[shared] != nests[0].open[shared]) {
            return None;
        }
        shared += 1;
    }
    Some(shared)
}

/// Whether no iteration of the first `shared` loops touches what another one writes.
pub fn are_independent(nests: &[Nest], shared: usize) -> bool {
    let mut accesses: HashMap<BufferId, Vec<(&Nest, Access)>> = HashMap::new();
    for nest in nests {
        for access in nest.accesses() {
            accesses.entry(access.address.buffer).or_default().push((nest, access));
        }
    }
    let mut written = accesses.values().filter(|list| list.iter().any(|(_, access)| access.writes));
    written.all(|list| {
        let is_direct = list.iter().all(|(_, access)| access.address.is_direct());
        is_direct && (list.len() == 1 || keep_to_own_rows(list, shared))
    })
}

/// Whether all these accesses to one buffer give each iteration of the shared loops the same bytes, and no others.
fn keep_to_own_rows(accesses: &[(&Nest, Access)], shared: usize) -> bool {
    let mut row_bytes = 0;
    let mut common_steps = None;
    for (nest, access) in accesses {
        let at = &access.address.at;
        let size = access.dtype.size() as i64;
        let mut one_row = nest.extents.clone();
        one_row[..shared].fill(1);
        let (low, high) = at.range(&one_row);
        row_bytes = row_bytes.max((high + 1) * size);

        let moving = (0..shared).filter(|&dim| nest.extents[dim] > 1);
        let steps = Vec::from_iter(moving.map(|dim| (at.strides[dim] * size, nest.extents[dim] as i64)));
        if low < 0 || *common_steps.get_or_insert_with(|| steps.clone()) != steps {
            return false;
        }
    }
    // Each loop must step over all that the loops with shorter strides cover.
    let mut steps = common_steps.unwrap_or_default();
    steps.sort_unstable();
    let mut covered = row_bytes;
    for (stride, extent) in steps {
        if stride < covered {
            return false;
        }
        covered += stride * (extent - 1);
    }
    true
}
