//! The command line: TensorFlow Serving's flags, and a few limits of our own.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Args, Command, CommandFactory, FromArgMatches, Parser};

const EXAMPLES: &str = "Examples:
  tenrace serve --model_name=iris --model_base_path=/models/iris --rest_api_port=8501
  tenrace serve --model_config_file=models.config --port=0.0.0.0:8500 --enable_batching

Any other flag is logged and ignored, unless it asks for security, as --use_alts_credentials does: that is an error.";

/// The flags that are not ours, by name, each with its last value if it has one.
pub type Ignored = BTreeMap<String, Option<String>>;

/// Serves models over gRPC and REST, as tensorflow_model_server does.
#[derive(Parser, Debug)]
#[command(name = "tenrace serve", version, rename_all = "snake_case", after_help = EXAMPLES)]
#[command(args_override_self = true, mut_args = switch)]
pub struct Flags {
    #[command(flatten, next_help_heading = "Network")]
    pub network: Network,
    #[command(flatten, next_help_heading = "Models")]
    pub models: Models,
    #[command(flatten, next_help_heading = "Running")]
    pub running: Running,
    #[command(flatten, next_help_heading = "Limits")]
    pub limits: Limits,
}

#[derive(Args, Debug)]
#[command(rename_all = "snake_case")]
pub struct Network {
    /// gRPC's port on loopback, or ADDRESS:PORT; 0 turns it off
    #[arg(long, default_value = "8500", value_parser = address)]
    pub port: SocketAddr,
    /// The same for REST
    #[arg(long, default_value = "0", value_parser = address)]
    pub rest_api_port: SocketAddr,
    /// A Unix socket for gRPC
    #[arg(long, value_name = "PATH")]
    pub grpc_socket_path: Option<PathBuf>,
    /// An SSLConfig, which puts gRPC behind TLS
    #[arg(long, value_name = "FILE")]
    pub ssl_config_file: Option<PathBuf>,
    /// The deadline of a REST request; 0 for none
    #[arg(long, default_value_t = 30_000, value_name = "N")]
    pub rest_api_timeout_in_ms: u32,
    /// Let pages of any origin call REST
    #[arg(long)]
    pub rest_api_enable_cors_support: bool,
    /// Let gRPC clients replace the configuration, and so load any model on this machine
    #[arg(long)]
    pub enable_config_reload_rpc: bool,
    /// Put the numbers of gRPC replies in tensor_content
    #[arg(long)]
    pub enable_serialization_as_tensor_content: bool,
    /// A MonitoringConfig, which turns Prometheus metrics on
    #[arg(long, value_name = "FILE")]
    pub monitoring_config_file: Option<PathBuf>,
}

#[derive(Args, Debug)]
#[command(rename_all = "snake_case")]
pub struct Models {
    #[arg(long, default_value = "default", value_name = "NAME")]
    pub model_name: String,
    /// A folder of numbered versions
    #[arg(long, value_name = "FOLDER", required_unless_present = "model_config_file")]
    pub model_base_path: Option<String>,
    /// A ModelServerConfig, in place of the two flags above
    #[arg(long, value_name = "FILE")]
    pub model_config_file: Option<PathBuf>,
    /// The tags of the MetaGraph; by default, the only one or `serve`
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    pub saved_model_tags: Option<Vec<String>>,
    /// Take a version's model.tflite even if it has a SavedModel
    #[arg(long)]
    pub prefer_tflite_model: bool,
    /// How often to look for new versions; 0 looks once
    #[arg(long, default_value = "1", value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub file_system_poll_wait_seconds: Duration,
    /// How often to read the configuration; 0 reads it once
    #[arg(long, default_value = "0", value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub model_config_file_poll_wait_seconds: Duration,
    /// How often a failed version is tried again while its files stay the same
    #[arg(long, default_value_t = 5, value_name = "N")]
    pub max_num_load_retries: u32,
    #[arg(long, default_value_t = 60_000_000, value_name = "N", allow_negative_numbers = true)]
    pub load_retry_interval_micros: i64,
    /// Let a new label name a version that is not there yet
    #[arg(long)]
    pub allow_version_labels_for_unavailable_models: bool,
    /// Call a version before it takes traffic
    #[arg(long, default_value_t = true)]
    pub enable_model_warmup: bool,
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub num_request_iterations_for_warmup: u32,
}

