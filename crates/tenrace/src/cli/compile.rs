//! `tenrace compile`

use std::path::PathBuf;

use clap::Args;
use tenrace_aot::{Request, Shapes, SizeRange};
use tenrace_runtime::Options;
use tenrace_tensor::Result;

use crate::cli::arguments::ModelArguments;
use crate::cli::bench::named_ranges;

#[derive(Args)]
#[command(after_help = "Examples:
  tenrace compile examples/iris --shape flowers=1x4 -o iris.o
  tenrace compile examples/iris --shape flowers=1..32x4 -o iris.o
  tenrace compile model --target aarch64-linux-gnu --cpu dotprod -o libmodel.a
  tenrace compile examples/iris --shape flowers=1x4 --target wasm32 -o iris.wasm")]
pub struct Compile {
    #[command(flatten)]
    model: ModelArguments,
    /// The object file NAME.o or the static library libNAME.a to write; NAME.h and NAME.rs go beside it. Or NAME.wasm, with NAME.mjs and NAME.d.mts
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// wasm32, or a triple of x86_64, aarch64 or armv7 with Linux, Android, macOS or Windows [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// On x86-64 avx2, avx2-vnni, avx512, avx512-vnni or avx512-bf16; on 64-bit ARM neon, dotprod or bf16; on wasm32 simd or relaxed-simd [default: the first]
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
    /// What the symbols start with [default: the name of the output]
    #[arg(long, value_name = "SYMBOL")]
    name: Option<String>,
    /// The signature to compile [default: the only one, or serving_default]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// The shape of an input that has unknown sizes, such as x=1x224x224x3; a size may be a range, as in x=1..32x128
    #[arg(long, value_name = "NAME=SHAPE", value_parser = named_ranges)]
    shape: Vec<(String, Vec<SizeRange>)>,
    /// Allow rewrites that can change results beyond rounding
    #[arg(long)]
    fast_math: bool,
    /// Multiply by weights in fewer bits: bfloat16, int16, int8, int4, or a file from `tenrace tune`
    #[arg(long, value_name = "TYPE|FILE")]
    precision: Option<PathBuf>,
}

impl Compile {
    pub fn execute(self) -> Result<Vec<String>> {
        let Compile { model, output, target, cpu, name, signature, shape: shapes, fast_math, precision } = self;
        let mut options = Options { fast_math, precision, ..model.options() };
        options.feed(shapes.iter().map(|(input, _)| input));
        let shapes = Shapes(shapes);
        let report = Request { model: model.model, options, target, cpu, name, signature, shapes }.write(&output)?;

        let mut lines = vec![format!("target   {}", report.target)];
        lines.extend(report.inputs.iter().map(|input| format!("input    {input}")));
        lines.extend(report.outputs.iter().map(|output| format!("output   {output}")));
        let sizes = [("code", report.code), ("weights", report.weights), ("scratch", report.scratch)];
        let sizes = sizes.into_iter().chain((report.state > 0).then_some(("state", report.state)));
        lines.extend(sizes.map(|(label, bytes)| format!("{label:9}{bytes} bytes")));
        lines.extend(report.files.iter().map(|file| format!("wrote    {}", file.display())));
        Ok(lines)
    }
}
