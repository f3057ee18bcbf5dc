//! The command, for the binary and for the Python wheel.

mod arguments;
mod bench;
mod classes;
mod compile;
#[cfg(feature = "convert")]
mod convert;
#[cfg(feature = "devices")]
mod devices;
#[cfg(feature = "convert")]
mod diff;
mod fleet;
mod inspect;
mod memory;
#[cfg(feature = "tfopt")]
mod opt;
#[cfg(feature = "tfopt")]
mod page;
mod progress;
#[cfg(all(feature = "convert", feature = "serve"))]
mod replay;
mod run;
mod scoring;
#[cfg(feature = "convert")]
mod stablehlo;
mod steps;
mod summary;
#[cfg(feature = "convert")]
mod tune;

use std::io::{self, Write};
use std::path::Path;

use clap::{CommandFactory, Parser, Subcommand};
use tenrace_formats::output::end_without_temporaries;
use tenrace_tensor::{Error, Result};

/// Runs TensorFlow models by compiling them to machine code.
#[derive(Parser)]
#[command(
    name = "tenrace",
    version,
    after_help = "Examples:
  tenrace inspect model
  tenrace run model --inputs table.csv --output scores.csv
  tenrace run model.tar.gz --inputs photo.jpg --top 5 --labels labels.txt
  tenrace serve --model_base_path=/models/iris --rest_api_port=8501"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Fail rather than take more memory than this, such as 4G
    #[arg(long, global = true, value_name = "SIZE", value_parser = memory::size)]
    max_memory: Option<u64>,
}

#[derive(Subcommand)]
enum Command {
    /// Call a model and print or save its outputs
    Run(run::Run),
    /// Show a model's signatures, weights and ops, and what keeps it from running
    Inspect(inspect::Inspect),
    /// Measure how long a call takes
    Bench(bench::Bench),
    /// Choose the fastest precision for each layer within an error budget
    #[cfg(feature = "convert")]
    Tune(tune::Tune),
    /// Write a model as an object file or a static library, with a C header and a Rust module, or as WebAssembly
    Compile(compile::Compile),
    /// Write a model as a .tflite file, quantised if you like, or as StableHLO
    #[cfg(feature = "convert")]
    Convert(convert::Convert),
    /// List the devices that --device can name
    #[cfg(feature = "devices")]
    Devices(devices::Devices),
    /// Run two models on the same inputs and show how far their outputs are apart, or replay a log of requests
    #[cfg(feature = "convert")]
    Diff(diff::Diff),
    /// Run compiler passes over a model or MLIR text, as tf-opt does
    #[cfg(feature = "tfopt")]
    Opt(opt::Opt),
    /// Print a script that completes commands and flags, as in: source <(tenrace completions bash)
    Completions { shell: clap_complete::Shell },
    /// Serve models over gRPC and REST, with TensorFlow Serving's flags
    #[cfg(feature = "serve")]
    #[command(disable_help_flag = true)]
    Serve {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        flags: Vec<String>,
    },
}

/// Prints a command's report. A reader that has seen enough and left is no error.
fn print(lines: Vec<String>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match lines.iter().try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::from(error).within("standard output")),
        _ => Ok(()),
    }
}

/// Tells the user what was done with a file.
fn note(path: &Path, text: impl std::fmt::Display) {
    // With standard error closed, nobody is there to read it.
    let _ = writeln!(io::stderr(), "note: {}: {text}", path.display());
}

/// In lower case, and empty if there is none.
#[cfg(any(feature = "convert", feature = "tfopt"))]
fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Replaces the file at `path`.
#[cfg(feature = "tfopt")]
fn write_text(path: &Path, text: &str) -> Result<()> {
    tenrace_formats::output::replace(path, |file| Ok(file.write_all(text.as_bytes())?))
        .map_err(|e| e.within(path.display()))
}

/// Gives the exit status: 0 when done, and 1 if the model or its input is at fault. Wrong usage ends the process with 2.
pub fn main(words: Vec<std::ffi::OsString>) -> u8 {
    #[cfg(feature = "tfopt")]
    let words = opt::respell(words);
    let Arguments { command, max_memory } = Arguments::parse_from(words);
    let prepared = match command {
        // The server handles signals itself: it finishes its requests first.
        #[cfg(feature = "serve")]
        Command::Serve { .. } => Ok(()),
        _ => tenrace_platform::on_termination(|end| end_without_temporaries(end)).map_err(Into::into),
    };
    let report = prepared.and_then(|()| memory::limit(max_memory)).and_then(|()| execute(command, max_memory));
    match report.and_then(print) {
        Ok(()) => 0,
        Err(error) => {
            // With standard error closed, the exit status is all that can be said.
            let _ = writeln!(io::stderr(), "error: {error}");
            1
        }
    }
}

/// Runs a command inside another program, whose signals and memory it leaves alone. Gives what it would print.
pub fn call(words: Vec<std::ffi::OsString>) -> Result<Vec<String>> {
    let arguments = Arguments::try_parse_from(words).map_err(|error| {
        let text = error.to_string();
        Error::invalid(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    execute(arguments.command, None)
}

#[cfg_attr(not(feature = "serve"), allow(unused_variables))]
fn execute(command: Command, max_memory: Option<u64>) -> Result<Vec<String>> {
    match command {
        Command::Run(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        #[cfg(feature = "convert")]
        Command::Tune(command) => command.execute(),
        Command::Compile(command) => command.execute(),
        #[cfg(feature = "convert")]
        Command::Convert(command) => command.execute(),
        #[cfg(feature = "devices")]
        Command::Devices(command) => command.execute(),
        #[cfg(feature = "convert")]
        Command::Diff(command) => command.execute(),
        #[cfg(feature = "tfopt")]
        Command::Opt(command) => command.execute(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tenrace", &mut script);
            Ok(vec![String::from_utf8_lossy(&script).into_owned()])
        }
        #[cfg(feature = "serve")]
        Command::Serve { flags } => {
            tenrace_serve::serve(&flags, max_memory, crate::Options::default().0).map(|()| Vec::new())
        }
    }
}
