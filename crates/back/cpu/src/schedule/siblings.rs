//! Merges neighbouring products of one left factor, such as attention's queries, keys and values, into one step.
//!
//! ```text
//! before                   after
//! q = x wq    two threads  q, k, v = x wq, x wk, x wv     one thread: q and half of k
//! k = x wk    two threads                                 the other:  the rest of k, and v
//! v = x wv    two threads
//! ```
//!
//! Their tasks form one list, as those of one product with all their columns would. So threads meet once, and small
//! products become worth sharing. Each keeps its own kernel, weights and result, and nothing is copied.

use super::kernel::Kernel;
use super::step::{Action, Step};

pub fn join(steps: &mut Vec<Step<Kernel>>) {
    for mut step in std::mem::take(steps) {
        for block in step.blocks_mut() {
            join(block);
        }
        match (steps.last_mut(), step.action) {
            (Some(last), Action::Run(kernel)) if can_take(last, &kernel) => {
                last.action = Action::Siblings([last.kernels(), &[kernel]].concat());
                last.fused.extend(step.fused);
            }
            (_, action) => steps.push(Step { action, ..step }),
        }
    }
}

fn can_take(step: &Step<Kernel>, kernel: &Kernel) -> bool {
    matches!(step.action, Action::Run(_) | Action::Siblings(_))
        && step.kernels().iter().all(|other| are_siblings(kernel, other))
}

fn are_siblings(a: &Kernel, b: &Kernel) -> bool {
    let (Kernel::Tiles(a_nest, a_tiling), Kernel::Tiles(b_nest, b_tiling)) = (a, b) else { return false };
    let disturbs = |a: &Kernel, b: &Kernel| {
        let used = [b.reads(), b.writes()].concat();
        a.writes().iter().any(|buffer| used.contains(buffer))
    };
    a_tiling.left_factor(a_nest) == b_tiling.left_factor(b_nest)
        && a_nest.reduction_extents() == b_nest.reduction_extents()
        && !disturbs(a, b)
        && !disturbs(b, a)
}
