//! `tenrace run`

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tenrace_data::arrays;
use tenrace_data::arrays::table::{Kept, TableWriter, is_for_rows};
use tenrace_data::media::Pixels;
use tenrace_formats::output;
use tenrace_runtime::{Interrupt, Session};
use tenrace_tensor::{Result, Tensor, ensure};

use crate::cli::arguments::{CallArguments, Given, Loaded, arrange};
use crate::cli::scoring::{Scored, Scoring};
use crate::cli::{classes, steps, summary};

#[derive(Args)]
#[command(after_help = "Examples:
  tenrace run examples/iris --input 'flowers=[[5.1, 3.5, 1.4, 0.2]]'
  tenrace run examples/iris --inputs flowers.csv --output species.csv
  tenrace run model --inputs customers.csv --keep id --output scores.csv
  tenrace run model --inputs 'events/*.parquet' --keep id --output scores.parquet
  tenrace run model.tar.gz --inputs photo.jpg --top 5 --labels labels.txt
  tenrace run model --signature train --inputs batches.npz --steps --save-variables trained/weights
  tenrace run frozen.pb --inputs in.npz --fetch logits:0 --output out.npz")]
pub struct Run {
    #[command(flatten)]
    call: CallArguments,
    #[command(flatten)]
    work: Work,
}

#[derive(Args)]
struct Work {
    /// A .npz, .json, .jsonl, .csv or .parquet file for the outputs [default: print a summary]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Call the model once for each index of the inputs' first axis, and stack the outputs
    #[arg(long)]
    steps: bool,
    /// How many rows of a table go into one call [default: 256, or more of narrow Parquet or Arrow]
    #[arg(long, value_name = "ROWS")]
    batch_size: Option<NonZero<usize>>,
    /// Copy this column of a table to the output as it is typed, such as an id; repeat it for more
    #[arg(long, value_name = "COLUMN", requires = "inputs")]
    keep: Vec<String>,
    /// Print the classes with the highest scores [default: 5 with --labels]
    #[arg(long, value_name = "K", conflicts_with = "output")]
    top: Option<NonZero<usize>>,
    /// The names of the classes, a line each
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    labels: Option<PathBuf>,
    /// Save the variables as a checkpoint, once all calls have succeeded
    #[arg(long, value_name = "PREFIX")]
    save_variables: Option<PathBuf>,
    /// End a call, or the model's initialisers, after this long
    #[arg(long, value_name = "SECONDS", value_parser = duration)]
    timeout: Option<Duration>,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("it is not a number of seconds, such as 0.5")
}

impl Run {
    pub fn execute(self) -> Result<Vec<String>> {
        let Run { call, work } = self;
        work.output.as_deref().map(arrays::check_output).transpose()?;
        let pixels = call.pixels;
        let Loaded { session, index, given, table, sources } = call.load(Interrupt::after(work.timeout))?;
        let checkpoint = work.save_variables.as_ref().map(|prefix| prefix.with_added_extension("index"));
        work.output.iter().chain(&checkpoint).try_for_each(|file| sources.check(file))?;
        let lines = work.run(&session, index, given, table, pixels)?;
        work.save_variables.as_deref().map_or(Ok(()), |prefix| session.save_variables(prefix))?;
        Ok(lines)
    }
}

impl Work {
    fn run(
        &self,
        session: &Session,
        index: usize,
        given: Vec<(String, Given)>,
        table: Option<PathBuf>,
        pixels: Option<Pixels>,
    ) -> Result<Vec<String>> {
        ensure!(table.is_some() || self.keep.is_empty(), "--keep is for a table, such as a .csv or .jsonl file");
        let signature = &session.module().signatures()[index];
        let call = |inputs| session.call(index, inputs, &Interrupt::after(self.timeout));
        let named =
            |outputs: Vec<Tensor>| Vec::from_iter(signature.outputs.iter().map(|spec| spec.name.clone()).zip(outputs));
        let Scored { kept, outputs } = match &table {
            None => {
                let inputs = arrange(signature, given)?;
                let outputs = if self.steps { steps::run(signature, &inputs, call)? } else { call(inputs)? };
                Scored { kept: Vec::new(), outputs }
            }
            Some(path) => {
                ensure!(!self.steps, "--steps is not for a table; --batch-size 1 makes a call for each row");
                let (features, batch_size) =
                    (session.module().example_features(index), self.batch_size.map(NonZero::get));
                let scoring = Scoring { signature, path, fixed: given, features, batch_size, pixels, kept: &self.keep };
                if let Some(file) = self.output.as_ref().filter(|file| is_for_rows(file)) {
                    let written = output::replace(file, |out| {
                        let mut writer = TableWriter::new(out, file);
                        scoring.run(call, &mut |scored| writer.add(&scored.kept, &named(scored.outputs)))?;
                        writer.finish()
                    });
                    return written
                        .map(|()| Vec::new())
                        .map_err(|error| error.within(format_args!("{} is not written", file.display())));
                }
                scoring.run_whole(call)?
            }
        };
        let outputs = named(outputs);
        match (&self.output, self.top, &self.labels) {
            (Some(file), ..) => arrays::write_with(file, &kept, &outputs).map(|()| Vec::new()),
            (None, None, None) => {
                let kept = kept.iter().map(Kept::to_strings).collect::<Result<Vec<_>>>()?;
                summary::lines(&[kept, outputs].concat())
            }
            (None, top, labels) => {
                let by_rows = table.is_some() || self.steps;
                classes::lines(&kept, &outputs, by_rows, top.map_or(5, NonZero::get), labels.as_deref())
            }
        }
    }
}