#[derive(Args, Debug)]
#[command(rename_all = "snake_case")]
pub struct Running {
    /// Where models run: cpu, gpu, gpu:N or pjrt:PATH
    #[arg(long, default_value = "cpu", value_name = "NAME")]
    pub device: String,
    /// Divide each batch among this many devices
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub replicas: usize,
    /// Let a GPU multiply float32 as TF32
    #[arg(long)]
    pub tf32: bool,
    /// Join concurrent requests into batches
    #[arg(long)]
    pub enable_batching: bool,
    /// BatchingParameters for all models
    #[arg(long, value_name = "FILE")]
    pub batching_parameters_file: Option<PathBuf>,
    /// Batch only the versions that have a batching_params.pbtxt, as it says
    #[arg(long)]
    pub enable_per_model_batching_parameters: bool,
    /// Refuse a signature whose method is not the request's
    #[arg(long)]
    pub enable_signature_method_name_check: bool,
    /// The threads that share one call; 0 for one a core
    #[arg(long, default_value_t = 0, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1024))]
    pub tensorflow_intra_op_parallelism: u16,
    /// The calls that run at once; 0 for one a core
    #[arg(long, default_value_t = 0, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1024))]
    pub tensorflow_inter_op_parallelism: u16,
    /// The default for both of those
    #[arg(long, default_value_t = 0, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1024))]
    pub tensorflow_session_parallelism: u16,
    /// Multiply by weights in fewer bits: bfloat16, int16, int8, int4, or a file from `tenrace tune`
    #[arg(long, value_name = "TYPE|FILE")]
    pub precision: Option<PathBuf>,
    /// A file of rules, which may define ops that tenrace lacks; repeat it for more
    #[arg(long, value_name = "FILE")]
    pub rules: Vec<PathBuf>,
}

#[derive(Args, Clone, Copy, Debug)]
#[command(rename_all = "snake_case")]
pub struct Limits {
    /// The largest body, and the largest tensor in one
    #[arg(long, default_value_t = 256 << 20, value_name = "N")]
    pub max_request_bytes: usize,
    /// All requests under way, with their replies [default: a quarter of the memory, and at most 1 GiB]
    #[arg(long, value_name = "N")]
    pub max_in_flight_bytes: Option<usize>,
    /// The requests that may wait for a signature that is not batched
    #[arg(long, default_value_t = 1024, value_name = "N")]
    pub max_queued_requests: usize,
    /// For each listener; further clients wait
    #[arg(long, default_value_t = 4096, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_connections: u32,
    /// How long a client may stall
    #[arg(long, default_value_t = 30_000, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub client_timeout_in_ms: u32,
    /// How long requests may take to finish after SIGTERM
    #[arg(long, default_value_t = 30_000, value_name = "N")]
    pub shutdown_timeout_in_ms: u32,
}

impl Limits {
    pub fn client_timeout(&self) -> Duration {
        Duration::from_millis(self.client_timeout_in_ms.into())
    }
}

/// Lets a switch be written `--name`, `--name=true` or `--name=0`.
fn switch(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let arg = if arg.get_default_values().is_empty() { arg.default_value("false") } else { arg };
    let arg = arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).default_missing_value("true");
    arg.value_name("BOOL").value_parser(clap::builder::BoolishValueParser::new()).hide_possible_values(true)
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let Ok(port) = text.parse() else { return text.parse().map_err(|_| "write 8500, or 0.0.0.0:8500".to_owned()) };
    let host = std::env::var("TENRACE_LISTEN").map_or(Ok(IpAddr::V4(Ipv4Addr::LOCALHOST)), |host| host.parse());
    Ok(SocketAddr::new(host.map_err(|_| "TENRACE_LISTEN must be an IP address, such as 0.0.0.0")?, port))
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| seconds.is_finite()).ok_or("it is not a number")?;
    Ok(Duration::from_secs_f64(seconds.clamp(0.0, 1e9)))
}

impl Flags {
    /// Also gives the flags that are ignored. As in TensorFlow Serving, an unknown flag is no error, and
    /// one with an empty value is not set.
    pub fn from_words(words: &[String]) -> Result<(Flags, Ignored), clap::Error> {
        let command: Command = Flags::command();
        let is_known = |name| {
            ["help", "version"].contains(&name) || command.get_arguments().any(|arg| arg.get_long() == Some(name))
        };
        let (mut kept, mut ignored, mut words) = (vec!["serve"], Ignored::new(), words.iter().peekable());
        while let Some(word) = words.next() {
            match word.strip_prefix("--").map(|flag| flag.split_once('=').map_or((flag, None), |(a, b)| (a, Some(b)))) {
                Some((name, value)) if !is_known(name) => {
                    let value = value.or_else(|| words.next_if(|next| !next.starts_with('-')).map(String::as_str));
                    ignored.insert(format!("--{name}"), value.map(String::from));
                }
                Some((_, Some(""))) => {}
                _ => kept.push(word),
            }
        }
        Ok((Flags::from_arg_matches(&command.clone().try_get_matches_from(kept)?)?, ignored))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_as_tensorflow_serving_reads_them() {
        let line = "--model_base_path=/m --enable_batching --enable_model_warmup=false --num_load_threads=2 \
            --model_config_file= --grpc_max_threads 4 --num_load_threads=3 --port=1 --port=0.0.0.0:9000";
        let (flags, ignored) = Flags::from_words(&Vec::from_iter(line.split(' ').map(String::from))).unwrap();
        assert!(flags.running.enable_batching && !flags.models.enable_model_warmup);
        assert!(flags.models.model_config_file.is_none() && !flags.network.enable_config_reload_rpc);
        assert_eq!(flags.network.port.to_string(), "0.0.0.0:9000");
        assert_eq!(Vec::from_iter(ignored.keys()), ["--grpc_max_threads", "--num_load_threads"]);
    }
}
