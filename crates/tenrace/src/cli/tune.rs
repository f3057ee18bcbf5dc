//! `tenrace tune`

use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use indicatif::DecimalBytes;
use tenrace_convert::tune::{Change, Layer, Tuner, Tuning};
use tenrace_formats::output::{self};
use tenrace_runtime::Options;
use tenrace_runtime::precision::{self, Precision};
use tenrace_tensor::Result;

use crate::cli::arguments::{INPUTS, ModelArguments};
use crate::cli::diff::{budget, read_trials};
use crate::cli::progress::Bar;

#[derive(Args)]
#[command(after_help = "Times differ from CPU to CPU, so tune on the kind of machine that is to run the model.

Examples:
  tenrace tune model --inputs samples.npz --max-error 0.01 -o precision.json
  tenrace run model --inputs batch.npz --precision precision.json")]
pub struct Tune {
    #[command(flatten)]
    model: ModelArguments,
    /// A .npz or .json file of typical inputs, with some dozens of samples along the first axis
    #[arg(long, value_name = "FILE")]
    inputs: PathBuf,
    /// The largest relative error that any output may have
    #[arg(long, value_name = "ERROR", value_parser = budget)]
    max_error: f64,
    /// The JSON file to write, for --precision
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The samples in a call, where the model takes any number
    #[arg(long, value_name = "N", default_value = "1")]
    batch_size: NonZero<usize>,
    /// How many threads to use [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
}

impl Tune {
    pub fn execute(self) -> Result<Vec<String>> {
        let mut sources = self.model.sources();
        sources.add(&self.inputs, INPUTS);
        let place = tenrace_formats::locate(&self.model.model)?;
        let options = Options { threads: self.threads.map(NonZero::get), ..self.model.options() };
        let graph = options.import(&place.path)?;
        sources.add_assets(&graph, &place.path);
        sources.check(&self.output)?;

        let tuner = Tuner::new(&graph, &place.path, &options)?;
        let trials = read_trials(tuner.exact(), &self.inputs, Some(self.batch_size.get()))?;
        let bar = Bar::default();
        let tuning = tuner.tune(&trials, self.max_error, &|step, done, all| bar.show(step, done, all));
        let tuning = tuning.map_err(|error| error.within(self.model.model.display()))?;

        let layers = BTreeMap::from_iter(tuning.layers.iter().map(|(name, layer)| (name.clone(), layer.precision)));
        let speedup = tuning.seconds.before / tuning.seconds.after;
        let notes = [("max_error", self.max_error), ("error", tuning.checked_on.0), ("speedup", speedup)];
        let text = precision::file_text(precision::fingerprint(&graph), &layers, &notes);
        output::replace(&self.output, |file| Ok(file.write_all(text.as_bytes())?))
            .map_err(|error| error.within(self.output.display()))?;
        Ok([layer_table(&tuning), vec![String::new()], self.summary(&tuning)].concat())
    }

    fn summary(&self, tuning: &Tuning) -> Vec<String> {
        let Tuning { chosen_by, checked_on, seconds, bytes, .. } = tuning;
        let count = |precision| tuning.layers.values().filter(|layer| layer.precision == precision).count();
        let used = Precision::ALL.into_iter().filter(|&precision| count(precision) > 0);
        let used = Vec::from_iter(used.map(|precision| format!("{} in {precision}", count(precision))));
        let [wide, narrow] = [bytes.before, bytes.after].map(|bytes| DecimalBytes(bytes as u64));
        vec![
            format!("layers   {}", used.join(", ")),
            format!("error    {:.2e} on the {} calls that were chosen by", chosen_by.0, chosen_by.1),
            format!("         {:.2e} on {} others", checked_on.0, checked_on.1),
            format!("time     {}: {:.2} times as fast", times(*seconds), seconds.before / seconds.after),
            format!("weights  {wide} to {narrow}: {:.2} times as small", bytes.before as f64 / bytes.after as f64),
            format!("to use   --precision {}", self.output.display()),
        ]
    }
}

fn times(seconds: Change<f64>) -> String {
    format!("{:.2?} to {:.2?}", Duration::from_secs_f64(seconds.before), Duration::from_secs_f64(seconds.after))
}

fn layer_table(tuning: &Tuning) -> Vec<String> {
    let row = |(name, layer): (&String, &Layer)| {
        format!("{:9} {:>11.1e} {:>22}  {name}", layer.precision, layer.error, times(layer.seconds))
    };
    let title = format!("{:9} {:>11} {:>22}  layer", "precision", "error alone", "time");
    [title].into_iter().chain(tuning.layers.iter().map(row)).collect()
}
