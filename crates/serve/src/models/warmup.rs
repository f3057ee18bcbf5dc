//! Calls that compile a version before it takes traffic.

use std::path::Path;

use bytes::Bytes;
use prost::Message;
use tenrace_runtime::{Interrupt, Session};
use tenrace_tensor::{Error, Result, Tensor, bail, ensure};

use super::probe;
use crate::inference;
use crate::proto::prediction_log::Log;
use crate::proto::{Input, ModelSpec, PredictionLog};
use crate::server::Server;

const MOST_RECORDS: usize = 1000;

/// Replays the version's records, and gives the first inputs that they have for each signature. A signature that
/// they leave out is called with made-up inputs, and may refuse those.
pub fn run(server: &Server, session: &Session, folder: &Path) -> Result<Vec<Option<Vec<Tensor>>>> {
    let (file, signatures) = (folder.join("assets.extra/tf_serving_warmup_requests"), session.module().signatures());
    let records = if file.exists() { tenrace_formats::serving::records(&file)? } else { Vec::new() };
    ensure!(records.len() <= MOST_RECORDS, "{}: it has more than {MOST_RECORDS} records", file.display());
    let mut samples = vec![None; signatures.len()];
    for (number, record) in (1..).zip(records) {
        let replay = || {
            for (index, inputs) in calls(session, record, server.flags.limits.max_request_bytes)? {
                for _ in 0..server.flags.models.num_request_iterations_for_warmup.max(1) {
                    session.call(index, inputs.clone(), &Interrupt::default())?;
                }
                samples[index].get_or_insert(inputs);
            }
            Ok(())
        };
        replay().map_err(|error: Error| error.within(format_args!("{}: record {number}", file.display())))?;
    }
    for (index, signature) in signatures.iter().enumerate().filter(|(index, _)| samples[*index].is_none()) {
        _ = probe::made_up(signature, 0).and_then(|inputs| probe::call(session, index, inputs));
    }
    Ok(samples)
}

/// The signatures that a record calls, each with its inputs.
fn calls(session: &Session, record: Bytes, most: usize) -> Result<Vec<(usize, Vec<Tensor>)>> {
    let (module, refusal) = (session.module(), |status: tonic::Status| Error::invalid(status.message()));
    let find = |spec: Option<ModelSpec>| {
        let name = spec.unwrap_or_default().signature_name;
        module.find(Some(&name[..]).filter(|name| !name.is_empty())).map(|index| (index, &module.signatures()[index]))
    };
    let examples = |spec, input: &Option<Input>| {
        let (index, signature) = find(spec)?;
        Ok((index, inference::examples(signature, input.as_ref(), most).map_err(refusal)?.0))
    };
    match PredictionLog::decode(record).map_err(Error::invalid)?.log {
        Some(Log::PredictLog(log)) => {
            let request = log.request.unwrap_or_default();
            let (index, signature) = find(request.model_spec)?;
            Ok(vec![(index, inference::tensors(signature, request.inputs, most).map_err(refusal)?)])
        }
        Some(Log::ClassifyLog(log) | Log::RegressLog(log)) => {
            let request = log.request.unwrap_or_default();
            Ok(vec![examples(request.model_spec, &request.input)?])
        }
        Some(Log::MultiInferenceLog(log)) => {
            let request = log.request.unwrap_or_default();
            request.tasks.into_iter().map(|task| examples(task.model_spec, &request.input)).collect()
        }
        None => bail!("it is no PredictionLog of a predict, classify, regress or multi-inference request"),
    }
}
