//! The arguments that commands share: which model, how to run it, and its inputs.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;
use tenrace_formats::arrays::{self, Array};
use tenrace_runtime::{Options, Session, Signature};
use tenrace_tensor::{DType, Result, Tensor};

#[derive(Args)]
pub struct ModelArguments {
    /// A SavedModel folder, a GraphDef, a .mlir file or a .tflite file
    pub model: PathBuf,
    #[command(flatten)]
    import: ImportArguments,
}

impl ModelArguments {
    pub fn options(&self) -> Options {
        self.import.options()
    }
}

#[derive(Args)]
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
}

impl ImportArguments {
    pub fn options(&self) -> Options {
        Options { tags: self.tags.clone(), feeds: self.feed.clone(), fetches: self.fetch.clone(), ..Options::default() }
    }
}

#[derive(Args)]
pub struct CallArguments {
    #[command(flatten)]
    model: ModelArguments,
    /// The signature to call [default: the only one, or serving_default]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// A .npz or .json file of inputs, keyed by name
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// One input, as JSON or, for a string input, as bare text
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    input: Vec<(String, String)>,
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
    /// Fail rather than interpret arithmetic on bool, integers or float32
    #[arg(long)]
    no_fallback: bool,
    /// Allow rewrites that can change results beyond rounding
    #[arg(long)]
    fast_math: bool,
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
}

impl CallArguments {
    pub fn load(self) -> Result<Loaded> {
        let from_file = self.inputs.as_deref().map(arrays::read).transpose()?.unwrap_or_default();
        let mut given: Vec<_> = from_file.into_iter().map(|(name, array)| (name, Given::Array(array))).collect();
        given.extend(self.input.into_iter().map(|(name, text)| (name, Given::Text(text))));
        let mut options = Options {
            threads: self.threads.map(NonZero::get),
            device: Some(self.device),
            replicas: self.replicas.get(),
            tf32: self.tf32,
            interpret: self.interpret,
            no_fallback: self.no_fallback,
            fast_math: self.fast_math,
            ..self.model.options()
        };
        options.feed(given.iter().map(|(name, _)| name));
        let session = Session::load(&self.model.model, &options)?;
        let index = session.module().find(self.signature.as_deref())?;
        session.module().signatures()[index].check_runnable()?;
        Ok(Loaded { session, index, given })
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
