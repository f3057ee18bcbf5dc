//! Internal to tenrace: a model server with TensorFlow Serving's protocols, flags and files.
//!
//! `net` takes in whole requests, within limits. `grpc` and `rest` turn them into tensors, and `server` queues those
//! for the runtime's scheduler. One thread, in `models`, loads and frees versions.

mod budget;
mod config;
mod flags;
mod grpc;
mod inference;
mod memory;
mod metrics;
mod models;
mod net;
mod pace;
mod protection;
mod proto;
mod recorded;
mod replay;
mod rest;
mod server;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tenrace_runtime::Options;
use tenrace_tensor::{Result, ensure};

use crate::flags::Flags;
use crate::memory::MemoryLimits;
use crate::models::Manager;
use crate::net::{Service, Socket};
pub use crate::replay::{Replayed, replay};
pub use crate::rest::check_request;
use crate::server::Server;

/// Serves until SIGTERM or SIGINT. On wrong usage, and after `--help`, it ends the process.
/// `max_memory` is what the process has been limited to, if it has. Models load with `defaults`, but for what the flags say.
pub fn serve(words: &[String], max_memory: Option<u64>, defaults: Options) -> Result<()> {
    let (flags, ignored) = Flags::from_words(words).unwrap_or_else(|error| error.exit());
    protection::check(&flags, &ignored)?;
    tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(std::io::stderr).init();
    for flag in ignored.keys() {
        tracing::warn!(flag, "this flag is ignored; see --help for those that count");
    }
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(tenrace_platform::cores().div_ceil(2)).thread_name("tenrace-net").thread_stack_size(8 << 20);
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(run(flags, MemoryLimits::new(max_memory), defaults));
    runtime.shutdown_background();
    outcome
}

async fn run(flags: Flags, memory: MemoryLimits, defaults: Options) -> Result<()> {
    let (reloads, requested_reloads) = mpsc::channel();
    let server = Arc::new(Server::new(flags, memory, defaults, reloads)?);
    let network = &server.flags.network;
    let tls = network.ssl_config_file.as_deref().map(net::acceptor).transpose()?;
    let metrics_path = network.monitoring_config_file.as_deref().map(metrics_path).transpose()?.flatten();
    // A port that is taken should be an error before the models load, not after.
    let tcp = |address: std::net::SocketAddr| (address.port() != 0).then(|| Socket::tcp(address)).transpose();
    let unix = network.grpc_socket_path.as_deref().map(Socket::unix).transpose()?;
    let sockets = [tcp(network.port)?, unix, tcp(network.rest_api_port)?];
    ensure!(sockets.iter().any(Option::is_some), "give --port, --rest_api_port or --grpc_socket_path");

    let manager = Manager::start(server.clone())?;
    let thread = std::thread::Builder::new().name("tenrace-models".into()).stack_size(8 << 20);
    thread.spawn(move || manager.run(requested_reloads))?;

    #[cfg(unix)]
    let (mut terminate, mut interrupt) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    #[cfg(windows)]
    let (mut terminate, mut interrupt) = (tokio::signal::windows::ctrl_break()?, tokio::signal::windows::ctrl_c()?);
    let (stop, stopping) = tokio::sync::watch::channel(());
    let router = grpc::router(&server, stopping.clone()).await;
    let grpc = Service { server: server.clone(), router, is_grpc: true, tls };
    let rest =
        Service { server: server.clone(), router: rest::router(&server, metrics_path), is_grpc: false, tls: None };
    let mut listeners = tokio::task::JoinSet::new();
    for (socket, service) in sockets.into_iter().zip([grpc.clone(), grpc, rest]) {
        socket.map(|socket| listeners.spawn(service.listen(socket, stopping.clone())));
    }

    let mut told_to_stop = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    told_to_stop().await;
    tracing::info!("stopping");
    drop(stop);
    let patience = Duration::from_millis(server.flags.limits.shutdown_timeout_in_ms.into());
    let drained = tokio::select! {
        drained = tokio::time::timeout(patience, listeners.join_all()) => drained.is_ok(),
        () = told_to_stop() => false,
    };
    tracing::info!(drained, "stopped");
    Ok(())
}

/// Where the file has metrics served, if it has.
fn metrics_path(file: &Path) -> Result<Option<String>> {
    let config: proto::MonitoringConfig = proto::read_text(file, "MonitoringConfig")?;
    let path = config.prometheus_config.filter(|prometheus| prometheus.enable).map(|prometheus| prometheus.path);
    Ok(path.map(|path| if path.is_empty() { "/monitoring/prometheus/metrics".into() } else { path }))
}
