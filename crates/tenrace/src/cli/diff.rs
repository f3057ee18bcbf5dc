//! `tenrace diff`, and what it shares with `tenrace convert` and `tenrace tune`.

use std::path::{Path, PathBuf};

use clap::Args;
use tenrace_convert::{Difference, Runner, Trial, samples};
use tenrace_data::arrays;
use tenrace_runtime::Options;
use tenrace_tensor::{Result, ensure};

use crate::cli::arguments::ModelArguments;
use crate::cli::progress::Bar;

#[derive(Args)]
#[command(after_help = "Examples:
  tenrace diff examples/iris iris.tflite
  tenrace diff old.tflite new.tflite --inputs data.npz --max-error 0.01
  tenrace diff model requests.log")]
pub struct Diff {
    #[command(flatten)]
    reference: ModelArguments,
    /// The model to compare with the first, or a log of TensorFlow Serving's requests and answers to replay
    other: PathBuf,
    /// A .npz or .json file of inputs, with any number of samples along the first axis [default: made-up ones]
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Fail if an output has a larger relative error [default: none; for a log, 0.0001]
    #[arg(long, value_name = "ERROR")]
    max_error: Option<f64>,
}

impl Diff {
    pub fn execute(self) -> Result<Vec<String>> {
        #[cfg(feature = "serve")]
        if tenrace_formats::records::Records::is_at(&self.other) {
            ensure!(self.inputs.is_none(), "a log has its own inputs; leave out --inputs");
            return super::replay::execute(&self.reference, &self.other, self.max_error);
        }
        let load = |path: &Path, options: Options| Runner::new(options.import(path)?, path, &options);
        let places = [tenrace_formats::locate(&self.reference.model)?, tenrace_formats::locate(&self.other)?];
        let reference = load(&places[0].path, self.reference.options())?;
        // The tags and tensor names of a graph mean nothing to the file that it was converted to.
        let is_lite = places[1].path.extension().is_some_and(|extension| extension == "tflite");
        let other = load(&places[1].path, if is_lite { Options::default() } else { self.reference.options() })?;
        let trials = match &self.inputs {
            Some(file) => read_trials(&reference, file, None)?,
            None => reference.made_up_trials().map_err(|error| error.within("give inputs with --inputs"))?,
        };
        let bar = Bar::default();
        let differences = reference.compare(&other, &trials, &|step, done, all| bar.show(step, done, all))?;
        let mut lines = Vec::new();
        for path in [&self.reference.model, &self.other] {
            lines.push(format!("{}: {} bytes", path.display(), size(path, 2)?));
        }
        lines.extend(difference_lines(&differences, self.inputs.is_none()));
        let is_within = |budget| differences.iter().all(|difference| difference.relative() <= budget);
        ensure!(
            self.max_error.is_none_or(is_within),
            "the models differ by more than --max-error\n{}",
            lines.join("\n")
        );
        Ok(lines)
    }
}

/// The bytes of a file, or of those in a folder down to `depth` levels, which is all that a SavedModel has.
fn size(path: &Path, depth: usize) -> Result<u64> {
    match (path.is_dir(), depth) {
        (false, _) => Ok(path.metadata().map_or(0, |file| file.len())),
        (true, 0) => Ok(0),
        (true, _) => path.read_dir()?.map(|entry| size(&entry?.path(), depth - 1)).sum(),
    }
}

pub fn budget(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&error: &f64| error >= 0.0).ok_or("it is not a relative error, such as 0.01")
}

/// The calls that a file of arrays holds.
pub fn read_trials(model: &Runner, file: &Path, batch: Option<usize>) -> Result<Vec<Trial>> {
    samples(model.signatures(), &arrays::read(file)?, batch).map_err(|error| error.within(file.display()))
}

pub fn difference_lines(differences: &[Difference], is_made_up: bool) -> Vec<String> {
    let line = |difference: &Difference| {
        let Difference { signature, output, largest, unequal, count, .. } = difference;
        let verdict = match *unequal {
            0 => "the same".to_owned(),
            _ if difference.is_discrete => format!("{unequal} of {count} elements differ"),
            _ => format!("relative error {:.2e}, largest {largest:.2e}", difference.relative()),
        };
        format!("  {signature} {output}: {verdict}")
    };
    let title = format!("outputs, on {} inputs:", if is_made_up { "made-up" } else { "the given" });
    [title].into_iter().chain(differences.iter().map(line)).collect()
}
