//! Copy coalescing: removes a copy by having its value computed where it is going.
//!
//! The scheduler gives each value a new buffer, and copies from there to outputs and to the values that loops carry.
//! Here the two buffers of a copy become one, if the target's old contents are not needed once the source is first
//! written. That is what writes results straight into outputs, and updates a loop's values in place:
//!
//! ```text
//! before                          after
//! t = tanh(state + x)             state = tanh(state + x)
//! copy t to state
//! ```
//!
//! In this example the kernel that writes `t` also reads `state`. It may, since it reads each element only in the
//! iteration that writes it. If it were a matrix product of `state`, the copy would stay.

use std::collections::HashMap;

use super::kernel::Kernel;
use super::step::{Action, Step, count_mentions};
use crate::buffer::{BufferId, Buffers};
use crate::nests::Nest;

pub fn coalesce(steps: &mut Vec<Step<Kernel>>, buffers: &Buffers) {
    let mut mentions = count_mentions(steps, buffers);
    coalesce_block(steps, buffers, &mut mentions);
}

/// `mentions` counts how often the whole schedule names each buffer.
fn coalesce_block(steps: &mut Vec<Step<Kernel>>, buffers: &Buffers, mentions: &mut [usize]) {
    for block in steps.iter_mut().flat_map(Step::blocks_mut) {
        coalesce_block(block, buffers, mentions);
    }
    // For each buffer, the steps so far that name it, in order, once for each mention.
    let mut users: HashMap<BufferId, Vec<usize>> = HashMap::new();
    for index in 0..steps.len() {
        for buffer in steps[index].buffers() {
            users.entry(buffer).or_default().push(index);
        }
        let Action::Copy { from, to } = steps[index].action else { continue };
        let is_used_elsewhere = users[&from].len() != mentions[from.0];
        if from == to || is_used_elsewhere || !buffers[from].is_scratch() {
            continue;
        }
        let first_write = users[&from][0];
        let is_target_free = match users[&to].iter().rfind(|&&user| user < index) {
            Some(&last_use) if last_use == first_write => works_in_place(&steps[first_write], from, to),
            Some(&last_use) => last_use < first_write,
            None => true,
        };
        if !is_target_free {
            continue;
        }

        let mut moved = users.remove(&from).unwrap_or_default();
        mentions[to.0] += moved.len();
        for same_step in moved.chunk_by(|a, b| a == b) {
            steps[same_step[0]].replace_buffer(from, to);
        }
        let merged = users.entry(to).or_default();
        merged.append(&mut moved);
        merged.sort();
    }
    steps.retain(|step| match step.action {
        Action::Copy { from, to } if from == to => {
            mentions[from.0] -= 2;
            false
        }
        _ => true,
    });
}

/// Whether `step`, which writes `new` and reads `old`, gives the same result if they are one buffer.
fn works_in_place(step: &Step<Kernel>, new: BufferId, old: BufferId) -> bool {
    match &step.action {
        Action::Copy { from, to } => *from == old && *to == new,
        Action::Run(kernel @ (Kernel::Loops { .. } | Kernel::Tiles(..))) => {
            kernel.nests().iter().all(|nest| is_elementwise_update(nest, new, old))
        }
        _ => false,
    }
}

/// Whether `nest` only reads `old` and only writes `new`, and both at the same position.
fn is_elementwise_update(nest: &Nest, new: BufferId, old: BufferId) -> bool {
    let Some(store) = nest.accesses().find(|access| access.address.buffer == new) else { return false };
    if nest.stores.iter().any(|store| store.in_reduction) {
        return false;
    }
    let mut accesses = nest.accesses().filter(|access| [new, old].contains(&access.address.buffer));
    accesses.all(|access| {
        let is_same_place = access.address.at == store.address.at && access.dtype.size() == store.dtype.size();
        is_same_place && access.address.is_direct() && access.writes == (access.address.buffer == new)
    })
}
