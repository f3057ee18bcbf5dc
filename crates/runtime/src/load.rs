//! From a path to a module: the model is located, imported, put through the pipeline, and linked.

use std::path::Path;

use tenrace_formats::ImportOptions;
use tenrace_ir::Graph;
use tenrace_tensor::{Error, Result};

use crate::files::{ModelFiles, confine_text_assets, folders};
use crate::host::FAMILIES;
use crate::learned::{self, Learned};
use crate::variant::Imported;
use crate::{Module, Options};

impl Options {
    /// Reads the model at `path`, with nothing changed but what the user's rules and variables change.
    pub fn import(&self, path: &Path) -> Result<Graph> {
        Ok(self.import_with_checkpoint(path)?.0)
    }

    fn import_with_checkpoint(&self, path: &Path) -> Result<(Graph, Learned)> {
        let Options { tags, feeds, fetches, for_server, for_python, .. } = self.clone();
        let variables = self.variables.as_deref().map(learned::prefix_of).transpose()?;
        let options = ImportOptions { tags, feeds, fetches, for_server, for_python, variables };
        let (mut graph, saved) = tenrace_formats::import_with_checkpoint(path, &options)?;
        let learned = Learned::new(&mut graph, saved, options.variables.as_deref())
            .map_err(|error| error.within(path.display()))?;
        for file in &self.rules {
            let apply = self.apply_rules.ok_or_else(|| Error::unsupported("rules need the crate's feature `tfopt`"))?;
            apply(&mut graph, file, self.fast_math)?;
        }
        Ok((graph, learned))
    }
}

impl Module {
    /// Loads a model. It is an error if none of its signatures can run.
    pub fn load(path: &Path, options: &Options) -> Result<Module> {
        let located = tenrace_formats::locate(path)?;
        let (graph, learned) = options.import_with_checkpoint(&located.path)?;
        let module = Module::from_graph(graph, &located.path, options)?;
        Ok(Module { _located: Some(located), learned, ..module })
    }

    /// Loads a graph that was imported from `path`, or made from the model there.
    pub fn from_graph(mut graph: Graph, path: &Path, options: &Options) -> Result<Module> {
        confine_text_assets(&mut graph, path).map_err(|error| error.within(path.display()))?;
        let options = &options.with_settled_precision(&graph, path)?;
        let imported = options.for_server.then(|| Imported::keep(&mut graph, options));
        let module = options.prepare(&mut graph).and_then(|()| Module::new(graph, options, FAMILIES));
        let mut module = module.and_then(Module::if_runnable).map_err(|error| error.within(path.display()))?;
        module.imported = imported;
        module.engine.files = ModelFiles::new(&module.engine.graph, folders(path), options.allow_files.as_deref())?;
        Ok(module)
    }

    fn if_runnable(self) -> Result<Module> {
        let errors: Vec<_> = self.signatures.iter().filter_map(|signature| signature.check_runnable().err()).collect();
        if errors.len() < self.signatures.len() {
            return Ok(self);
        }
        Err(Error::unsupported(errors.into_iter().map(|error| error.message).collect::<Vec<_>>().join("\n")))
    }
}
