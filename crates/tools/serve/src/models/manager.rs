//! Brings the loaded versions in line with the configuration and the disk. A replacement is available before what it
//! replaces is withdrawn, and that is freed once its last request has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tenrace_tensor::{Error, Result, bail, ensure};
use tokio::sync::oneshot;
use tracing::{error, info, warn};

use super::{Model, Servable, Version, folder};
use crate::config::{self, Config, Policy, Source};
use crate::proto::StatusProto;
use crate::proto::model_version_status::State;
use crate::server::{Server, status};

/// How often versions that drain are looked at.
const DRAIN_POLL: Duration = Duration::from_millis(20);
/// How many ended versions of a model stay listed.
const HISTORY: usize = 32;

/// A new configuration, and where to say how it went.
pub type Reload = (Config, oneshot::Sender<Result<()>>);

/// A version on disk that is not loaded.
#[derive(Clone, Copy)]
struct Candidate {
    fingerprint: u64,
    failures: u32,
    tried: Instant,
}

pub struct Manager {
    server: Arc<Server>,
    config: Config,
    candidates: BTreeMap<(String, PathBuf), Candidate>,
    draining: Vec<Arc<Servable>>,
    /// The last complaint about each model, and under "" about the configuration, so that a poll does not repeat it.
    complaints: BTreeMap<String, String>,
}

/// The versions on disk that a policy may serve, best first, and how many of them it wants.
fn wanted(source: &Source) -> Result<(Vec<(i64, PathBuf)>, usize)> {
    let found = folder::versions(&source.base_path)?.into_iter().rev();
    Ok(match &source.policy {
        Policy::Latest(count) => (found.collect(), *count),
        Policy::Specific(numbers) => (found.filter(|(number, _)| numbers.contains(number)).collect(), usize::MAX),
    })
}

impl Manager {
    /// Loads the first configuration. It is an error if versions fail and none is left to serve. With no version on
    /// disk, the server waits for one.
    pub fn start(server: Arc<Server>) -> Result<Manager> {
        let config = config::from_flags(&server.flags.models)?;
        let (candidates, complaints) = Default::default();
        let mut manager = Manager { server, config: Config::new(), candidates, draining: Vec::new(), complaints };
        manager.apply(config)?;
        if manager.server.models.read().values().all(|model| model.available().next().is_none()) {
            manager.check_all_available().map_err(|error| error.within("there is nothing to serve"))?;
        }
        Ok(manager)
    }

