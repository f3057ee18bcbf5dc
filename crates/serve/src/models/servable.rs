//! One loaded version of a model.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use prost::Message;
use tenrace_formats::serving::{signature_defs, type_number};
use tenrace_runtime::batching::{Parameters, Queue, Work};
use tenrace_runtime::{Module, Options, Session, Signature, Spec};
use tenrace_tensor::{Error, Result};
use tokio::sync::Semaphore;
use tonic::Status;

use super::{folder, probe, warmup};
use crate::config;
use crate::flags::Running;
use crate::inference::{CLASSIFY, PREDICT, REGRESS};
use crate::metrics::Series;
use crate::pace::paced;
use crate::proto::model_spec::VersionChoice;
use crate::proto::tensor_info::{Dim, Shape};
use crate::proto::{ModelSpec, SignatureDef, SignatureDefMap, TensorInfo};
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
}

/// One signature of one version.
pub struct Endpoint {
    /// Names exactly this.
    pub spec: ModelSpec,
    pub work: Arc<Work>,
    pub queue: Arc<Queue>,
    /// In place of the queue, if it has a `tf.BatchFunction`: the calls that may be under way.
    pub waiters: Option<Arc<Semaphore>>,
    pub series: Series,
    module: Arc<Module>,
    index: usize,
}

impl Endpoint {
    pub fn signature(&self) -> &Signature {
        &self.module.signatures()[self.index]
    }
}

impl Servable {
    pub fn load(server: &Server, name: &str, version: i64, folder: &Path) -> Result<Servable> {
        let flags = &server.flags;
        let (path, tags) = (folder::model(folder, flags.models.prefer_tflite_model)?, &flags.models.saved_model_tags);
        let options = Options { tags: tags.clone(), pool: Some(server.pool.clone()), ..Options::default() };
        let Running { device, replicas, tf32, .. } = &flags.running;
        let options = Options { device: Some(device.clone()), replicas: *replicas, tf32: *tf32, ..options };
        let session = Arc::new(Session::load(&path, &options)?.with_scheduler(server.scheduler.clone()));
        let (module, batching) = (session.module().clone(), batching(server, folder)?);
        let metadata = metadata(&module, &path, tags.as_deref())?;

        // Trial calls have a session of their own, so that they leave no mark on the model's variables.
        let (trial, start) = (Session::new(module.clone())?, Instant::now());
        let mut samples = vec![None; module.signatures().len()];
        if flags.models.enable_model_warmup {
            let warmed = warmup::run(server, &trial, folder);
            server.metrics.warmup(folder, warmed.is_ok(), start);
            samples = warmed?;
        }
        let endpoint = |(index, signature): (usize, &Signature)| {
            let batchable = |_: &Parameters| {
                let outcome = probe::check_batchable(&trial, index, samples[index].as_deref());
                let name_it = |reason: &Error| {
                    let (signature, reason) = (&signature.name, &reason.message);
                    tracing::warn!(model = name, version, signature, reason, "served unbatched");
                };
                outcome.inspect_err(name_it).is_ok()
            };
            let waiting = flags.limits.max_queued_requests;
            let waiters = || Arc::new(Semaphore::new(waiting.min(Semaphore::MAX_PERMITS)));
            Endpoint {
                spec: ModelSpec {
                    name: name.to_owned(),
                    version_choice: Some(VersionChoice::Version(version)),
                    signature_name: signature.name.clone(),
                },
                work: paced(session.clone(), index),
                queue: batching.clone().filter(batchable).map_or(Queue::Single(waiting), Queue::Batched).into(),
                waiters: module.has_batch_function(index).then(waiters),
                series: server.metrics.series([name, &version.to_string(), &signature.name]),
                module: module.clone(),
                index,
            }
        };
        let endpoints = module.signatures().iter().enumerate().map(endpoint).collect();
        let checks_methods = flags.running.enable_signature_method_name_check;
        Ok(Servable { name: name.into(), version, folder: folder.into(), metadata, module, endpoints, checks_methods })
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

fn batching(server: &Server, folder: &Path) -> Result<Option<Parameters>> {
    let files = ["batching_params.pbtxt", "assets.extra/batching_params.pbtxt"].map(|name| folder.join(name));
    let own = files.iter().find(|file| server.flags.running.enable_per_model_batching_parameters && file.exists());
    match own.filter(|_| server.batching.is_some()) {
        Some(file) => Ok(Some(config::batching(Some(file))?.0)),
        None => Ok(server.batching.clone()),
    }
}

/// A SavedModel's own signatures, or those of another model as it was loaded.
fn metadata(module: &Module, path: &Path, tags: Option<&[String]>) -> Result<SignatureDefMap> {
    let mut map = SignatureDefMap::default();
    for (name, bytes) in signature_defs(path, tags)? {
        map.signature_def.insert(name, SignatureDef::decode(&bytes[..]).map_err(Error::invalid)?);
    }
    let info = |spec: &Spec| {
        let dim = |size: &Option<usize>| Dim { size: size.map_or(-1, |size| size as i64), name: String::new() };
        let shape = Shape { dim: spec.shape.iter().flatten().map(dim).collect(), unknown_rank: spec.shape.is_none() };
        let (name, dtype) = (spec.name.clone(), spec.dtype.map_or(0, type_number));
        (name.clone(), TensorInfo { name, dtype, tensor_shape: Some(shape), ..TensorInfo::default() })
    };
    for signature in module.signatures() {
        let [inputs, outputs] = [&signature.inputs, &signature.outputs].map(|specs| specs.iter().map(info).collect());
        let def = SignatureDef { inputs, outputs, method_name: PREDICT.into(), ..SignatureDef::default() };
        map.signature_def.entry(signature.name.clone()).or_insert(def);
    }
    Ok(map)
}
