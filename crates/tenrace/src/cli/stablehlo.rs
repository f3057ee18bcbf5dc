//! `tenrace convert`, to StableHLO.

use std::path::Path;

use clap::Args;
use tenrace_convert::Export;
use tenrace_data::arrays::{self, Array};
use tenrace_formats::output::Sources;
use tenrace_runtime::Options;
use tenrace_tensor::Result;

use crate::cli::bench::named_ranges;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "For StableHLO")]
pub struct StableHlo {
    /// The signature to write [default: the only one, or serving_default]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// The shape of an input that has unknown sizes, such as x=1x224x224x3; --inputs gives them all
    #[arg(long, value_name = "NAME=SHAPE", value_parser = named_shape, conflicts_with = "inputs")]
    shape: Vec<(String, Vec<usize>)>,
    /// Make the weights arguments, and write them to a .npz file beside the text
    #[arg(long)]
    external_weights: bool,
    /// Let a GPU multiply float32 as TF32
    #[arg(long)]
    tf32: bool,
}

impl StableHlo {
    pub fn write(
        self,
        model: &Path,
        mut options: Options,
        inputs: Option<&Path>,
        output: &Path,
        sources: Sources,
    ) -> Result<Vec<String>> {
        let StableHlo { signature, shape: shapes, external_weights, tf32 } = self;
        let given = inputs.map(arrays::read).transpose()?;
        options.feed(shapes.iter().map(|it| &it.0).chain(given.iter().flatten().map(|it| &it.0)));
        let mut export = Export { options: Options { tf32, ..options }, signature, shapes, external_weights, sources };
        let (module, index) = export.load(model)?;
        export.sources.add_assets(module.graph(), model);
        let examples = given.map(|given| module.signatures()[index].arrange(given, Array::into_tensor)).transpose()?;
        let exported = export.write(&module, index, &examples.unwrap_or_default(), output);
        let exported = exported.map_err(|error| error.within(model.display()))?;
        let ports = exported.ports.iter().map(|(role, port)| format!("{role:9}{port}"));
        let files = exported.files.iter().map(|file| format!("wrote    {}", file.display()));
        Ok(ports.chain(exported.replicas.map(|count| format!("replicas {count}"))).chain(files).collect())
    }
}

fn named_shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, sizes) = named_ranges(text)?;
    if sizes.iter().any(|size| !size.is_fixed()) {
        return Err("StableHLO is written for one shape, so no size may be a range".to_owned());
    }
    Ok((name, sizes.iter().map(|size| size.least).collect()))
}
