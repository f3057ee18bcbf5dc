//! The library and the command, on the example model and on small models in text.

mod api;
#[cfg(feature = "cli")]
mod cli;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod compile;
mod forests;
mod graphs;
mod keras;
mod numerics;
mod op_coverage;
#[cfg(feature = "cli")]
mod opt;
mod precision;
#[cfg(feature = "cli")]
mod replaced_files;
mod tensors;
mod tflite;
#[cfg(feature = "cli")]
mod tune;

const IRIS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/iris");

/// One flower of each species, and the probabilities that TensorFlow gives them.
const FLOWERS: [f32; 12] = [5.1, 3.5, 1.4, 0.2, 5.9, 3.0, 4.2, 1.5, 6.7, 3.0, 5.2, 2.3];
const ANSWERS: [(&str, [f32; 3]); 3] = [
    ("setosa", [0.999_583_2, 0.028_884_338, 0.000_175_502_94]),
    ("versicolor", [0.000_361_756_68, 0.782_148_2, 0.013_411_909]),
    ("virginica", [0.000_055_035_325, 0.188_967_53, 0.986_412_64]),
];

fn assert_close(got: &[f32], expected: &[f32]) {
    let close = got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-4 * b.abs());
    assert!(close, "{got:?}, expected {expected:?}");
}

/// The path of a model in `tests/models`.
fn model(name: &str) -> String {
    format!("{}/tests/models/{name}.mlir", env!("CARGO_MANIFEST_DIR"))
}

/// A function of the float32 `%x` of the shape `from`, whose `body` defines the float32 `%y`.
fn function(from: &str, body: &str) -> String {
    format!("!x = tensor<{from}xf32>\n!y = tensor<*xf32>\nfunc.func @main(%x: !x) -> !y {{\n{body}\nreturn %y : !y\n}}")
}

/// The `tenrace` command, under the emulator that `tools/cross` names if it was built for another machine.
fn binary() -> std::process::Command {
    let path = env!("CARGO_BIN_EXE_tenrace");
    let runner = std::env::var("TENRACE_TEST_RUNNER").ok();
    let mut command = std::process::Command::new(runner.as_deref().unwrap_or(path));
    command.args(runner.map(|_| path));
    command
}
