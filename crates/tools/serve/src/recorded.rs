//! TensorFlow Serving's `PredictionLog` records, as calls of a model and the answers that they had.

use bytes::Bytes;
use prost::Message;
use tenrace_formats::serving::decode_tensor;
use tenrace_runtime::Module;
use tenrace_tensor::{Error, Result, Tensor, bail};

use crate::inference;
use crate::proto::inference_result::Result as TaskResult;
use crate::proto::prediction_log::Log;
use crate::proto::{ClassificationResult, Input, ModelSpec, PredictionLog, RegressionResult};

/// One call that a record asks for.
pub struct Recorded {
    pub signature: usize,
    pub inputs: Vec<Tensor>,
    /// The places of the outputs that it wants.
    pub outputs: Vec<usize>,
    pub answer: Option<Answer>,
}

/// What a server replied.
pub enum Answer {
    /// Each is a `TensorProto`.
    Tensors(Vec<(String, Bytes)>),
    Classes(ClassificationResult),
    Regressions(RegressionResult),
}

impl Answer {
    /// As outputs of a signature, by name. Labels and scores that are all left out are none.
    pub fn tensors(self, most_bytes: usize) -> Result<Vec<(String, Tensor)>> {
        match self {
            Answer::Tensors(protos) => {
                protos.into_iter().map(|(name, proto)| Ok((name, decode_tensor(proto, most_bytes)?))).collect()
            }
            Answer::Classes(ClassificationResult { classifications: rows }) => {
                let shape = [rows.len(), rows.first().map_or(0, |row| row.classes.len())];
                let classes = || rows.iter().flat_map(|row| &row.classes);
                let labels = Tensor::from_strings(&shape, classes().map(|class| class.label.to_vec()).collect())?;
                let scores = Tensor::new(&shape, &Vec::from_iter(classes().map(|class| class.score)))?;
                let labels = classes().any(|class| !class.label.is_empty()).then(|| ("classes".to_owned(), labels));
                let has_scores = labels.is_none() || classes().any(|class| class.score != 0.0);
                Ok(labels.into_iter().chain(has_scores.then(|| ("scores".to_owned(), scores))).collect())
            }
            Answer::Regressions(result) => {
                let values = Vec::from_iter(result.regressions.iter().map(|regression| regression.value));
                Ok(vec![("outputs".to_owned(), Tensor::vector(&values))])
            }
        }
    }
}

/// `most` is the most bytes that a tensor may have.
pub fn calls(module: &Module, record: Bytes, most: usize) -> Result<Vec<Recorded>> {
    let refusal = |status: tonic::Status| Error::invalid(status.message());
    let find = |spec: Option<ModelSpec>| {
        let name = spec.unwrap_or_default().signature_name;
        module.find(Some(&name[..]).filter(|name| !name.is_empty())).map(|index| (index, &module.signatures()[index]))
    };
    let examples = |spec, input: &Option<Input>, answer| {
        let (index, signature) = find(spec)?;
        let (inputs, _) = inference::examples(signature, input.as_ref(), most).map_err(refusal)?;
        Ok(Recorded { signature: index, inputs, outputs: inference::every_output(signature), answer })
    };
    match PredictionLog::decode(record).map_err(Error::invalid)?.log {
        Some(Log::PredictLog(log)) => {
            let request = log.request.unwrap_or_default();
            let (index, signature) = find(request.model_spec)?;
            let inputs = inference::tensors(signature, request.inputs, most).map_err(refusal)?;
            let outputs = inference::filtered(signature, &request.output_filter).map_err(refusal)?;
            let answer = log.response.filter(|response| !response.outputs.is_empty());
            let answer = answer.map(|response| Answer::Tensors(response.outputs.into_iter().collect()));
            Ok(vec![Recorded { signature: index, inputs, outputs, answer }])
        }
        Some(Log::ClassifyLog(log)) => {
            let (request, result) =
                (log.request.unwrap_or_default(), log.response.and_then(|response| response.result));
            Ok(vec![examples(request.model_spec, &request.input, result.map(Answer::Classes))?])
        }
        Some(Log::RegressLog(log)) => {
            let (request, result) =
                (log.request.unwrap_or_default(), log.response.and_then(|response| response.result));
            Ok(vec![examples(request.model_spec, &request.input, result.map(Answer::Regressions))?])
        }
        Some(Log::MultiInferenceLog(log)) => {
            let request = log.request.unwrap_or_default();
            let mut answers = log.response.unwrap_or_default().results.into_iter().map(|task| match task.result? {
                TaskResult::ClassificationResult(result) => Some(Answer::Classes(result)),
                TaskResult::RegressionResult(result) => Some(Answer::Regressions(result)),
            });
            request
                .tasks
                .into_iter()
                .map(|task| examples(task.model_spec, &request.input, answers.next().flatten()))
                .collect()
        }
        None => bail!("it is no PredictionLog of a predict, classify, regress or multi-inference request"),
    }
}
