//! `tenrace diff MODEL LOG`

use std::path::Path;

use tenrace_formats::records::Records;
use tenrace_runtime::{Options, Session};
use tenrace_tensor::{Result, ensure};

use crate::cli::arguments::ModelArguments;

/// How far apart two right answers in float32 may be.
const ROUNDING: f64 = 1e-4;

/// Prints each difference as it is found.
pub fn execute(model: &ModelArguments, log: &Path, max_error: Option<f64>) -> Result<Vec<String>> {
    let session = Session::load(&model.model, &Options { for_server: true, ..model.options() })?;
    let (mut records, mut differing, mut unanswered) = (0, 0, 0);
    for record in Records::open(log)? {
        let record = record.map_err(|error| error.within(log.display()))?;
        let replayed = tenrace_serve::replay(&session, record, max_error.unwrap_or(ROUNDING));
        records += 1;
        differing += usize::from(!replayed.differences.is_empty());
        unanswered += usize::from(replayed.differences.is_empty() && !replayed.has_answer);
        super::print(replayed.differences.iter().map(|line| format!("record {records}: {line}")).collect())?;
    }
    let log = log.display();
    ensure!(differing == 0, "{log}: {differing} of {records} records get another answer");
    ensure!(unanswered < records, "{log}: its {records} requests all run, but it has no answers to compare with");
    let note = (unanswered > 0).then(|| format!("{unanswered} more requests run, and have no answer to compare with"));
    Ok([format!("{} records get the same answers", records - unanswered)].into_iter().chain(note).collect())
}
