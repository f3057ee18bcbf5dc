use std::path::Path;
use std::process::{Command, Output};

use tenrace_data::arrays;
use tenrace_tensor::{DType, Tensor};

use crate::{ANSWERS, FLOWERS, IRIS, assert_close, model};

const SETOSA: &str = "flowers=[[5.1, 3.5, 1.4, 0.2]]";

fn tenrace(arguments: &[&str]) -> Command {
    let mut command = crate::binary();
    command.args(arguments).env_remove("TENRACE_DUMP");
    command
}

/// Runs a command that must exit with `status`, and returns its report or its complaint.
fn expect(status: i32, command: &mut Command) -> String {
    let Output { status: got, stdout, stderr } = command.output().unwrap();
    assert_eq!(got.code(), Some(status), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(if status == 0 { stdout } else { stderr }).unwrap()
}

pub fn assert_says(status: i32, arguments: &[&str], parts: &[&str]) {
    let text = expect(status, &mut tenrace(arguments));
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

fn read(file: &Path, name: &str) -> Tensor {
    let (_, array) = arrays::read(file).unwrap().into_iter().find(|(key, _)| key == name).unwrap();
    array.into_tensor(Some(DType::F32)).unwrap()
}

#[test]
fn run_prints_a_summary() {
    assert_says(0, &["run", IRIS, "--input", SETOSA], &["setosa: float32[1]      [0.99958", "virginica: float32[1]"]);
    let x = format!("x={:?}", Vec::from_iter(0..100));
    let summary = "scaled: float32[100]  [0, 2, 4, ..., 194, 196, 198]  min 0, mean 99, max 198 at element 99\n";
    assert_says(0, &["run", &model("several"), "--signature", "scale", "--input", &x, "--input", "by=2"], &[summary]);
}

#[test]
fn run_reads_and_writes_files() {
    let folder = tempfile::tempdir().unwrap();
    for (extension, flag) in [("npz", "--fast-math"), ("json", "--interpret")] {
        let [inputs, output] = ["in", "out"].map(|name| folder.path().join(name).with_extension(extension));
        arrays::write(&inputs, &[("flowers".to_owned(), Tensor::new(&[3, 4], &FLOWERS).unwrap())]).unwrap();
        assert_eq!(expect(0, tenrace(&["run", IRIS, flag, "--inputs"]).arg(&inputs).arg("--output").arg(&output)), "");
        ANSWERS.iter().for_each(|(name, expected)| assert_close(read(&output, name).values().unwrap(), expected));
    }
}

#[test]
fn steps_are_stacked() {
    let several = model("several");
    let scale = ["run", &several, "--signature", "scale", "--steps", "--input", "x=[[1, 2], [3, 4]]", "--input"];
    assert_says(0, &[&scale[..], &["by=[10, 100]"]].concat(), &["float32[2, 2]  [[10, 20], [300, 400]]"]);
    assert_says(1, &[&scale[..], &["by=[10]"]].concat(), &["input 'by' has shape [1], but another has 2 steps"]);
    let echo = ["run", &several, "--signature", "echo", "--steps", "--input", r#"text=[["a"], ["b"]]"#];
    assert_says(0, &echo, &[r#"[["a"], ["b"]]"#, "[[1, 2], [1, 2]]"]);
}

#[test]
fn a_string_input_is_json_or_bare() {
    for (input, shown) in [
        ("text=a=b c", r#"["a=b c"]"#),
        ("text=1.50", r#"["1.50"]"#),
        (r#"text="[a]""#, r#"["[a]"]"#),
        (r#"text=["a", "é"]"#, r#"["a", "é"]"#),
    ] {
        assert_says(0, &["run", &model("several"), "--signature", "echo", "--input", input], &[shown]);
    }
}

#[test]
fn a_fault_of_the_model_or_its_input_exits_with_1_and_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.npz");
    let expected = "flowers: float32[?, 4]";
    for (arguments, part) in [
        (&[IRIS][..], expected),
        (&[IRIS, "--input", "petals=[[1, 2, 3, 4]]"], expected),
        (&[IRIS, "--input", "flowers=[1, 2]"], expected),
        (&[IRIS, "--input", r#"flowers=[["a", "b", "c", "d"]]"#], expected),
        (&[IRIS, "--input", "flowers=[[1, 2"], expected),
        (&[IRIS, "--signature", "other"], "choose from 'serving_default'"),
        (&[IRIS, "--inputs", "absent.npz"], "absent.npz"),
        (&["absent-model"], "absent-model"),
        (&[&model("unsupported")], "tf.Imported (node 'layer/two')"),
    ] {
        assert_says(1, &[&["run", "--output", output.to_str().unwrap()], arguments].concat(), &[part]);
        assert!(!output.exists());
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    assert_says(2, &["run"], &["MODEL"]);
    assert_says(2, &["run", IRIS, "--device", "abacus"], &["cpu"]);
    assert_says(2, &["run", IRIS, "--threads", "0"], &["--threads"]);
    assert_says(2, &["run", IRIS, "--input", "flowers"], &["NAME=VALUE"]);
    assert_says(2, &["run", IRIS, "--interpret", "--no-fallback"], &["--no-fallback"]);
    assert_says(2, &["bench", IRIS, "--seconds=-1"], &["--seconds"]);
}

#[test]
fn inspect_works_on_models_that_run_and_that_do_not() {
    assert_says(0, &["inspect", IRIS], &["flowers: float32[?, 4]", "setosa: float32[?]", "weights: ", "1  tf.Softmax"]);
    let missing = ["1  tf.Tanh", "unsupported", "tf.HomeMade (node 'layer/one')", "tf.Imported (node 'layer/two')"];
    assert_says(0, &["inspect", &model("unsupported")], &missing);
}

#[test]
fn bench_makes_up_inputs() {
    let arguments = ["bench", IRIS, "--seconds", "0", "--profile", "--shape", "flowers=7x4"];
    assert_says(0, &arguments, &["flowers: float32[7, 4]", "calls       5", "p99", "of peak", "total"]);
    assert_says(1, &["bench", IRIS, "--shape", "petals=7x4"], &["'petals'", "flowers: float32[?, 4]"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(expect(0, tenrace(&["inspect", IRIS]).stdout(writer)), "");
}

#[test]
fn the_dump_holds_each_core_program() {
    let folder = tempfile::tempdir().unwrap();
    let dump = folder.path().join("dump");
    expect(0, tenrace(&["run", IRIS, "--input", SETOSA]).env("TENRACE_DUMP", &dump));
    assert!(std::fs::read_to_string(dump.join("core-000.mlir")).unwrap().contains("core."));
}

#[test]
fn steps_carry_state_and_prints_reach_the_standard_streams() {
    let arguments = ["run", &model("counter"), "--signature", "add", "--steps", "--input", "input_0=[1, 2, 3]"];
    let Output { stdout, stderr, .. } = tenrace(&arguments).output().unwrap();
    let stdout = String::from_utf8(stdout).unwrap();
    assert!(stdout.starts_with("added;added;added;") && stdout.contains("11, 13, 16"), "{stdout}");
    assert_eq!(String::from_utf8(stderr).unwrap(), "total [11]\ntotal [13]\n");
}

#[test]
fn a_timeout_ends_an_endless_loop() {
    let spin = ["run", &model("counter"), "--signature", "spin", "--input", "input_0=1", "--timeout"];
    assert_says(1, &[&spin[..], &["0.05"]].concat(), &["passed its deadline"]);
    assert_says(2, &[&spin[..], &["soon"]].concat(), &["not a number of seconds"]);
}

#[test]
fn a_model_is_converted_quantised_and_compared() {
    let folder = tempfile::tempdir().unwrap();
    let (file, data) = (folder.path().join("iris.tflite"), folder.path().join("data.npz"));
    arrays::write(&data, &[("flowers".to_owned(), Tensor::new(&[3, 4], &FLOWERS).unwrap())]).unwrap();
    let (file, data) = (file.to_str().unwrap(), data.to_str().unwrap());
    assert_says(0, &["convert", IRIS, "-o", file], &["bytes", "made-up", "serving_default setosa"]);
    assert_says(0, &["diff", IRIS, file, "--inputs", data, "--max-error", "1e-5"], &["virginica"]);
    assert_says(1, &["convert", IRIS, "-o", file, "--quantize", "int8"], &["--calibrate"]);
    let int8 = ["convert", IRIS, "-o", file, "--quantize", "int8", "--calibrate", data, "--io-type", "int8"];
    assert_says(0, &int8, &["relative error", "lose most", "tfl.fully_connected"]);
    assert_says(0, &["diff", IRIS, file, "--inputs", data, "--max-error", "0.2"], &["relative error"]);
    assert_says(1, &["diff", IRIS, file, "--inputs", data, "--max-error", "1e-5"], &["more than --max-error"]);
}

#[test]
fn neither_the_command_nor_the_library_writes_over_a_model() {
    let folder = tempfile::tempdir().unwrap();
    let graph = folder.path().join("iris.pb");
    expect(0, tenrace(&["opt", IRIS, "-o"]).arg(&graph));
    let before = std::fs::read(&graph).unwrap();
    assert!(expect(1, tenrace(&["opt", "iris.pb", "-o"]).arg(&graph).current_dir(&folder)).contains("would destroy"));

    let object = folder.path().join("iris.o");
    std::fs::hard_link(&graph, &object).unwrap();
    let refusal = tenrace::Compilation::new(&graph).shape("flowers:0", &[1, 4]).write(&object).unwrap_err();
    assert!(refusal.to_string().contains("would destroy"), "{refusal}");
    assert_eq!(std::fs::read(&object).unwrap(), before);
}
