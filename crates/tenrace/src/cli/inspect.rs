//! `tenrace inspect`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use tenrace_runtime::{Inspection, Module, Options, Signature, Survey};
use tenrace_tensor::{Result, bail, ensure};

use crate::cli::arguments::ModelArguments;
use crate::cli::fleet::{self, Examined, weights_of};

#[derive(Args)]
#[command(after_help = "Examples:
  tenrace inspect examples/iris
  tenrace inspect frozen.pb --fetch logits:0 --html graph.html
  tenrace inspect models/* --check")]
pub struct Inspect {
    #[command(flatten)]
    model: ModelArguments,
    /// Further models
    #[arg(value_name = "MODEL", conflicts_with = "dump")]
    others: Vec<PathBuf>,
    /// Print JSON, for a program to read
    #[arg(long, conflicts_with_all = ["dump", "device"])]
    json: bool,
    /// Print a line for each model and the ops that block them, and fail if any cannot run
    #[arg(long, conflicts_with_all = ["dump", "device"])]
    check: bool,
    /// Show which ops would run on this device, and which on the host
    #[arg(long, value_name = "NAME", value_parser = crate::cli::arguments::device, conflicts_with = "dump")]
    device: Option<String>,
    /// Print a .tflite file field by field
    #[arg(long)]
    dump: bool,
    #[cfg(feature = "tfopt")]
    #[command(flatten)]
    page: crate::cli::page::Page,
}

impl Inspect {
    pub fn execute(self) -> Result<Vec<String>> {
        #[cfg(feature = "tfopt")]
        self.page.write(&self.model, self.others.is_empty())?;
        if self.dump {
            let path = &self.model.model;
            let Some(file) = tenrace_formats::tflite::open(path)? else {
                bail!("{}: it is not a .tflite file", path.display())
            };
            let text = tenrace_formats::tflite::dump(file.bytes()).map_err(|error| error.within(path.display()))?;
            return Ok(text.lines().map(String::from).collect());
        }
        let (paths, options) = ([std::slice::from_ref(&self.model.model), &self.others].concat(), self.model.options());
        if !self.json && !self.check && self.others.is_empty() {
            return self.describe(&paths[0], Module::inspect(&paths[0], &options)?);
        }
        let (mut lines, mut examined) = (Vec::new(), Vec::new());
        for path in &paths {
            let inspection = match Module::inspect(path, &options) {
                Err(error) if paths.len() == 1 && !self.check => return Err(error),
                inspection => inspection,
            };
            examined.push(Examined::new(path, &inspection));
            if !self.json && !self.check {
                let own = inspection
                    .and_then(|it| self.describe(path, it))
                    .unwrap_or_else(|error| vec![format!("error: {error}")]);
                lines.push(format!("{}:", path.display()));
                lines.extend(own.iter().map(|line| format!("  {line}").trim_end().to_owned()).chain([String::new()]));
            }
        }
        lines.extend(if self.json { vec![fleet::json(&examined)] } else { fleet::summary(&examined) });
        let at_fault = examined.iter().filter(|it| if self.check { !it.can_run() } else { !it.is_read() }).count();
        if at_fault > 0 {
            super::print(std::mem::take(&mut lines))?;
        }
        ensure!(
            at_fault == 0,
            "{at_fault} of {} models cannot {}",
            paths.len(),
            if self.check { "run" } else { "be read" }
        );
        Ok(lines)
    }

    fn describe(&self, path: &Path, inspection: Inspection) -> Result<Vec<String>> {
        let Inspection { signatures, failure, .. } = inspection;
        let mut sections: Vec<_> = signatures.iter().map(|(signature, survey)| describe(signature, survey)).collect();
        if self.device.is_some() && failure.is_none() {
            let module = Module::load(path, &Options { device: self.device.clone(), ..self.model.options() })?;
            for (index, lines) in sections.iter_mut().enumerate() {
                lines.push("  placement".into());
                lines.extend(module.placement(index).iter().map(|line| format!("    {line}")));
            }
        }
        sections.extend(failure.map(|error| vec![format!("this model cannot run: {error}")]));
        Ok(sections.join(&String::new()))
    }
}

fn size(bytes: usize) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.iter().find(|(scale, _)| bytes as f64 >= *scale) {
        Some((scale, unit)) => format!("{:.1} {unit}", bytes as f64 / scale),
        None => format!("{bytes} bytes"),
    }
}

fn describe(signature: &Signature, survey: &Survey) -> Vec<String> {
    let mut lines = vec![format!("signature '{}'", signature.name)];
    let mut section = |title: String, items: Vec<String>| {
        lines.push(format!("  {title}"));
        lines.extend(items.iter().map(|item| format!("    {item}")));
    };
    section("inputs".into(), signature.inputs.iter().map(ToString::to_string).collect());
    section("outputs".into(), signature.outputs.iter().map(ToString::to_string).collect());

    let (values, bytes) = weights_of(survey);
    section(format!("weights: {} (tensors: {}, values: {values})", size(bytes), survey.weights.len()), Vec::new());

    let mut count = |title: &str, ops: &BTreeMap<String, usize>| {
        let mut sorted = Vec::from_iter(ops);
        sorted.sort_by_key(|&(_, count)| Reverse(count));
        let counts = sorted.iter().map(|(name, count)| format!("{count:5}  {name}")).collect();
        section(format!("{title}: {}", ops.values().sum::<usize>()), counts);
    };
    count("ops", &survey.ops);
    for (title, ops) in [("of those, interpreted", &survey.interpreted), ("of those, in plain Rust", &survey.on_host)] {
        if !ops.is_empty() {
            count(title, ops);
        }
    }
    if !signature.missing.is_empty() {
        section("unsupported".into(), signature.missing.lines().collect());
    }
    lines
}
