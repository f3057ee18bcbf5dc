//! Runs the tasks of several independent kernels as one list.

#![allow(unsafe_code)]

use std::ops::Range;

use super::frame::Frame;
use crate::emit::Launch;
use crate::plan::Call;

/// # Safety
/// `calls` must be the siblings of a step of the frame's plan.
pub unsafe fn run(frame: &Frame, calls: &[Call]) {
    let Frame { loaded, operands, sizes, .. } = *frame;
    let mut launch = Launch { alternates: true, ..Launch::new(0, 0.0) };
    for kernel in calls.iter().map(|call| loaded.kernel(call)) {
        launch.tasks += kernel.launch.tasks;
        launch.cycles += kernel.launch.cycles * kernel.fill(sizes);
        launch.alternates &= kernel.launch.alternates;
    }
    let do_tasks = |thread: usize, tasks: Range<usize>| {
        let mut first = 0;
        for call in calls {
            let kernel = loaded.kernel(call);
            let own = tasks.start.saturating_sub(first)..tasks.end.saturating_sub(first).min(kernel.launch.tasks);
            if !own.is_empty() {
                // SAFETY: as for any call of a kernel; and no sibling writes what another reads or writes.
                unsafe { kernel.call_tasks(own, &operands[call.operands.clone()], thread, loaded.processor.emulator) };
            }
            first += kernel.launch.tasks;
        }
    };
    loaded.processor.launch(launch, 1.0, frame.direction, &do_tasks);
}
