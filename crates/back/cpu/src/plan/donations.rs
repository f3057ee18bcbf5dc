//! Finds the outputs that can take over the memory of an input.
//!
//! An update of a few rows is a copy of the whole input to the output, and then a write of those rows. If nothing reads
//! the input after that copy, and the caller *donates* it, the two can be one piece of memory, and the copy is skipped.

use crate::buffer::Storage;
use crate::schedule::Schedule;
use crate::schedule::kernel::Kernel;
use crate::schedule::step::{Action, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Donation {
    pub input: usize,
    pub output: usize,
}

/// No step that can fail follows the copy of a donation. So a call that fails, other than by an interrupt, leaves its
/// inputs as they were.
pub fn find(schedule: &Schedule) -> Vec<Donation> {
    let Schedule { steps, buffers, results, .. } = schedule;
    let mut donations = Vec::new();
    let first_safe = steps.iter().rposition(can_fail).map_or(0, |last| last + 1);
    for (place, step) in steps.iter().enumerate().skip(first_safe) {
        let Action::Copy { from, to } = step.action else { continue };
        let (&Storage::Input(input), &Storage::Output(output)) = (&buffers[from].storage, &buffers[to].storage) else {
            continue;
        };
        let names = |steps: &[Step<Kernel>], buffer| steps.iter().any(|step| step.buffers().contains(&buffer));
        let is_result = results.iter().any(|result| result.buffer == from);
        if !is_result && !names(&steps[place + 1..], from) && !names(&steps[..place], to) {
            donations.push(Donation { input, output });
        }
    }
    donations
}

fn can_fail(step: &Step<Kernel>) -> bool {
    matches!(step.action, Action::Check { .. } | Action::Interpret { .. })
        || step.blocks().into_iter().flatten().any(can_fail)
}
