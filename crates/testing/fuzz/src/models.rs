//! The targets that read models and rules. What is read is also rewritten and run, since a reader can let through
//! what a later step trips over.

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tenrace_formats::decode_text;
use tenrace_ir::Graph;
use tenrace_runtime::{Interrupt, Module, Options, Session};
use tenrace_tensor::{Buffer, Result};
use tenrace_tfopt::{Rules, Step, TRIALS};

use crate::any;

/// A damaged loop may be endless.
const PATIENCE: Duration = Duration::from_millis(100);

/// Decides for some bytes what is done with them, so that each takes little time and a failure can be repeated.
fn choice(bytes: &[u8]) -> usize {
    crc32c::crc32c(bytes) as usize
}

fn options(choice: usize) -> Options {
    let (interpret, interrupt) = (choice >> 8 & 3 != 0, Interrupt::after(PATIENCE));
    Options {
        interpret,
        interrupt,
        threads: Some(1),
        guard: true,
        raise: Some(tenrace_tfopt::raise_runtime_forms),
        ..Options::default()
    }
}

fn call_all(module: Module, choice: usize) -> Result<()> {
    let (session, trial) = (Session::new(Arc::new(module))?, &TRIALS[(choice >> 10) % TRIALS.len()]);
    for (index, signature) in session.module().signatures().iter().enumerate() {
        let inputs = signature.inputs.iter().enumerate().map(|(place, spec)| trial.input(spec, place));
        _ = inputs.collect::<Result<_>>().and_then(|inputs| session.call(index, inputs, &Interrupt::after(PATIENCE)));
    }
    Ok(())
}

/// Each pass, with each value of each of its options; and the conversions.
fn steps() -> &'static [String] {
    static STEPS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let mut steps = Vec::from(["to tflite", "to GraphDef"].map(String::from));
        for pass in tenrace_tfopt::passes() {
            steps.push(pass.name.into());
            for (option, values) in pass.options {
                let others = values[1..].iter().filter(|&&value| value != "*");
                steps.extend(others.map(|value| format!("{}{{{option}={value}}}", pass.name)));
            }
        }
        steps
    });
    &STEPS
}

/// Takes a graph through one of the [`steps`].
fn transform(mut graph: Graph, step: &str, folder: &Path) -> Result<Graph> {
    match step {
        "to tflite" => {
            let options = options(0);
            tenrace_convert::Converter::new(graph.clone(), folder, &options, true)?.finish(None, &[], &|_, _, _| {})?;
        }
        "to GraphDef" => drop(tenrace_tfopt::write_graph_def(graph.clone(), &folder.join("written.pb"))?),
        _ => {
            Step::parse(step, &tenrace_tfopt::Options::default())?.run(&mut graph)?;
            graph.verify()?;
            tenrace_ir::text::print(&graph);
        }
    }
    Ok(graph)
}

fn exercise(graph: Graph, path: &Path, folder: &Path, choice: usize) {
    _ = transform(graph.clone(), &steps()[choice % steps().len()], folder);
    _ = Module::from_graph(graph, path, &options(choice)).and_then(|module| call_all(module, choice));
}

pub fn text(bytes: &[u8], folder: &Path) -> Result<()> {
    let text = decode_text(bytes)?;
    let graph = tenrace_ir::text::parse("in.mlir", &text)?;
    let printed = tenrace_ir::text::print(&graph);
    if let Err(error) = tenrace_ir::text::parse("printed.mlir", &printed) {
        panic!("what was printed cannot be read: {error}\n{printed}");
    }
    // A case of the passes' tests names the passes that have most to do in it.
    if let Some(named) = text.lines().rev().find_map(|line| line.strip_prefix("// passes: ")) {
        _ = named.split(", ").try_fold(graph.clone(), |graph, step| transform(graph, step, folder));
    }
    exercise(graph, &folder.join("in.mlir"), folder, choice(bytes));
    Ok(())
}

pub fn rules(bytes: &[u8], _: &Path) -> Result<()> {
    let rules = Rules::parse("in.rules", &decode_text(bytes)?, &tenrace_tfopt::Options::default())?;
    let mut graph = tenrace_ir::text::parse("subject.mlir", include_str!("../seeds/subject.mlir"))?;
    _ = rules.apply(&mut graph).and_then(|()| graph.verify());
    Ok(())
}

/// Loads and runs each model, with the bytes in the place of one of its files.
fn in_place_of(files: &[(&str, &str)], bytes: &[u8], folder: &Path) -> Result<()> {
    any(files.iter().map(|(model, file)| {
        let (file, choice) = (folder.join(file), choice(bytes));
        let sound = fs::read(&file)?;
        // A new file leaves any mapping of the old one whole.
        let replace = |bytes| fs::remove_file(&file).and_then(|()| fs::write(&file, bytes));
        let run = || {
            let place = tenrace_formats::locate(&folder.join(model))?;
            options(choice).import(&place.path).map(|graph| exercise(graph, &place.path, folder, choice))
        };
        replace(bytes)?;
        let outcome = std::panic::catch_unwind(run);
        replace(&sound)?;
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }))
}

pub fn graph(bytes: &[u8], folder: &Path) -> Result<()> {
    let meta = "training/model-1.meta";
    let files = [("graph.pb", "graph.pb"), ("tf1", "tf1/saved_model.pb"), ("tf2", "tf2/saved_model.pb"), (meta, meta)];
    in_place_of(&files, bytes, folder)
}

pub fn checkpoint(bytes: &[u8], folder: &Path) -> Result<()> {
    let files = [
        ("tf1", "tf1/variables/variables.index"),
        ("tf2", "tf2/variables/variables.index"),
        ("tf2", "tf2/variables/variables.data-00002-of-00003"),
        ("training", "training/model-2.index"),
        ("training", "training/checkpoint"),
    ];
    in_place_of(&files, bytes, folder)
}

/// The bytes as a whole model, and as the architecture for the weights of each version.
pub fn keras(bytes: &[u8], folder: &Path) -> Result<()> {
    let names: &[&str] = if bytes.starts_with(b"{") { &["two.json", "three.json"] } else { &["other.h5"] };
    any(names.iter().map(|name| {
        let (path, choice) = (folder.join("keras").join(name), choice(bytes));
        fs::write(&path, bytes)?;
        options(choice).import(&path).map(|graph| exercise(graph, &path, folder, choice))
    }))
}

pub fn stablehlo(bytes: &[u8], folder: &Path) -> Result<()> {
    let (path, choice) = (folder.join("in.mlirbc"), choice(bytes));
    fs::write(&path, bytes)?;
    options(choice).import(&path).map(|graph| exercise(graph, &path, folder, choice))
}

pub fn tflite(bytes: &[u8], folder: &Path) -> Result<()> {
    _ = tenrace_formats::tflite::dump(bytes);
    let graph = tenrace_formats::tflite::read(Buffer::copy_of(bytes))?;
    _ = tenrace_formats::tflite::write(&graph);
    exercise(graph, folder, folder, choice(bytes));
    Ok(())
}
