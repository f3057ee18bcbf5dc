//! One loaded version of a model.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use tenrace_formats::Located;
use tenrace_formats::serving::SignatureDef;
use tenrace_runtime::batching::{Parameters, Queue, Work};
use tenrace_runtime::{Interrupt, Module, Options, Session};
use tenrace_tensor::{Error, Result};
use tokio::sync::Semaphore;
use tonic::Status;

use super::endpoint::{Batching, Endpoint};
use super::variants::Variants;
use super::warmup::{self, Warmed};
use super::{folder, health, metadata, probe};
use crate::config;
use crate::inference::{CLASSIFY, PREDICT, REGRESS};
use crate::pace::Pace;
use crate::proto::model_spec::VersionChoice;
use crate::proto::{ModelSpec, SignatureDefMap};
use crate::server::Server;

pub struct Servable {
    pub name: String,
    pub version: i64,
    pub folder: PathBuf,
    pub metadata: SignatureDefMap,
    module: Arc<Module>,
    /// One for each signature.
    endpoints: Vec<Endpoint>,
    checks_methods: bool,
    /// Keeps the files of a version from a store, which the model may read later.
    _copy: Option<Located>,
}

impl Servable {
    /// Loads a version and tries it. It is an error if it cannot answer.
    pub fn load(server: &Server, name: &str, version: i64, folder: &Path) -> Result<Servable> {
        let within = |error: Error| error.within(folder.display());
        let Some(copy) = folder::fetch(folder).map_err(within)? else {
            return Servable::load_local(server, name, version, [folder; 2]);
        };
        let servable = Servable::load_local(server, name, version, [folder, &copy.path]).map_err(within)?;
        Ok(Servable { _copy: Some(copy), ..servable })
    }

    /// The version is known as `origin`, and its files are in `folder`.
    fn load_local(server: &Server, name: &str, version: i64, [origin, folder]: [&Path; 2]) -> Result<Servable> {
        let flags = &server.flags;
        let path = folder::model(folder, flags.models.prefer_tflite_model)?;
        let session = Arc::new(Session::load(&path, &options(server))?.with_scheduler(server.scheduler.clone()));
        let module = session.module().clone();
        let variants = Arc::new(Variants::new(session.clone(), server.scheduler.clone(), server.plan_bytes));
        let parameters = batching(server, folder)?;
        let metadata = metadata::signatures(&module, &path, flags.models.saved_model_tags.as_deref())?;

        // Trial calls have a session of their own, so that they leave no mark on the model's variables.
        let trial = Session::new(module.clone())?;
        let start = Instant::now();
        let tried = warm_up(server, &trial, &variants, folder);
        if flags.models.enable_model_warmup {
            server.metrics.warmup(origin, tried.is_ok(), start);
        }

        let mut endpoints = Vec::new();
        for (index, (warmed, fault)) in tried?.into_iter().enumerate() {
            let signature = &module.signatures()[index].name;
            if let Some(Error { message: reason, .. }) = &fault {
                tracing::warn!(model = name, version, signature, reason, "this signature cannot answer");
            }
            let batching = parameters.clone().and_then(|parameters| {
                match probe::check_batchable(&trial, index, warmed.sample.as_deref()) {
                    Ok(ranks) => Some(Batching { queue: Queue::Batched(parameters.clone()).into(), parameters, ranks }),
                    Err(Error { message: reason, .. }) => {
                        tracing::warn!(model = name, version, signature, reason, "served unbatched");
                        None
                    }
                }
            });
            let waiting = flags.limits.max_queued_requests;
            let waiters = || Arc::new(Semaphore::new(waiting.min(Semaphore::MAX_PERMITS)));
            endpoints.push(Endpoint {
                spec: ModelSpec {
                    name: name.to_owned(),
                    version_choice: Some(VersionChoice::Version(version)),
                    signature_name: signature.clone(),
                },
                waiters: module.has_batch_function(index).then(waiters),
                series: server.metrics.series([name, &version.to_string(), signature]),
                fault,
                work: work(session.clone(), index),
                single_queue: Queue::Single(waiting).into(),
                batching,
                variants: variants.clone(),
                module: module.clone(),
                index,
            });
        }
        let checks_methods = flags.running.enable_signature_method_name_check;
        Ok(Servable {
            name: name.into(),
            version,
            folder: origin.into(),
            metadata,
            module,
            endpoints,
            checks_methods,
            _copy: None,
        })
    }

