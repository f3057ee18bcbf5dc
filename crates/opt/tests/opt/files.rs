//! The runner of `tests/files/*.mlir`, or of those whose names start with `$CASES`.
//!
//! A file is a header and cases, divided by `// -----`. The header is put before each case. Comments direct the run:
//!
//! | comment | meaning |
//! | --- | --- |
//! | `// passes: a, b{option}` | what to run; the last such line counts, and `prepare` is the whole pipeline |
//! | `// fast-math` | allow inexact rules |
//! | `// ops: A B` | the ops of the first function, or of `@name` if that comes first, constants and terminators aside |
//! | `// types: 2x? *` | the shapes of the first function's results |
//! | `// has: text`, `// lacks: text` | what the printed module holds |
//! | `// unchanged` | the module prints as before |
//! | `// same answers` | each public function computes what it did, and at least one runs |
//! | `// error: text` | the passes fail with this message |

use std::panic::catch_unwind;
use std::path::Path;

use tenrace_ir::{Graph, Kind, Op, Type, UNKNOWN};
use tenrace_opt::{Answers, Step};
use tenrace_passes::{Options, PIPELINE};
use tenrace_text::{PrintOptions, parse, print, print_with};

pub fn op_names(graph: &Graph, function: Op) -> String {
    let shown = |&op: &Op| graph.kind(op) != Kind::TfConst && !graph.kind(op).info().terminator;
    let ops = graph.walk(graph.body(function)).into_iter().filter(shown);
    Vec::from_iter(ops.map(|op| graph.name(op).split_once('.').unwrap().1)).join(" ")
}

fn shape_text(ty: &Type) -> String {
    let size = |&size: &usize| if size == UNKNOWN { "?".to_owned() } else { size.to_string() };
    match ty.dims() {
        None => "*".to_owned(),
        Some([]) => "scalar".to_owned(),
        Some(dims) => Vec::from_iter(dims.iter().map(size)).join("x"),
    }
}

fn assert_same_answers(before: &Graph, after: &Graph) {
    let expected = Answers::of(before, Path::new("case"));
    let verdict = expected.compare(after).unwrap_or_else(|error| panic!("{error}\n{}", print(after)));
    assert!(verdict.calls > 0, "nothing ran: {:?}", verdict.skipped);
}

fn run_case(text: &str) {
    let comments = text.lines().filter_map(|line| line.trim().strip_prefix("// "));
    let directions =
        Vec::from_iter(comments.map(|line| line.split_once(':').map_or((line, ""), |(a, b)| (a, b.trim()))));
    let find = |name| directions.iter().rev().find(|(other, _)| *other == name).map(|&(_, value)| value);
    let passes = find("passes").unwrap();
    let passes = if passes == "prepare" { PIPELINE.to_vec() } else { passes.split(", ").collect() };

    let before = parse("case", text).unwrap();
    let mut after = before.clone();
    let options = Options { fast_math: find("fast-math").is_some(), ..Options::default() };
    let outcome = passes.iter().try_for_each(|text| {
        Step::parse(&tenrace_opt::passes(), text, &options)?.run(&mut after)?;
        after.verify()
    });
    if let Some(expected) = find("error") {
        let message = outcome.unwrap_err().message;
        return assert!(message.contains(expected), "{message}");
    }
    outcome.unwrap();
    let printed =
        print_with(&after, &PrintOptions { locations: true, elide_above: Some(64), ..PrintOptions::default() });
    let whole = print(&after);
    assert_eq!(print(&parse("printed", &whole).unwrap()), whole);
    let mut checks = 0;
    for &(name, value) in &directions {
        match (name, value.strip_prefix('@').and_then(|rest| rest.split_once(' '))) {
            ("ops", Some((function, ops))) => assert_eq!(op_names(&after, after.symbols()[function]), ops, "{printed}"),
            ("ops", None) => assert_eq!(op_names(&after, after.functions()[0]), value, "{printed}"),
            ("types", _) => {
                let types = after.types(after.yielded(after.body(after.functions()[0])));
                assert_eq!(Vec::from_iter(types.iter().map(shape_text)).join(" "), value, "{printed}");
            }
            ("has", _) => assert!(printed.contains(value), "no {value} in {printed}"),
            ("lacks", _) => assert!(!printed.contains(value), "{value} in {printed}"),
            ("unchanged", _) => assert_eq!(print(&after), print(&before)),
            ("same answers", _) => assert_same_answers(&before, &after),
            _ => continue,
        }
        checks += 1;
    }
    assert!(checks > 0, "the case expects nothing");
}

#[test]
fn every_case_meets_its_expectations() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files");
    let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    let topic = std::env::var("CASES").unwrap_or_default();
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with(&topic));
    paths.sort();
    let mut failed = Vec::new();
    for path in &paths {
        let text = std::fs::read_to_string(path).unwrap();
        let mut parts = text.split("// -----\n");
        let header = parts.next().unwrap();
        for case in parts {
            if catch_unwind(|| run_case(&format!("{header}{case}"))).is_err() {
                failed.push(format!("{}: {}", path.display(), case.lines().next().unwrap()));
                eprintln!("in {}", failed[failed.len() - 1]);
            }
        }
    }
    assert!(!paths.is_empty() && failed.is_empty(), "{failed:#?}");
}
