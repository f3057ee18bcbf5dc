//! A signature as StableHLO text, with the arrays that its further arguments take.

use std::io::Write;
use std::path::{Path, PathBuf};

use tenrace_aot::{Entry, Port, Whole};
use tenrace_data::arrays;
use tenrace_formats::output::{self, Sources};
use tenrace_runtime::{Module, Options};
use tenrace_tensor::{Result, Tensor, ensure};

/// What to write. `main` takes the inputs, the variables and any external weights. It gives the outputs, the variables'
/// new values and, if anything can fail, a status.
#[derive(Clone, Debug, Default)]
pub struct Export {
    pub options: Options,
    pub signature: Option<String>,
    pub shapes: Vec<(String, Vec<usize>)>,
    pub external_weights: bool,
    /// The files that must not be replaced.
    pub sources: Sources,
}

/// What was written.
pub struct Exported {
    /// The role and the description of each argument and result, but for weights; and of the inputs that are `fixed`.
    pub ports: Vec<(&'static str, String)>,
    pub replicas: Option<usize>,
    pub files: Vec<PathBuf>,
}

impl Export {
    /// Loads the model, with no generated code: only its initialisers run.
    pub fn load(&self, model: &Path) -> Result<(Module, usize)> {
        let module = Module::load(model, &Options { interpret: true, threads: Some(1), ..self.options.clone() })?;
        let index = module.find(self.signature.as_deref())?;
        Ok((module, index))
    }

    /// `examples`, one for each input or none, give shapes. One whose value decides a shape becomes a constant.
    pub fn write(&self, module: &Module, index: usize, examples: &[Tensor], output: &Path) -> Result<Exported> {
        self.sources.check(output)?;
        let whole = Whole::lower(Entry { module, index, narrowing: None }, &self.shapes, examples)?;
        let variables = Vec::from_iter((0..).map(|at| format!("variable_{at}")).zip(whole.variables));
        let labels = |role, ports: &[Port]| {
            let own = ports.iter().map(|port| (role, port.name.clone()));
            Vec::from_iter(own.chain(variables.iter().map(|(name, _)| ("variable", name.clone()))))
        };
        let options = tenrace_device::stablehlo::Options {
            tf32: self.options.tf32,
            weights_as_arguments: self.external_weights,
            arguments: labels("input", &whole.inputs),
            results: labels("output", &whole.outputs),
        };
        let written = tenrace_device::stablehlo::write(&whole.program, &options)?;

        let sides = [("input", &whole.inputs), ("fixed", &whole.fixed), ("output", &whole.outputs)];
        let mut ports = Vec::from_iter(sides.iter().flat_map(|(role, it)| it.iter().map(|it| (*role, it.to_string()))));
        ports
            .extend(variables.iter().map(|(name, it)| ("variable", format!("{name}: {}{:?}", it.dtype(), it.shape()))));
        ports.extend((1..).zip(&written.checks.messages).map(|(number, text)| ("status", format!("{number}: {text}"))));
        let weights = (0..).map(tenrace_device::stablehlo::weight_name).zip(written.weights);
        let (arrays, mut files) = (Vec::from_iter(variables.into_iter().chain(weights)), vec![output.to_owned()]);
        if !arrays.is_empty() {
            files.push(output.with_extension("npz"));
            self.sources.check(&files[1])?;
            check_replaceable(&files[1])?;
            arrays::write(&files[1], &arrays)?;
        }
        output::replace(output, |file| Ok(file.write_all(written.text.as_bytes())?))
            .map_err(|error| error.within(output.display()))?;
        Ok(Exported { ports, replicas: written.replicas, files })
    }
}

/// The user names only the text, so other arrays that happen to lie beside it must not be lost.
fn check_replaceable(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let is_ours =
        |name: &String| matches!(name.trim_end_matches(|c: char| c.is_ascii_digit()), "variable_" | "weight_");
    ensure!(
        arrays::npz_names(path).is_ok_and(|names| names.iter().all(is_ours)),
        "{}: this file would be replaced, and tenrace did not write it; remove it, or give the output another name",
        path.display()
    );
    Ok(())
}
