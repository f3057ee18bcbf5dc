//! `tenrace tune`, and the files that it writes. What it picks depends on the machine, so only its promises are tested.

use std::fs;
use std::path::Path;

use tenrace::{Options, Tensor};
use tenrace_data::arrays;

use crate::cli::assert_says;
use crate::function;
use crate::precision::{answer_of_file, constant, noise, relative_error};

const WIDTH: usize = 256;

/// Two layers side by side. `loud` gives a hundred times as much of the result as `quiet`.
fn write_model(path: &Path, seed: u64) {
    let loud = Vec::from_iter(noise(WIDTH * WIDTH, seed).into_iter().map(|weight| 100.0 * weight));
    let body = constant("u", "256x256", &loud)
        + &constant("w", "256x256", &noise(WIDTH * WIDTH, 1))
        + r#"%a = "tf.MatMul"(%x, %u) : (!x, tensor<256x256xf32>) -> !y loc("loud")
        %b = "tf.MatMul"(%x, %w) : (!x, tensor<256x256xf32>) -> !y loc("quiet")
        %y = "tf.AddV2"(%a, %b) : (!y, !y) -> !y"#;
    fs::write(path, function("?x256", &body)).unwrap();
}

/// A folder with a model and 48 samples, and the paths of those and of a file of precisions.
fn files() -> (tempfile::TempDir, [String; 3]) {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["model.mlir", "samples.npz", "precision.json"].map(|name| folder.path().join(name));
    write_model(&paths[0], 0);
    let samples = tenrace_tensor::Tensor::new(&[48, WIDTH], &noise(48 * WIDTH, 2)).unwrap();
    arrays::write(&paths[1], &[("input_0".to_owned(), samples)]).unwrap();
    (folder, paths.map(|path| path.to_str().unwrap().to_owned()))
}

/// The error of `model` with the precisions in `file`, on inputs that `tune` has not seen.
fn error_with(model: &str, file: &str) -> f32 {
    let x = Tensor::new(&[64, WIDTH], &noise(64 * WIDTH, 3)).unwrap();
    let [got, exact] =
        [Options::new().precision(file), Options::new()].map(|options| answer_of_file(model.as_ref(), &x, &options));
    relative_error(&got, &exact)
}

#[test]
fn the_budget_holds_on_other_inputs() {
    let (_folder, [model, samples, file]) = files();
    for budget in ["0", "0.001", "0.03"] {
        let arguments = ["tune", &model, "--inputs", &samples, "--batch-size", "4", "--max-error", budget, "-o", &file];
        assert_says(
            0,
            &arguments,
            &["loud", "quiet", "on the 8 calls", "on 4 others", "times as fast", "times as small"],
        );
        assert!(error_with(&model, &file) <= budget.parse().unwrap(), "{}", fs::read_to_string(&file).unwrap());
    }
}

#[test]
fn what_cannot_be_tuned_is_refused_and_nothing_is_written() {
    let (_folder, [model, samples, file]) = files();
    let tune = ["tune", &model, "--inputs", &samples, "--max-error", "0.01", "-o"];
    assert_says(1, &[&tune[..], &[&file, "--batch-size", "24"]].concat(), &["enough for 2 calls"]);
    assert_says(1, &[&tune[..], &[&samples]].concat(), &["a file of inputs"]);
    let flowers = tenrace_tensor::Tensor::new(&[3, 4], &crate::FLOWERS).unwrap();
    arrays::write(samples.as_ref(), &[("flowers".to_owned(), flowers)]).unwrap();
    assert_says(1, &[&["tune", crate::IRIS], &tune[2..], &[&file]].concat(), &["no product or convolution"]);
    assert!(!Path::new(&file).exists());
}

/// A file of version 1 for `write_model(_, 0)`. Users keep such files, so this text must go on working.
const STORED: &str = r#"{
  "format": "tenrace precision",
  "version": 1,
  "weights": "33450e9993067d5d",
  "layers": { "loud": "float32", "quiet": "int4" }
}"#;

#[test]
fn a_stored_file_narrows_the_layers_that_it_names() {
    let (_folder, [model, _, file]) = files();
    for text in [STORED.to_owned(), format!("\u{feff}{}\r\n", STORED.replace('\n', "\r\n"))] {
        fs::write(&file, text).unwrap();
        let error = error_with(&model, &file);
        assert!((3e-4..1.5e-3).contains(&error), "{error:e}");
    }
}

#[test]
fn a_file_that_does_not_fit_is_refused_with_its_cause() {
    let (_folder, [model, _, file]) = files();
    let bench = ["bench", &model, "--seconds", "0", "--precision", &file];
    for (from, to, cause) in [
        ("\"version\": 1", "\"version\": 2", "upgrade"),
        ("int4", "int3", "layer 'quiet' has the precision \"int3\""),
        ("quiet", "queit", "no layer 'queit'"),
        ("tenrace precision", "other", "`tenrace tune` writes those"),
        ("\"layers\":", "layers:", "line 5"),
    ] {
        fs::write(&file, STORED.replace(from, to)).unwrap();
        assert_says(1, &bench, &["precision.json", cause]);
    }
    fs::write(&file, STORED).unwrap();
    write_model(model.as_ref(), 7);
    assert_says(1, &bench, &["precision.json", "other weights", "tenrace tune"]);
}
