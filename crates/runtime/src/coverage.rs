//! Keeps `docs/ops.md` current, by asking each family of host ops and the lowering about every row of the op tables.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use tenrace_ir::{Graph, Kind, NewOp, Op, Place, Type};
use tenrace_passes::Effects;
use tenrace_tensor::DType;

use crate::Planner;
use crate::host::FAMILIES;

const INTRODUCTION: &str = "# Ops

The TensorFlow ops that tenrace runs. `tenrace inspect MODEL` lists what a model needs beyond them, including any
attribute or element type that an op does not take.

| group | how its ops run |
| --- | --- |
| Compiled | in generated kernels, fused with their neighbours, on bool and every type of number |
| Compiled or host | compiled where types and sizes allow, and otherwise as host ops |
| Host | in plain Rust, between kernels |
| Rewritten | loading turns them into other ops; loops and branches are compiled where all inside them is |
| Not supported | they are known by name, and cannot run |

This page is generated: `UPDATE_DOCS=1 cargo test -p tenrace-runtime coverage`.
";

/// Each table of `crates/base/ir/ops`, with its heading.
const TABLES: [(&str, &str); 17] = [
    ("tf_math", "Arithmetic"),
    ("tf_reduce", "Reductions, scans and searches"),
    ("tf_nn", "Layers"),
    ("tf_array", "Arrays"),
    ("tf_image", "Images and signals"),
    ("tf_text", "Strings, tables and parsers"),
    ("tf_tokenizers", "TF Text"),
    ("tf_forests", "Decision forests"),
    ("tf_sparse", "Sparse and ragged tensors"),
    ("tf_control", "Calls and control flow"),
    ("tf_state", "Variables, lists and random numbers"),
    ("tf_gradients", "Gradients"),
    ("tf_optimizers", "Optimisers"),
    ("tf_linalg", "Linear algebra"),
    ("tf_quantize", "Quantised integers"),
    ("tf_data", "Datasets"),
    ("tf_other", "Others"),
];

const GROUPS: [&str; 5] = ["Compiled", "Compiled or host", "Host", "Rewritten", "Not supported"];

/// Ops of this kind on several element types, with no attributes but those that name a type.
fn samples(kind: Kind) -> impl Iterator<Item = (Graph, Op)> {
    [DType::F32, DType::String, DType::Variant].into_iter().map(move |dtype| {
        let (mut graph, info, ty) = (Graph::default(), kind.info(), Type::unranked(dtype));
        let function = graph.add_function("f", &vec![ty.clone(); info.operands.len()]);
        let mut new = NewOp::new(kind, graph.arguments(graph.body(function)), vec![ty; info.results.len()]);
        info.attrs.iter().filter(|attr| attr.name.ends_with("dtype")).for_each(|attr| new.attrs.set(attr.name, dtype));
        let op = graph.insert(Place::End(graph.body(function)), new);
        graph.finish_function(function, &[]);
        (graph, op)
    })
}

/// Whether a family takes up an op of this kind, if only to object to its lack of attributes.
fn is_host(kind: Kind) -> bool {
    samples(kind).any(|(graph, op)| {
        let effects = Effects::new(&graph);
        let mut planner = Planner::new(&graph, &effects, FAMILIES);
        FAMILIES.iter().any(|family| !matches!(family(&mut planner, op), Ok(None)))
    })
}

/// The place in [`GROUPS`] of the op `name`.
fn group(name: &str) -> usize {
    let kind = Kind::from_name(&format!("tf.{name}"));
    let may_lower = |kind| samples(kind).any(|(graph, op)| tenrace_lower::may_lower(&graph, op));
    let is_lowered = kind.is_some_and(|kind| tenrace_lower::has_rules(kind) || may_lower(kind));
    let is_host = kind.is_some_and(is_host);
    let is_rewritten = tenrace_formats::rewrites(name) || kind.is_some_and(tenrace_passes::rewrites);
    [is_lowered && !is_host, is_lowered, is_host, is_rewritten].iter().take_while(|&&holds| !holds).count()
}

/// `text`, in lines of at most 120 columns.
fn wrapped(text: &str) -> String {
    let mut lines = vec![String::new()];
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < 120) {
            Some(line) if line.is_empty() => line.push_str(word),
            Some(line) => write!(line, " {word}").unwrap(),
            None => lines.push(format!("  {word}")),
        }
    }
    lines.join("\n")
}

fn page(tables: &Path) -> String {
    let mut page = INTRODUCTION.to_owned();
    for (table, heading) in TABLES {
        let rows = fs::read_to_string(tables.join(table).with_extension("ops")).unwrap();
        let names = rows.lines().filter_map(|row| row.strip_prefix("op ")?.split_once('('));
        let mut names = Vec::from_iter(names.filter_map(|(name, _)| name.trim_matches('"').strip_prefix("tf.")));
        // These are tenrace's own.
        names.retain(|name| !name.starts_with('_'));
        if table == "tf_control" {
            // TF1's control flow has its rows in another dialect.
            let ops = Kind::ALL.iter().filter_map(|kind| kind.name().strip_prefix("tf_executor.")?.split('.').next());
            names.extend(ops.filter(|name| tenrace_formats::rewrites(name)));
        }
        names.sort_unstable();
        names.dedup();
        writeln!(page, "\n## {heading}\n").unwrap();
        let groups = Vec::from_iter(names.iter().map(|name| group(name)));
        for (index, label) in GROUPS.iter().enumerate() {
            let members = names.iter().zip(&groups).filter(|&(_, &group)| group == index);
            let members = Vec::from_iter(members.map(|(name, _)| *name)).join(", ");
            if !members.is_empty() {
                writeln!(page, "{}", wrapped(&format!("- **{label}:** {members}"))).unwrap();
            }
        }
    }
    page
}

#[test]
fn the_page_of_ops_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (tables, path) = (root.join("crates/base/ir/ops"), root.join("docs/ops.md"));
    for entry in tables.read_dir().unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned();
        assert!(!name.starts_with("tf_") || TABLES.iter().any(|(table, _)| *table == name), "{name} has no heading");
    }
    let page = page(&tables);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "docs/ops.md is out of date; run this test with UPDATE_DOCS=1");
}
