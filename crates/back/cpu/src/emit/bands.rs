//! Generates a kernel of bands. A task is one band, for which it runs each stage from start to end.

use super::bundle::Bundle;
use super::evaluate::{Band, Context};
use super::tasks::{Count, Launch, TaskRange};
use super::{loops, masks, tile};
use crate::schedule::bands::Bands;
use crate::schedule::kernel::Kernel;
use crate::schedule::masks::open_key_loops;

/// `thread` is the number of the thread that calls the kernel.
pub fn emit<'a>(context: Context<'a>, bands: &Bands, tasks: TaskRange<'a>, thread: Bundle<'a>) -> Launch {
    let code = context.code;
    let nest = bands.stages[0].nests()[0];
    let row_loop = bands.row_loop();
    let grain = |dim: usize| if dim == row_loop { bands.height } else { 1 };
    let counts = Vec::from_iter((0..bands.shared).map(|dim| Count::of_loop(context, nest, dim, grain(dim))));

    let mut cycles_per_band = 0.0;
    let launched = tasks.for_each(&counts, |_, mut origin| {
        origin[row_loop] = origin[row_loop].map(|band| band * bands.height as i64);
        let first_row = origin[row_loop].unwrap_or_else(|| code.size(0));
        let mut all_rows = context.extent(nest, row_loop);
        if !nest.extents[row_loop].is_multiple_of(bands.height) {
            all_rows.get_or_insert_with(|| code.size(nest.extents[row_loop] as i64));
        }
        let rows = all_rows.map(|all_rows| (all_rows - first_row).min(bands.height as i64));

        // The first row of the band is to fall at the start of this thread's part of each local.
        let mut operands = context.operands.to_vec();
        for local in &bands.locals {
            let own = operands[local.buffer.0].advanced(thread, bands.bytes_per_thread(local) as i64);
            operands[local.buffer.0] = own - first_row * local.row_bytes as i64;
        }
        let band = Band { origin: &origin, rows, keys: None };
        let mut context = Context { operands: &operands, band: Some(band), ..context };
        let mut stages = Vec::from_iter(bands.stages.iter().map(|stage| bands.one_band(stage)));
        if bands.skips_masked {
            let keys = masks::needed_keys(context, &stages[0], &stages[stages.len() - 1]);
            context.band = Some(Band { keys: Some(keys), ..band });
            open_key_loops(bands, &mut stages);
        }
        for stage in stages {
            let launch = match stage {
                Kernel::Loops { nests, shared } => loops::emit(context, &nests, shared, TaskRange::all(code)),
                Kernel::Tiles(nest, tiling) => tile::emit(context, &nest, &tiling, TaskRange::all(code)),
                _ => unreachable!("a stage is plain loops or tiles"),
            };
            cycles_per_band += launch.cycles;
        }
    });
    Launch::new(launched, cycles_per_band * counts.iter().map(|count| count.most).product::<usize>() as f64)
}