    /// Checks that this version would not take traffic from `older` only to fail it.
    pub(super) fn check_can_replace(&self, older: &Servable) -> Result<()> {
        for Endpoint { spec, fault, .. } in &self.endpoints {
            let Some(fault) = fault else { continue };
            let name = &spec.signature_name;
            if older.endpoints.iter().any(|other| other.spec.signature_name == *name && other.fault.is_none()) {
                let problem = format!("signature '{name}' cannot answer, and that of version {} can", older.version);
                return Err(fault.clone().within(problem).within(self.folder.display()));
            }
        }
        Ok(())
    }

    /// The signature that `spec` names, for a request of `method`.
    pub fn endpoint(&self, spec: &ModelSpec, method: &str) -> Result<&Endpoint, Status> {
        let index = self.module.find(Some(&spec.signature_name[..]).filter(|name| !name.is_empty()));
        let endpoint = &self.endpoints[index.map_err(|error| Status::failed_precondition(error.message))?];
        let name = &endpoint.spec.signature_name;
        if self.checks_methods
            && let Some(SignatureDef { method_name: own, .. }) = self.metadata.signature_def.get(name)
            && own != method
            && !(method == PREDICT && [CLASSIFY, REGRESS].contains(&&own[..]))
        {
            return Err(Status::invalid_argument(format!("signature '{name}' has the method '{own}', not '{method}'")));
        }
        Ok(endpoint)
    }

    /// Names this version, and no signature.
    pub fn spec(&self) -> ModelSpec {
        ModelSpec { signature_name: String::new(), ..self.endpoints[0].spec.clone() }
    }

    pub(super) fn forget_series(&self, server: &Server) {
        for signature in self.module.signatures() {
            server.metrics.forget_series([&self.name, &self.version.to_string(), &signature.name]);
        }
    }
}

fn options(server: &Server) -> Options {
    let running = &server.flags.running;
    Options {
        tags: server.flags.models.saved_model_tags.clone(),
        pool: Some(server.pool.clone()),
        device: Some(running.device.clone()),
        replicas: running.replicas,
        tf32: running.tf32,
        max_plan_bytes: server.plan_bytes,
        for_server: true,
        ..server.defaults.clone()
    }
}

fn work(session: Arc<Session>, index: usize) -> Arc<Work> {
    let pace = Pace::default();
    Arc::new(move |inputs, interrupt: &Interrupt| pace.call(&session, index, inputs, interrupt))
}

/// Tries each signature, and gives what the records showed of it and why it cannot answer. It is an error if the
/// default signature cannot, or if none can. Others may be left over from training, and never be called.
fn warm_up(
    server: &Server,
    trial: &Session,
    variants: &Variants,
    folder: &Path,
) -> Result<Vec<(Warmed, Option<Error>)>> {
    let module = trial.module();
    let is_enabled = server.flags.models.enable_model_warmup;
    let warmed = match is_enabled {
        true => warmup::run(server, trial, variants, folder)?,
        false => vec![Warmed::default(); module.signatures().len()],
    };
    let has_answered = Vec::from_iter(warmed.iter().map(|warmed| warmed.has_answered));
    let faults = health::faults(trial, &has_answered, is_enabled);

    let none_answers = faults.iter().all(Option::is_some);
    let needed = module.find(None).ok().or(none_answers.then_some(0));
    if let Some(index) = needed
        && let Some(fault) = &faults[index]
    {
        let name = &module.signatures()[index].name;
        return Err(fault.clone().within(format_args!("{}: signature '{name}' cannot answer", folder.display())));
    }
    Ok(warmed.into_iter().zip(faults).collect())
}

/// How the version in `folder` is batched, if it is.
fn batching(server: &Server, folder: &Path) -> Result<Option<Parameters>> {
    if server.batching.is_none() || !server.flags.running.enable_per_model_batching_parameters {
        return Ok(server.batching.clone());
    }
    let files = ["batching_params.pbtxt", "assets.extra/batching_params.pbtxt"].map(|name| folder.join(name));
    match files.iter().find(|file| file.exists()) {
        Some(file) => Ok(Some(config::batching(Some(file))?.parameters)),
        None => Ok(None),
    }
}
