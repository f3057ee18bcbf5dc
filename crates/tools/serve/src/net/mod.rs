//! Listeners and connections, with the limits that hold for both protocols.

mod authority;
mod tls;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Extensions;
use axum::response::Response;
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::Request;
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tenrace_tensor::{Error, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use tonic::Status;
use tower::ServiceExt;

use self::authority::MendAuthority;
pub use self::tls::acceptor;
use crate::budget::Lease;
use crate::server::Server;

/// The slowest that a body may come, in bytes a second, once the client's timeout is used up.
const LEAST_RATE: f64 = 16384.0;
const MOST_STREAMS: u32 = 256;

/// Changes when the server is told to stop.
pub type Stopping = tokio::sync::watch::Receiver<()>;

/// What a route knows of a request besides its head and its body.
#[derive(Clone)]
pub struct Arrival {
    pub start: Instant,
    pub lease: Arc<Lease>,
}

impl Arrival {
    pub fn of(extensions: &Extensions) -> Result<Arrival, Status> {
        extensions.get().cloned().ok_or_else(|| Status::internal("the request did not come through a listener"))
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub enum Socket {
    Tcp(TcpListener),
    #[cfg(unix)]
    Unix(tokio::net::UnixListener, std::path::PathBuf),
}

impl Socket {
    /// `::` stands for every address, of IPv4 too, even where the system has no IPv6.
    pub fn tcp(address: SocketAddr) -> Result<Socket> {
        let listen = || {
            let socket = match address {
                SocketAddr::V4(_) => TcpSocket::new_v4()?,
                SocketAddr::V6(_) if address.ip().is_unspecified() => {
                    let Ok(socket) = TcpSocket::new_v6() else {
                        return Socket::tcp((Ipv4Addr::UNSPECIFIED, address.port()).into());
                    };
                    socket2::SockRef::from(&socket).set_only_v6(false)?;
                    socket
                }
                SocketAddr::V6(_) => TcpSocket::new_v6()?,
            };
            // On Windows it would let another program take the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            Ok(Socket::Tcp(socket.listen(4096)?))
        };
        listen().map_err(|error: Error| error.within(format_args!("cannot listen on {address}")))
    }

    /// Takes the place of a socket that a dead server left, but of no other file.
    #[cfg(unix)]
    pub fn unix(path: &Path) -> Result<Socket> {
        use std::os::unix::fs::FileTypeExt;
        let listen = || {
            let is_socket = path.symlink_metadata().is_ok_and(|it| it.file_type().is_socket());
            if is_socket && std::os::unix::net::UnixStream::connect(path).is_err() {
                std::fs::remove_file(path)?;
            }
            Ok(Socket::Unix(tokio::net::UnixListener::bind(path)?, path.to_owned()))
        };
        listen().map_err(|error: Error| error.within(format_args!("cannot listen on {}", path.display())))
    }

    #[cfg(not(unix))]
    pub fn unix(_: &Path) -> Result<Socket> {
        Err(Error::unsupported("this system has no Unix sockets; give --port in place of --grpc_socket_path"))
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    async fn accept(&self, patience: Duration) -> std::io::Result<Box<dyn Stream>> {
        match self {
            #[cfg(unix)]
            Socket::Unix(listener, _) => Ok(Box::new(listener.accept().await?.0)),
            Socket::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                // Ends a connection whose client has stopped reading.
                #[cfg(target_os = "linux")]
                socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(patience))?;
                Ok(Box::new(stream))
            }
        }
    }

    fn announce(&self, api: &str, tls: bool) {
        let (address, reach) = match self {
            #[cfg(unix)]
            Socket::Unix(_, path) => (format!("unix:{}", path.display()), "this machine only"),
            Socket::Tcp(listener) => match listener.local_addr() {
                Ok(address) if !address.ip().is_loopback() => (address.to_string(), "the network"),
                address => (
                    address.map(|address| address.to_string()).unwrap_or_default(),
                    "loopback only; to open it, give the port as 0.0.0.0:PORT",
                ),
            },
        };
        tracing::info!(api, address, tls, reach, "listening");
    }
}

#[cfg(unix)]
impl Drop for Socket {
    fn drop(&mut self) {
        if let Socket::Unix(_, path) = self {
            _ = std::fs::remove_file(path);
        }
    }
}

/// One protocol, on any number of sockets.
#[derive(Clone)]
pub struct Service {
    pub server: Arc<Server>,
    pub router: axum::Router,
    pub is_grpc: bool,
    pub tls: Option<TlsAcceptor>,
}

impl Service {
    /// Serves until the server stops, and then until the requests under way are answered.
    pub async fn listen(self, socket: Socket, mut stopping: Stopping) {
        socket.announce(if self.is_grpc { "gRPC" } else { "REST" }, self.tls.is_some());
        let (limits, connections, service) = (self.server.flags.limits, GracefulShutdown::new(), Arc::new(self));
        let room = Arc::new(Semaphore::new(limits.max_connections as usize));
        let is_unix = !matches!(socket, Socket::Tcp(_));
        loop {
            let next = async { (room.clone().acquire_owned().await, socket.accept(limits.client_timeout()).await) };
            match tokio::select! { next = next => next, _ = stopping.changed() => break } {
                (place, Ok(stream)) => {
                    let connection = service.clone().connection(stream, is_unix, connections.watcher());
                    tokio::spawn(async move { (connection.await, place) });
                }
                (_, Err(error)) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(socket);
        connections.shutdown().await;
    }

    async fn connection(self: Arc<Self>, mut stream: Box<dyn Stream>, is_unix: bool, watcher: Watcher) -> Option<()> {
        let patience = self.server.flags.limits.client_timeout();
        if let Some(tls) = &self.tls {
            stream = Box::new(timeout(patience, tls.accept(stream)).await.ok()?.ok()?);
        }
        if is_unix {
            let (reader, writer) = tokio::io::split(stream);
            stream = Box::new(tokio::io::join(MendAuthority::new(reader), writer));
        }
        let (is_grpc, stream, used) = (self.is_grpc, TokioIo::new(stream), Arc::new(AtomicBool::new(false)));
        let has_asked = used.clone();
        let service = hyper::service::service_fn(move |request| {
            has_asked.store(true, Relaxed);
            self.clone().answer(request)
        });
        if !is_grpc {
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(patience);
            return watcher.watch(builder.serve_connection(stream, service)).await.ok();
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).max_concurrent_streams(MOST_STREAMS);
        builder.keep_alive_interval(patience).keep_alive_timeout(patience);
        let silence = async {
            sleep(patience).await;
            if used.load(Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! { done = watcher.watch(builder.serve_connection(stream, service)) => done.ok(), () = silence => None }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        let (mut head, body) = request.into_parts();
        let lease = self.server.budget.lease();
        head.extensions.insert(Arrival { start: Instant::now(), lease: lease.clone() });
        let bytes = match self.receive(body, &lease).await {
            Ok(bytes) => bytes,
            Err(status) if self.is_grpc => return Ok(status.into_http()),
            Err(status) => return Ok(crate::rest::failure(&status)),
        };
        let response = self.router.clone().oneshot(Request::from_parts(head, Body::from(bytes))).await?;
        // A reply stays in memory until its client has taken it.
        Ok(response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(|data| lease.hold(data))))))
    }

    /// The whole body, unless it is too large or too slow. Memory is taken as bytes come, not as they are promised.
    async fn receive(&self, mut body: Incoming, lease: &Lease) -> Result<Bytes, Status> {
        let (limits, start, mut bytes) = (&self.server.flags.limits, Instant::now(), BytesMut::new());
        let mut last = start;
        while !body.is_end_stream() {
            if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > limits.max_request_bytes as u64 {
                return Err(too_large(limits.max_request_bytes));
            }
            let earned = start + Duration::from_secs_f64(bytes.len() as f64 / LEAST_RATE);
            let frame = timeout_at((earned.min(last) + limits.client_timeout()).into(), body.frame()).await;
            let frame = frame.map_err(|_| Status::cancelled("the body came too slowly for --client_timeout_in_ms"))?;
            let Some(frame) = frame else { break };
            if let Ok(data) = frame.map_err(|error| Status::invalid_argument(error.to_string()))?.into_data() {
                lease.grow(data.len())?;
                bytes.extend_from_slice(&data);
            }
            last = Instant::now();
        }
        if bytes.len() > limits.max_request_bytes {
            Err(too_large(limits.max_request_bytes))
        } else {
            Ok(bytes.freeze())
        }
    }
}

pub fn too_large(most: usize) -> Status {
    Status::resource_exhausted(format!("the request is larger than --max_request_bytes, {most}"))
}
