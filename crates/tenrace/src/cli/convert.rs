//! `tenrace convert`

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use tenrace_convert::{Converter, Loss, Quantize, Scheme, Trial};
use tenrace_formats::output::{self, Sources};
use tenrace_runtime::Options;
use tenrace_tensor::{DType, Result, ensure};

use crate::cli::arguments::{INPUTS, ModelArguments};
use crate::cli::diff::{budget, difference_lines, read_trials};
use crate::cli::extension;
use crate::cli::progress::Bar;
use crate::cli::stablehlo::StableHlo;

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    /// Weights as float16
    Float16,
    /// Weights as int8
    Dynamic,
    /// Weights and activations as int8
    Int8,
}

#[derive(Clone, Copy, ValueEnum)]
enum Ends {
    Float32,
    Int8,
    Uint8,
}

#[derive(Args)]
#[command(after_help = "Examples:
  tenrace convert examples/iris -o iris.tflite
  tenrace convert model -o small.tflite --quantize int8 --calibrate data.npz --max-error 0.02
  tenrace convert examples/iris -o iris.stablehlo.mlir --shape flowers=8x4")]
pub struct Convert {
    #[command(flatten)]
    model: ModelArguments,
    /// The file to write: NAME.tflite, or NAME.stablehlo.mlir
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep the ops that builtins cannot express as TensorFlow ops
    #[arg(long)]
    allow_flex: bool,
    /// Store the model in fewer bits
    #[arg(long, value_name = "HOW")]
    quantize: Option<Precision>,
    /// A .npz or .json file of typical inputs, with the samples along the first axis
    #[arg(long, value_name = "FILE", requires = "quantize")]
    calibrate: Option<PathBuf>,
    /// The type that float inputs and outputs have in an int8 model
    #[arg(long, value_name = "TYPE", default_value = "float32")]
    io_type: Ends,
    /// Keep the worst layers in float until no output has a larger relative error
    #[arg(long, value_name = "ERROR", requires = "quantize", value_parser = budget)]
    max_error: Option<f64>,
    /// Inputs on which to compare the result with the source [default: those of --calibrate, or made-up ones]
    #[arg(long, value_name = "FILE", conflicts_with = "no_check")]
    inputs: Option<PathBuf>,
    /// Do not compare the result with the source
    #[arg(long)]
    no_check: bool,
    /// Allow rewrites that can change results beyond rounding
    #[arg(long)]
    fast_math: bool,
    #[command(flatten)]
    stablehlo: StableHlo,
}

/// How many layers a report names.
const WORST_LAYERS: usize = 5;

