//! The arguments that commands share: which model, how to run it, and its inputs.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tenrace_data::arrays::table::Table;
use tenrace_data::arrays::{self, Array};
use tenrace_data::media::{self, Pixels};
use tenrace_formats::output::Sources;
use tenrace_runtime::{Interrupt, Options, Session, Signature, Spec};
use tenrace_tensor::{DType, Result, Tensor};

use crate::cli::note;

/// What such a file is called when an output would replace it.
pub const INPUTS: &str = "a file of inputs";

#[derive(Args, Clone)]
pub struct ModelArguments {
    /// A SavedModel folder or archive, a Keras file, a .tflite file, a GraphDef, MLIR text or StableHLO; also on s3:// or gs://
    pub model: PathBuf,
    #[command(flatten)]
    import: ImportArguments,
    /// A file of rules, which may define ops that tenrace lacks; repeat it for more
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
}

impl ModelArguments {
    pub fn options(&self) -> Options {
        Options { rules: self.rules.clone(), ..self.import.options() }
    }

    /// The files that the model is made from.
    pub fn sources(&self) -> Sources {
        let mut sources = Sources::of_model(&self.model);
        self.rules.iter().for_each(|file| sources.add(file, "a file of rules"));
        sources
    }
}

#[derive(Args, Clone)]
pub struct ImportArguments {
    /// The tags of a SavedModel's MetaGraph [default: the only one, or serve]
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// A tensor of a GraphDef to take as an input, besides those that are given values
    #[arg(long, value_name = "TENSOR")]
    feed: Vec<String>,
    /// A tensor of a GraphDef to return, such as logits:0
    #[arg(long, value_name = "TENSOR")]
    fetch: Vec<String>,
    /// A checkpoint to start from, in place of the model's own variables
    #[arg(long, value_name = "PREFIX")]
    variables: Option<PathBuf>,
}

impl ImportArguments {
    pub fn options(&self) -> Options {
        Options {
            tags: self.tags.clone(),
            feeds: self.feed.clone(),
            fetches: self.fetch.clone(),
            variables: self.variables.clone(),
            ..crate::Options::default().0
        }
    }
}

#[derive(Args)]
pub struct CallArguments {
    #[command(flatten)]
    model: ModelArguments,
    /// The signature to call [default: the only one, or serving_default]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// Inputs by name (.npz, .json), a table (.csv, .jsonl, .parquet, .arrow, TFRecord, a folder or a pattern), or the only input (.npy, an image, .wav)
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// One input: JSON, or a .npy, image or .wav file; for a string input, bare text too
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    input: Vec<(String, String)>,
    /// What black and white are, where an image is an input of floats [default: 0..1]
    #[arg(long, value_name = "RANGE", allow_hyphen_values = true, value_parser = pixels())]
    pub pixels: Option<Pixels>,
    /// How many threads to use [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Where to run: cpu, gpu, gpu:N or pjrt:PATH
    #[arg(long, value_name = "NAME", default_value = "cpu", value_parser = device)]
    device: String,
    /// Divide the batch among this many devices, or threads of the CPU
    #[arg(long, value_name = "N", default_value = "1")]
    replicas: NonZero<usize>,
    /// Let a GPU multiply float32 as TF32, which has 10 bits of precision
    #[arg(long)]
    tf32: bool,
    /// Run the slow reference interpreter in place of generated code
    #[arg(long, conflicts_with = "no_fallback")]
    interpret: bool,
    /// Fail rather than interpret arithmetic on numbers
    #[arg(long)]
    no_fallback: bool,
    /// Allow rewrites that can change results beyond rounding
    #[arg(long)]
    fast_math: bool,
    /// Multiply by weights in fewer bits: bfloat16, int16, int8, int4, or a file from `tenrace tune`
    #[arg(long, value_name = "TYPE|FILE")]
    precision: Option<PathBuf>,
    /// Let the model's own ops save, restore, read and write files inside this folder
    #[arg(long, value_name = "FOLDER")]
    allow_files: Option<PathBuf>,
}

fn pixels() -> impl TypedValueParser<Value = Pixels> {
    PossibleValuesParser::new(["0..1", "-1..1", "0..255"]).map(|range| match &range[..] {
        "0..1" => Pixels::Unit,
        "-1..1" => Pixels::Signed,
        _ => Pixels::Bytes,
    })
}

