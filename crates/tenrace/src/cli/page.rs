//! `tenrace inspect --html`

use std::path::{Path, PathBuf};

use clap::Args;
use tenrace_data::arrays::{self, Array};
use tenrace_runtime::{Inspection, Module, Options, Session};
use tenrace_tensor::{Result, ensure};

use crate::cli::arguments::{INPUTS, ModelArguments};
use crate::cli::bench::made_up;
use crate::cli::write_text;

#[derive(Args)]
pub struct Page {
    /// Call a signature, and write a page that draws its graph with the ops that share a kernel and their cost; or, if it cannot run, with the ops that block it
    #[arg(long, value_name = "FILE", conflicts_with = "dump")]
    html: Option<PathBuf>,
    /// The signature to draw [default: the only one, or serving_default]
    #[arg(long, value_name = "NAME", requires = "html")]
    signature: Option<String>,
    /// A .npz or .json file of inputs for that call [default: made up]
    #[arg(long, value_name = "FILE", requires = "html")]
    inputs: Option<PathBuf>,
}

/// How many calls the costs on a page are the median of.
const PROFILED_CALLS: usize = 7;

impl Page {
    /// Writes the page, if one was asked for.
    pub fn write(&self, model: &ModelArguments, is_the_only_one: bool) -> Result<()> {
        let Some(file) = &self.html else { return Ok(()) };
        ensure!(is_the_only_one, "--html draws one model");
        let text = match self.blocked(model, file)? {
            Some(text) => text,
            None => self.text(model, file)?,
        };
        write_text(file, &text)
    }

    /// The page of a signature that cannot run.
    fn blocked(&self, model: &ModelArguments, file: &Path) -> Result<Option<String>> {
        let Inspection { graph, signatures, failure } = Module::inspect(&model.model, &model.options())?;
        let name = self.signature.as_deref().unwrap_or("serving_default");
        let is_chosen = |own: &str| own == name || (signatures.len() == 1 && self.signature.is_none());
        let chosen = signatures.iter().map(|(signature, _)| signature).find(|signature| is_chosen(&signature.name));
        let Some(signature) = chosen.filter(|it| failure.is_some() || !it.missing.is_empty()) else { return Ok(None) };
        let mut sources = model.sources();
        sources.add_assets(&graph, &model.model);
        sources.check(file)?;
        let (title, failure) = (format!("{}: {}", model.model.display(), signature.name), failure.map(|it| it.message));
        Ok(Some(tenrace_tfopt::blocked_page(
            &title,
            &graph,
            signature.function,
            &signature.missing,
            failure.as_deref(),
        )))
    }

    fn text(&self, model: &ModelArguments, file: &Path) -> Result<String> {
        let session = Session::load(&model.model, &Options { distinct_names: true, ..model.options() })?;
        let mut sources = model.sources();
        sources.add_assets(session.module().graph(), &model.model);
        if let Some(inputs) = &self.inputs {
            sources.add(inputs, INPUTS);
        }
        sources.check(file)?;
        let index = session.module().find(self.signature.as_deref())?;
        let signature = &session.module().signatures()[index];
        let inputs = match &self.inputs {
            Some(file) => signature.arrange(arrays::read(file)?, Array::into_tensor)?,
            None => {
                let input = |(spec, seed)| made_up(spec, None, seed).map_err(|error| signature.misfit(error));
                signature.inputs.iter().zip(0..).map(input).collect::<Result<_>>()?
            }
        };
        let steps = session.median_profile(index, &inputs, PROFILED_CALLS)?;
        let title = format!("{}: {}", model.model.display(), signature.name);
        Ok(tenrace_tfopt::graph_page(&title, session.module().graph(), signature.function, &steps))
    }
}
