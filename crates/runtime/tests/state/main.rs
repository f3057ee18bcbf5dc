//! Variables, tables, random numbers and assertions, on models in text.

mod files;
mod in_place;
mod loops;
mod random;
mod tables;
mod variables;
mod variants;

use std::path::{Path, PathBuf};

use tenrace_runtime::{Interrupt, Options, Session};
use tenrace_tensor::{Result, Tensor};

const ALIASES: &str = "
    !b = tensor<*xi1>
    !i = tensor<*xi32>
    !l = tensor<*xi64>
    !f = tensor<*xf32>
    !s = tensor<*x!tf_type.string>
    !r = tensor<!tf_type.resource>
";

/// An empty folder for one test's model.
fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("state").join(name);
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

fn load_in(folder: &Path, text: &str) -> Result<Session> {
    let file = folder.join("model.mlir");
    std::fs::write(&file, ALIASES.to_owned() + text).unwrap();
    Session::load(&file, &Options { threads: Some(2), dump: None, ..Options::default() })
}

fn load(name: &str, text: &str) -> Session {
    load_in(&folder(name), text).unwrap()
}

fn call(session: &Session, name: &str, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    session.call(session.module().find(Some(name))?, inputs.to_vec(), &Interrupt::default())
}

fn fork(session: &Session) -> Session {
    Session::new(session.module().clone()).unwrap()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, part: &str) {
    let message = outcome.err().expect("it should fail").message;
    assert!(message.contains(part), "no {part:?} in: {message}");
}

fn words(words: &[&str]) -> Tensor {
    Tensor::from_strings(&[words.len()], words.iter().map(|word| word.as_bytes().to_vec()).collect()).unwrap()
}

fn word(word: &str) -> Tensor {
    words(&[word]).reshaped(&[]).unwrap()
}

fn longs(values: &[i64]) -> Tensor {
    Tensor::vector(values)
}

fn ints(values: &[i32]) -> Tensor {
    Tensor::vector(values)
}