pub fn device(text: &str) -> Result<String, &'static str> {
    let kind = text.split(':').next().unwrap_or_default().to_lowercase();
    ["cpu", "gpu", "pjrt"].contains(&&kind[..]).then(|| text.to_owned()).ok_or("choose cpu, gpu, gpu:N or pjrt:PATH")
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("there is no '=' between a name and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// An input whose element type is not settled until the signature is known.
#[derive(Clone)]
pub enum Given {
    Array(Array),
    Text(String),
    Tensor(Tensor),
}

impl Given {
    /// `rank` is that of the input, where it is known: a lone string stands for a batch of one.
    fn into_tensor(self, dtype: Option<DType>, rank: Option<usize>) -> Result<Tensor> {
        match self {
            Given::Tensor(tensor) => Ok(tensor),
            Given::Array(array) => array.into_tensor(dtype),
            Given::Text(text) if dtype == Some(DType::String) && !text.starts_with('[') => {
                let quoted = arrays::parse(&text).and_then(|array| array.into_tensor(dtype)).ok();
                let string = match quoted.filter(|_| text.starts_with('"')) {
                    Some(string) => string,
                    None => Tensor::from_strings(&[], vec![text.into_bytes()])?,
                };
                string.reshaped(&vec![1; rank.unwrap_or(0)])
            }
            Given::Text(text) => arrays::parse(&text)?.into_tensor(dtype),
        }
    }
}

/// A loaded model, the signature to call, and the inputs given for it.
pub struct Loaded {
    pub session: Session,
    pub index: usize,
    pub given: Vec<(String, Given)>,
    /// The table that has the other inputs.
    pub table: Option<PathBuf>,
    /// The files of the model and of its inputs.
    pub sources: Sources,
}

/// The file at `path`, which holds one value with no name, as the input `spec`.
fn from_file(path: &Path, bytes: Vec<u8>, spec: &Spec, pixels: Option<Pixels>) -> Result<Given> {
    let given = match arrays::unnamed(&bytes) {
        Some(array) => array.map(Given::Array),
        None => {
            let dtype = spec.dtype.unwrap_or(DType::F32);
            media::tensor(bytes, dtype, spec.shape.as_deref(), pixels, |text| note(path, text)).map(Given::Tensor)
        }
    };
    given.map_err(|error| error.within(path.display()))
}

/// The value in the file that the `text` of `--input` names, if it names one that `spec` takes.
fn from_named_file(text: &str, spec: &Spec, pixels: Option<Pixels>) -> Result<Option<Given>> {
    let path = Path::new(text);
    if arrays::parse(text).is_ok() || !path.is_file() {
        return Ok(None);
    }
    let bytes = arrays::contents(path)?;
    // A word can be the name of a file by chance.
    if spec.dtype == Some(DType::String) && !holds_one_value(&bytes) {
        note(path, format_args!("it is no image, sound or array, so '{}' gets its name as text", spec.name));
        return Ok(None);
    }
    from_file(path, bytes, spec, pixels).map(Some)
}

fn holds_one_value(file: &[u8]) -> bool {
    file.starts_with(arrays::NPY_MAGIC) || media::is_media(file)
}

impl CallArguments {
    pub fn load(self, interrupt: Interrupt) -> Result<Loaded> {
        let (mut given, mut table, mut unnamed) = (Vec::new(), None, None);
        let mut sources = self.model.sources();
        if let Some(path) = &self.inputs {
            sources.add(path, INPUTS);
        }
        if let Some(path) = &self.precision {
            sources.add(path, "the file of precisions");
        }
        match self.inputs {
            Some(path) if Table::is_at(&path) => {
                Table::files(&path)?.iter().for_each(|file| sources.add(file, INPUTS));
                table = Some(path);
            }
            Some(path) => match arrays::contents(&path)? {
                bytes if holds_one_value(&bytes) => unnamed = Some((path, bytes)),
                bytes => {
                    let named = arrays::named(&bytes).map_err(|error| error.within(path.display()))?;
                    given.extend(named.into_iter().map(|(name, array)| (name, Given::Array(array))));
                }
            },
            None => {}
        }
        given.extend(self.input.into_iter().map(|(name, text)| (name, Given::Text(text))));
        let mut options = Options {
            threads: self.threads.map(NonZero::get),
            device: Some(self.device),
            replicas: self.replicas.get(),
            tf32: self.tf32,
            interrupt,
            interpret: self.interpret,
            no_fallback: self.no_fallback,
            fast_math: self.fast_math,
            precision: self.precision,
            allow_files: self.allow_files,
            ..self.model.options()
        };
        options.feed(given.iter().map(|(name, _)| name));
        let session = Session::load(&self.model.model, &options)?;
        let index = session.module().find(self.signature.as_deref())?;
        let signature = &session.module().signatures()[index];
        signature.check_runnable()?;
        sources.add_assets(session.module().graph(), &self.model.model);
        for (name, value) in &mut given {
            let spec = signature.inputs.iter().find(|spec| spec.name == *name);
            if let (Some(spec), Given::Text(text)) = (spec, &value)
                && let Some(contents) = from_named_file(text, spec, self.pixels)?
            {
                sources.add(Path::new(text), INPUTS);
                *value = contents;
            }
        }
        if let Some((path, bytes)) = unnamed {
            let is_open = |spec: &&Spec| spec.default.is_none() && given.iter().all(|(name, _)| *name != spec.name);
            let [spec] = signature.inputs.iter().filter(is_open).collect::<Vec<_>>()[..] else {
                let path = path.display();
                return Err(signature.misfit(format_args!("{path}: it has no name; give it as --input NAME={path}")));
            };
            given.push((spec.name.clone(), from_file(&path, bytes, spec, self.pixels)?));
        }
        Ok(Loaded { session, index, given, table, sources })
    }
}

/// The tensors for a call, in the signature's order.
pub fn arrange(signature: &Signature, given: Vec<(String, Given)>) -> Result<Vec<Tensor>> {
    let ranked = given.into_iter().map(|(name, value)| {
        let rank =
            signature.inputs.iter().find(|spec| spec.name == name).and_then(|spec| Some(spec.shape.as_ref()?.len()));
        (name, (value, rank))
    });
    signature.arrange(ranked, |(value, rank), dtype| value.into_tensor(dtype, rank))
}
