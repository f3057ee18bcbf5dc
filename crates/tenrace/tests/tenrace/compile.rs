//! Compiling from a build script.
//!
//! Cargo would build all of tenrace again for the example's build script, so this test plays Cargo's part: it runs
//! the script as a second process of itself, and hands what that prints to rustc.

use std::path::Path;
use std::process::Command;

mod build_script {
    include!("../../../../examples/rust/build.rs");

    pub fn run() {
        main().unwrap()
    }
}

const AS_BUILD_SCRIPT: &str = "TENRACE_TEST_AS_BUILD_SCRIPT";

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_rust_example_builds_and_answers() {
    if std::env::var_os(AS_BUILD_SCRIPT).is_some() {
        return build_script::run();
    }
    let (example, out) = (Path::new(crate::IRIS).join("../rust"), tempfile::tempdir().unwrap());
    let mut script = Command::new(std::env::current_exe().unwrap());
    script.args(["the_rust_example_builds_and_answers", "--nocapture"]).current_dir(&example);
    script.env(AS_BUILD_SCRIPT, "1").env("OUT_DIR", out.path()).env("TARGET", "x86_64-unknown-linux-gnu");
    let printed = output_of(&mut script);
    let told = |key: &str| printed.split_once(&format!("cargo::{key}=")).unwrap().1.lines().next().unwrap();
    assert_eq!(told("rerun-if-changed"), "../iris");

    let (mut rustc, program) = (Command::new("rustc"), out.path().join("iris"));
    rustc.args(["--edition=2024", "-Dwarnings", "-L", told("rustc-link-search"), "-l", told("rustc-link-lib")]);
    output_of(rustc.arg(example.join("src/main.rs")).arg("-o").arg(&program).env("OUT_DIR", out.path()));
    assert_eq!(output_of(&mut Command::new(program)), "setosa 0.029  versicolor 0.782  virginica 0.189\n");
}
