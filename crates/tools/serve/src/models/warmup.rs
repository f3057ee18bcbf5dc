//! The recorded requests that a version must answer before it takes traffic.

use std::path::Path;

use tenrace_formats::records::Records;
use tenrace_runtime::{Interrupt, Session};
use tenrace_tensor::{Error, Result, Tensor, ensure};

use super::variants::Variants;
use crate::recorded::{self, Recorded};
use crate::server::Server;

const MOST_RECORDS: usize = 1000;

/// What the records have shown of one signature.
#[derive(Clone, Default)]
pub struct Warmed {
    pub has_answered: bool,
    /// The first inputs that have its declared shapes.
    pub sample: Option<Vec<Tensor>>,
}

/// Replays the version's records on `trial`, which prepares the `variants` that they need.
pub fn run(server: &Server, trial: &Session, variants: &Variants, folder: &Path) -> Result<Vec<Warmed>> {
    let file = folder.join("assets.extra/tf_serving_warmup_requests");
    let read = || Records::open(&file)?.take(MOST_RECORDS + 1).collect::<Result<Vec<_>>>();
    let records = if file.exists() { read().map_err(|error| error.within(file.display()))? } else { Vec::new() };
    ensure!(records.len() <= MOST_RECORDS, "{}: it has more than {MOST_RECORDS} records", file.display());
    let iterations = server.flags.models.num_request_iterations_for_warmup.max(1);
    let mut warmed = vec![Warmed::default(); trial.module().signatures().len()];
    for (number, record) in (1..).zip(records) {
        let within = |error: Error| error.within(format_args!("{}: record {number}", file.display()));
        for call in recorded::calls(trial.module(), record, server.flags.limits.max_request_bytes).map_err(within)? {
            for _ in 0..iterations {
                replay(trial, variants, &call).map_err(within)?;
            }
            let warmed = &mut warmed[call.signature];
            warmed.has_answered = true;
            if trial.module().has_declared_shapes(call.signature, &call.inputs) {
                warmed.sample.get_or_insert(call.inputs);
            }
        }
    }
    Ok(warmed)
}

fn replay(trial: &Session, variants: &Variants, call: &Recorded) -> Result<Vec<Tensor>> {
    let inputs = call.inputs.clone();
    match variants.for_call(call.signature, &inputs, &call.outputs)? {
        Some(prepared) => trial.share(prepared.module()?)?.call(0, inputs, &Interrupt::default()),
        None => trial.call(call.signature, inputs, &Interrupt::default()),
    }
}
