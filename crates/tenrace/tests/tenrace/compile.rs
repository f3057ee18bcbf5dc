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

const RANGED: &str = r#"
mod iris { include!("iris.rs"); }

fn main() {
    let mut scratch = vec![0; iris::SCRATCH_BYTES];
    let flowers = [5.1, 3.5, 1.4, 0.2, 5.9, 3.0, 4.2, 1.5, 6.7, 3.0, 5.2, 2.3];
    for rows in [3, 1] {
        let [length] = iris::out_setosa_shape(rows).unwrap();
        let [mut a, mut b, mut c] = [0; 3].map(|_| vec![0.0; length]);
        iris::run(rows, &flowers[..4 * rows], &mut a, &mut b, &mut c, &mut scratch).unwrap();
        println!("{b:.2?}");
    }
    assert_eq!(iris::run(33, &flowers, &mut [], &mut [], &mut [], &mut scratch), Err(iris::Error::BAD_SIZES));
}
"#;

#[test]
fn a_module_for_a_range_of_sizes_takes_slices() {
    let out = tempfile::tempdir().unwrap();
    let compilation = tenrace::Compilation::new(crate::IRIS).shape_ranges("flowers", &[1..=32, 4..=4]);
    compilation.write(out.path().join("libiris.a")).unwrap();
    std::fs::write(out.path().join("main.rs"), RANGED).unwrap();
    let arguments = ["--edition=2024", "-Dwarnings", "-L.", "-lstatic=iris", "main.rs"];
    output_of(Command::new("rustc").args(arguments).current_dir(out.path()));
    // The chance of versicolor for one flower of each species, and then for the first alone.
    assert_eq!(output_of(&mut Command::new(out.path().join("main"))), "[0.00, 0.78, 0.01]\n[0.00]\n");
}