    /// Polls, and takes reloads, for ever.
    pub fn run(mut self, reloads: Receiver<Reload>) {
        let server = self.server.clone();
        let flags = &server.flags.models;
        let after = |wait: Duration| (!wait.is_zero()).then(|| Instant::now() + wait);
        let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= Instant::now());
        let [disk_wait, file_wait] = [flags.file_system_poll_wait_seconds, flags.model_config_file_poll_wait_seconds];
        let (mut disk, mut file) = (after(disk_wait), after(file_wait));
        loop {
            let drain = after(DRAIN_POLL).filter(|_| !self.draining.is_empty());
            let next = [disk, file, drain].into_iter().flatten().min();
            let wait = next.map_or(Duration::MAX, |next| next.saturating_duration_since(Instant::now()));
            if let Ok((config, reply)) = reloads.recv_timeout(wait) {
                _ = reply.send(self.apply(config).and_then(|()| self.check_all_available()));
            }
            if is_due(file) {
                let read = config::from_flags(flags);
                let outcome = read.and_then(|config| if config == self.config { Ok(()) } else { self.apply(config) });
                self.complain("", outcome.map_err(|error| error.within("the old configuration stays")));
                file = after(file_wait);
            }
            if is_due(disk) {
                self.reconcile(true);
                disk = after(disk_wait);
            }
            self.free_drained();
        }
    }

    fn complain(&mut self, model: &str, outcome: Result<()>) {
        let Err(Error { message, .. }) = outcome else {
            self.complaints.remove(model);
            return;
        };
        if self.complaints.insert(model.to_owned(), message.clone()).as_ref() != Some(&message) {
            warn!(model = Some(model).filter(|name| !name.is_empty()), "{message}");
        }
    }

    /// Takes `config`, unless it is wrong in a way that shows before anything is loaded.
    fn apply(&mut self, config: Config) -> Result<()> {
        for (name, source) in &config {
            self.check(name, source).map_err(|error| error.within(format_args!("model '{name}'")))?;
        }
        self.config = config;
        self.candidates.clear();
        self.reconcile(false);
        Ok(())
    }

    fn check(&self, name: &str, source: &Source) -> Result<()> {
        let (versions, count) = wanted(source)?;
        let lenient = self.server.flags.models.allow_version_labels_for_unavailable_models;
        for (label, &number) in &source.labels {
            let old = self.config.get(name).and_then(|old| old.labels.get(label));
            ensure!(
                versions.iter().take(count).any(|version| version.0 == number)
                    || old.map_or(lenient, |&old| old == number),
                "the label '{label}' names version {number}, which is not on disk or not in the version policy"
            );
        }
        Ok(())
    }

    fn check_all_available(&self) -> Result<()> {
        let models = self.server.models.read();
        for (name, source) in &self.config {
            for (number, _) in wanted(source).map(|(versions, count)| versions.into_iter().take(count))? {
                let failed = models[name].versions.get(&number).map(|version| &version.status.error_message);
                ensure!(failed.is_none_or(String::is_empty), "model '{name}': {}", failed.map_or("", |it| it));
            }
        }
        Ok(())
    }

    /// A poll is `patient`: it loads a version only once that has stayed the same from one poll to the next.
    fn reconcile(&mut self, patient: bool) {
        self.candidates.retain(|(_, path), _| folder::may_exist(path));
        for (name, source) in self.config.clone() {
            self.server.models.write().entry(name.clone()).or_default().configured = true;
            let outcome = self.reconcile_model(&name, &source, patient);
            self.complain(&name, outcome);
        }
        let server = self.server.clone();
        let mut models = server.models.write();
        for (_, model) in Vec::from_iter(models.iter_mut().filter(|(name, _)| !self.config.contains_key(*name))) {
            (model.configured, model.labels) = Default::default();
            self.withdraw(model, &BTreeSet::new());
        }
        let ready = models.values().all(|model| !model.configured || model.available().next().is_some());
        server.models.ready.send_if_modified(|was| std::mem::replace(was, ready) != ready);
    }

    /// Where a version fails, the next best takes its place. If all on disk fail, those that serve go on. If there is
    /// none on disk, they are withdrawn.
    fn reconcile_model(&mut self, name: &str, source: &Source, patient: bool) -> Result<()> {
        let (versions, count) = wanted(source)?;
        if versions.is_empty() {
            let server = self.server.clone();
            let mut models = server.models.write();
            let model = models.entry(name.to_owned()).or_default();
            model.labels.clone_from(&source.labels);
            self.withdraw(model, &BTreeSet::new());
            bail!("{} holds no version to serve; each is a folder named by a number", source.base_path.display());
        }
        let available = versions.into_iter().filter(|(number, folder)| self.provide(name, *number, folder, patient));
        let mut keep = BTreeSet::from_iter(available.take(count).map(|(number, _)| number));

        let server = self.server.clone();
        let mut models = server.models.write();
        let model = models.entry(name.to_owned()).or_default();
        if keep.is_empty() {
            keep.extend(model.available().map(|servable| servable.version));
        }
        let mut labels = source.labels.clone();
        for (label, number) in labels.iter_mut().filter(|(_, number)| !keep.contains(number)).collect::<Vec<_>>() {
            // A label moves only to a version that is available.
            if let Some(&old) = model.labels.get(label).filter(|&old| old != number) {
                *number = old;
                keep.insert(old);
            }
        }
        model.labels = labels;
        self.withdraw(model, &keep);
        Ok(())
    }

    /// Whether the version is available, once it has been loaded if that is due.
    fn provide(&mut self, name: &str, number: i64, folder: &Path, patient: bool) -> bool {
        let server = self.server.clone();
        if server.models.read()[name].available().any(|it| it.version == number && it.folder == folder) {
            return true;
        }
        let (key, fingerprint) = ((name.to_owned(), folder.to_owned()), folder::fingerprint(folder));
        if self.candidates.get(&key).is_none_or(|candidate| candidate.fingerprint != fingerprint) {
            self.candidates.insert(key.clone(), Candidate { fingerprint, failures: 0, tried: Instant::now() });
            if patient {
                return false;
            }
        }
        let (flags, Candidate { failures, tried, .. }) = (&server.flags.models, self.candidates[&key]);
        let interval = Duration::from_micros(flags.load_retry_interval_micros.try_into().unwrap_or(0));
        if failures > 0 && (failures > flags.max_num_load_retries || tried.elapsed() < interval) {
            return false;
        }
        self.record(name, number, folder, State::Loading, Ok(None));
        let start = Instant::now();
        let loaded = catch_unwind(AssertUnwindSafe(|| {
            let servable = Servable::load(&server, name, number, folder)?;
            ensure!(folder::fingerprint(folder) == fingerprint, "{}: it changed as it loaded", folder.display());
            for older in server.models.read()[name].available().filter(|other| other.version <= number) {
                servable.check_can_replace(older)?;
            }
            Ok(Some(Arc::new(servable)))
        }));
        let loaded = loaded.unwrap_or_else(|_| Err(Error::broken("the load met a fault in tenrace")));
        server.metrics.load(folder, loaded.is_ok(), start);
        let (path, succeeded) = (folder.display().to_string(), loaded.is_ok());
        if let Err(error) = &loaded {
            error!(model = name, version = number, path, attempt = failures + 1, error = error.message, "load failed");
            self.candidates.insert(key, Candidate { fingerprint, failures: failures + 1, tried: Instant::now() });
        } else {
            info!(model = name, version = number, path, seconds = start.elapsed().as_secs_f64(), "available");
            self.candidates.remove(&key);
        }
        self.record(name, number, folder, State::End, loaded);
        succeeded
    }

    /// Notes how a load goes. The version is in `state` unless it is available, from this folder or an earlier one.
    fn record(&mut self, name: &str, number: i64, folder: &Path, state: State, load: Result<Option<Arc<Servable>>>) {
        let mut models = self.server.models.write();
        let versions = &mut models.entry(name.to_owned()).or_default().versions;
        let mut servable = versions.remove(&number).and_then(|old| old.servable);
        let mut outcome = StatusProto::default();
        match load.map_err(status) {
            Ok(Some(new)) => self.draining.extend(servable.replace(new)),
            Ok(None) => {}
            Err(error) => {
                outcome = StatusProto { error_code: error.code() as i32, error_message: error.message().into() }
            }
        }
        let state = if servable.is_some() { State::Available } else { state };
        versions.insert(number, Version { state, folder: folder.to_owned(), servable, status: outcome });
    }

    fn withdraw(&mut self, model: &mut Model, keep: &BTreeSet<i64>) {
        for (_, version) in model.versions.iter_mut().filter(|(number, _)| !keep.contains(number)) {
            if let Some(servable) = version.servable.take() {
                version.state = State::Unloading;
                self.draining.push(servable);
            }
        }
        let ended = model.versions.iter().rev().filter(|(_, version)| version.state == State::End);
        for number in Vec::from_iter(ended.skip(HISTORY).map(|(&number, _)| number)) {
            model.versions.remove(&number).inspect(|version| self.server.metrics.forget_path(&version.folder));
        }
    }

    fn free_drained(&mut self) {
        for servable in Vec::from_iter(self.draining.extract_if(.., |servable| Arc::strong_count(servable) == 1)) {
            let mut models = self.server.models.write();
            let version = models.get_mut(&servable.name).and_then(|model| model.versions.get_mut(&servable.version));
            if let Some(version) = version.filter(|version| version.state == State::Unloading) {
                version.state = State::End;
                servable.forget_series(&self.server);
            }
            drop(models);
            info!(model = servable.name, version = servable.version, "unloaded");
        }
    }
}