impl Convert {
    pub fn execute(self) -> Result<Vec<String>> {
        // A name with no extension, such as /dev/null, claims no other format.
        ensure!(
            matches!(&extension(&self.output)[..], "tflite" | "mlir" | ""),
            "{}: the output must end in .tflite or .stablehlo.mlir; `tenrace opt` writes GraphDefs and SavedModels",
            self.output.display()
        );
        let mut sources = self.sources();
        sources.check(&self.output)?;
        let place = tenrace_formats::locate(&self.model.model)?;
        let (path, options) = (&place.path, Options { fast_math: self.fast_math, ..self.model.options() });
        let quantize = self.quantize()?;
        if extension(&self.output) == "mlir" {
            ensure!(quantize.is_none() && !self.allow_flex, "--quantize and --allow-flex are for a .tflite file");
            return self.stablehlo.write(path, options, self.inputs.as_deref(), &self.output, sources);
        }
        let is_plain = self.stablehlo == StableHlo::default();
        ensure!(is_plain, "--signature, --shape, --external-weights and --tf32 are for a .stablehlo.mlir file");
        let within = |error: tenrace_tensor::Error| error.within(path.display());
        let graph = options.import(path)?;
        sources.add_assets(&graph, path);
        sources.check(&self.output)?;
        let converter = Converter::new(graph, path, &options, self.allow_flex).map_err(within)?;

        // The source need not run here to be converted, unless the user gives it data.
        let source = (!self.no_check || quantize.is_some()).then(|| converter.source());
        let read = |file: &PathBuf, batch| match &source {
            Some(Ok(source)) => read_trials(source, file, batch),
            Some(Err(error)) => Err(error.clone()),
            None => Ok(Vec::new()),
        };
        let calibration = self.calibrate.as_ref().map(|file| read(file, Some(1))).transpose()?;
        let given = self.inputs.as_ref().map(|file| read(file, None)).transpose()?;
        let trials: Result<Vec<Trial>> = match (given.or(calibration.clone()), &source) {
            (Some(trials), _) => Ok(trials),
            (None, Some(Ok(source))) => source.made_up_trials(),
            (None, Some(Err(error))) => Err(error.clone()),
            (None, None) => Ok(Vec::new()),
        };

        let bar = Bar::default();
        let progress = |step, done, all| bar.show(step, done, all);
        let measured = calibration.as_deref().or(trials.as_deref().ok()).unwrap_or_default();
        let conversion = converter.finish(quantize.as_ref(), measured, &progress).map_err(within)?;
        let bytes = conversion.bytes.bytes();
        output::replace(&self.output, |file| Ok(file.write_all(bytes)?))
            .map_err(|error| error.within(self.output.display()))?;

        let mut lines = vec![format!("{}: {} bytes", self.output.display(), bytes.len())];
        if !converter.flex.is_empty() {
            let ops = Vec::from_iter(converter.flex.iter().map(|(name, count)| format!("{name} {count}")));
            lines.push(format!("Flex ops: {}", ops.join(", ")));
        }
        if let Some(source) = source.filter(|_| !self.no_check) {
            let is_made_up = self.inputs.is_none() && self.calibrate.is_none();
            let inputs_can_help = source.is_ok();
            let compared = source
                .and_then(|source| source.compare(&converter.result(conversion.bytes.clone())?, &trials?, &progress));
            match compared {
                Ok(differences) => lines.extend(difference_lines(&differences, is_made_up)),
                Err(error) if !inputs_can_help => lines.push(format!("not compared: {error}")),
                Err(error) if is_made_up => {
                    lines.push(format!("not compared: {error}\ngive real inputs with --inputs"))
                }
                Err(error) => {
                    return Err(error.within(format_args!("{} is written, but not compared", self.output.display())));
                }
            }
        }
        lines.extend(loss_lines(&conversion.losses));
        Ok(lines)
    }

    fn sources(&self) -> Sources {
        let mut sources = self.model.sources();
        if let Some(file) = &self.calibrate {
            sources.add(file, "the data to calibrate on");
        }
        if let Some(file) = &self.inputs {
            sources.add(file, INPUTS);
        }
        sources
    }

    fn quantize(&self) -> Result<Option<Quantize>> {
        let ends = match self.io_type {
            Ends::Float32 => None,
            Ends::Int8 => Some(DType::I8),
            Ends::Uint8 => Some(DType::U8),
        };
        let scheme = self.quantize.map(|precision| match precision {
            Precision::Float16 => Scheme::Float16,
            Precision::Dynamic => Scheme::Dynamic,
            Precision::Int8 => Scheme::Int8,
        });
        ensure!(ends.is_none() || scheme == Some(Scheme::Int8), "an integer --io-type needs --quantize int8");
        Ok(scheme.map(|scheme| Quantize {
            scheme,
            calibrate: self.calibrate.is_some(),
            ends,
            max_error: self.max_error,
        }))
    }
}

fn loss_lines(losses: &[Loss]) -> Vec<String> {
    let (kept, quantised): (Vec<&Loss>, Vec<&Loss>) = losses.iter().partition(|loss| loss.is_kept);
    let mut lines = Vec::new();
    for (title, layers) in [("kept in float", kept), ("quantised", quantised)] {
        if !layers.is_empty() {
            lines.push(format!("{title}: {} of {} layers, of which these lose most", layers.len(), losses.len()));
            lines.extend(
                layers.iter().take(WORST_LAYERS).map(|loss| format!("  {:.2e}  {}", loss.relative, loss.layer)),
            );
        }
    }
    lines
}
