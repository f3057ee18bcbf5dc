//! Every op that `docs/ops.md` says can run is in a test that runs ops.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// The folders, under `crates`, of the tests that compare what ops compute.
const FOLDERS: [&str; 4] = ["middle/host/tests", "middle/lower/tests", "runtime/tests", "tenrace/tests"];
/// Unit tests that do the same.
const FILES: [&str; 3] = ["runtime/src/tests.rs", "runtime/src/batching/tests.rs", "runtime/src/control/tests.rs"];

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '>')
}

/// The names in the page's lists, but for those of ops that cannot run.
fn runnable_ops(page: &str) -> BTreeSet<&str> {
    let mut ops = BTreeSet::new();
    for item in page.split("\n- **").skip(1).filter(|item| !item.starts_with("Not supported")) {
        let (_, list) = item.split_once("**").unwrap();
        let list = list.split("\n\n").next().unwrap();
        ops.extend(list.split(',').map(str::trim));
    }
    ops
}

/// Adds the names of the ops in the file or folder at `path`.
fn collect_names(path: &Path, names: &mut BTreeSet<String>) {
    if path.is_dir() {
        for entry in path.read_dir().unwrap() {
            collect_names(&entry.unwrap().path(), names);
        }
        return;
    }
    let bytes = fs::read(path).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let first_word = |text: &str| text.split(|c| !is_name_character(c)).next().unwrap().to_owned();
    match path.extension().and_then(|extension| extension.to_str()) {
        // A SavedModel also holds ops that no signature runs.
        Some("pb") if !path.ends_with("saved_model.pb") => names.extend(ops_of_graph_def(&bytes)),
        Some("rs" | "mlir") => names.extend(text.split("\"tf.").skip(1).map(first_word)),
        Some("txt") => names.extend(text.lines().map(first_word)),
        _ => {}
    }
}

/// The op of a node is its second field: the tag, one byte of length, and the name.
fn ops_of_graph_def(bytes: &[u8]) -> Vec<String> {
    const OP_TAG: u8 = 0x12;
    let mut names = Vec::new();
    for (place, pair) in bytes.windows(2).enumerate() {
        if pair[0] == OP_TAG
            && let Some(name) = bytes[place + 2..].get(..usize::from(pair[1]))
        {
            names.push(String::from_utf8_lossy(name).into_owned());
        }
    }
    names
}

#[test]
fn every_op_that_runs_is_in_a_test() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut tested = BTreeSet::new();
    for place in FOLDERS.iter().chain(&FILES) {
        collect_names(&crates.join(place), &mut tested);
    }
    let page = fs::read_to_string(crates.join("../docs/ops.md")).unwrap();
    let runnable = runnable_ops(&page);
    assert!(runnable.len() > 500);
    let untested = Vec::from_iter(runnable.into_iter().filter(|&op| !tested.contains(op)));
    assert!(untested.is_empty(), "add these to a script in tests/graphs: {untested:?}");
}
