//! The configuration of models and of batching, checked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenrace_runtime::batching::Parameters;
use tenrace_tensor::{Error, Result, ensure};

use crate::flags;
use crate::proto::{self, BatchingParameters, ModelConfig, ModelServerConfig, version_policy::Choice};

/// The models to serve, by name.
pub type Config = BTreeMap<String, Source>;

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub base_path: PathBuf,
    pub policy: Policy,
    pub labels: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Policy {
    Latest(usize),
    Specific(Vec<i64>),
}

pub fn from_flags(flags: &flags::Models) -> Result<Config> {
    if let Some(file) = &flags.model_config_file {
        return checked(proto::read_text(file, "ModelServerConfig")?).map_err(|error| error.within(file.display()));
    }
    let (name, base_path) = (flags.model_name.clone(), flags.model_base_path.clone().unwrap_or_default());
    Ok([(name.clone(), source(ModelConfig { name, base_path, ..ModelConfig::default() })?)].into())
}

pub fn checked(config: ModelServerConfig) -> Result<Config> {
    // A file that is being rewritten is empty for a moment, and that must not unload every model.
    let list = config.model_config_list.ok_or_else(|| Error::invalid("it has no model_config_list"))?;
    let mut models = Config::new();
    for model in list.config {
        let name = model.name.clone();
        let source = source(model).map_err(|error| error.within(format_args!("model '{name}'")))?;
        ensure!(models.insert(name.clone(), source).is_none(), "the model '{name}' is listed twice");
    }
    Ok(models)
}

fn source(model: ModelConfig) -> Result<Source> {
    let ModelConfig { name, base_path, model_platform: platform, .. } = &model;
    ensure!(!name.is_empty() && !base_path.is_empty(), "a model needs a name and a base_path");
    // This comes before any message that shows the path.
    tenrace_formats::remote::url_of(base_path.as_ref())?;
    ensure!(["", "tensorflow"].contains(&&platform[..]), "model_platform is '{platform}'; it must be 'tensorflow'");
    let policy = match model.model_version_policy.clone().and_then(|policy| policy.choice) {
        None => Policy::Latest(1),
        Some(Choice::Latest(latest)) => Policy::Latest(latest.num_versions.max(1) as usize),
        Some(Choice::All(_)) => Policy::Latest(usize::MAX),
        Some(Choice::Specific(specific)) => Policy::Specific(specific.versions),
    };
    if model.logging_config.is_some() {
        static NOTICE: std::sync::Once = std::sync::Once::new();
        NOTICE.call_once(|| tracing::warn!(model = name, "logging_config is ignored"));
    }
    Ok(Source { base_path: base_path.into(), policy, labels: model.version_labels })
}

/// A `BatchingParameters`, checked.
pub struct Batching {
    pub parameters: Parameters,
    pub threads: Option<usize>,
    pub thread_pool_name: String,
}

/// What `file` says, or else the defaults.
pub fn batching(file: Option<&Path>) -> Result<Batching> {
    let Some(file) = file else { return parameters(BatchingParameters::default()) };
    let hint =
        |error: Error| Error::new(error.kind, format!("{error}; a size is written max_batch_size {{ value: 8 }}"));
    parameters(proto::read_text(file, "BatchingParameters").map_err(hint)?)
        .map_err(|error| error.within(file.display()))
}

fn parameters(given: BatchingParameters) -> Result<Batching> {
    let count = |name: &str, n: i64| {
        u32::try_from(n).map(|n| n as usize).map_err(|_| Error::invalid(format!("{name} cannot be {n}")))
    };
    let max_call = count("max_batch_size", given.max_batch_size.unwrap_or(1000))?;
    let allowed_sizes = given.allowed_batch_sizes.iter().map(|&size| count("allowed_batch_sizes", size));
    let parameters = Parameters {
        max_call,
        max_batch: given.max_execution_batch_size.map_or(Ok(max_call), |n| count("max_execution_batch_size", n))?,
        timeout: Duration::from_micros(count("batch_timeout_micros", given.batch_timeout_micros.unwrap_or(0))? as u64),
        max_enqueued_batches: count("max_enqueued_batches", given.max_enqueued_batches.unwrap_or(10))?,
        allowed_sizes: allowed_sizes.collect::<Result<_>>()?,
        pad_variable_length: given.pad_variable_length_inputs,
    };
    let threads = given.num_batch_threads;
    ensure!(threads.is_none_or(|n| (1..=1024).contains(&n)), "num_batch_threads must be from 1 to 1024");
    Ok(Batching {
        parameters: parameters.checked(given.enable_large_batch_splitting.unwrap_or(false))?,
        threads: threads.map(|n| n as usize),
        thread_pool_name: given.thread_pool_name.unwrap_or_default(),
    })
}
