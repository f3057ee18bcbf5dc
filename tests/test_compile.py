"""`tenrace compile`: models linked into plain programs for each target, which run under qemu where they must."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from compiled import TARGETS, Program, emulator, run

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "crates/tools/aot/tests/models/compiled.mlir"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wcast-qual", "-Werror"]
X = np.float32([1, -2, 3])


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param


@pytest.fixture
def program(tenrace, target, tmp_path):
    return lambda signature, *flags: Program(tenrace, MODELS, target, tmp_path, ["--signature", signature, *flags])


def call(program, calls, threads=1):
    """Takes and gives values by position, as lists."""
    results = program.call([dict(zip(program.inputs, inputs, strict=True)) for inputs in calls], threads)
    return [it if isinstance(it, str) else [output.tolist() for output in it.values()] for it in results]


def test_a_loop_runs_as_often_as_its_input_says(program):
    assert call(program("loop"), [(X, 0), (X, 2), (X, 20)]) == [[list(X * factor)] for factor in (1, 2, 1024)]


def test_a_branch_follows_its_input(program):
    assert call(program("branch"), [(X, True), (X, False)]) == [[[1, 4, 9]], [[-1, 2, -3]]]


def test_variables_last_from_call_to_call(program):
    results = call(program("variables"), [(X, 0, 1), (X, 4, 0), (X, 2, 2)])
    assert results == [[2, 2**32 - 2], [5, 2**32 + 1], [18, 2**32 + 2]]


def test_a_variable_that_is_only_read_is_a_weight(program):
    assert call(program("reader"), [(X,)]) == [[[1, -4, 0]]]


def test_an_index_out_of_range_is_an_error_that_leaves_the_state_alone(program):
    *errors, after = call(program("variables"), [(X, 5, 3), (X, 5, -1), (X, 5, 2**31 - 1), (X, 1, 0)])
    assert all("node 'pick'" in error and "[0, 3)" in error for error in errors)
    assert after == [2, 2**32 - 2]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_lent_threads_change_no_answer(program, threads):
    a, b = np.random.default_rng(1).integers(-2, 3, (2, 4, 150, 150)).astype(np.float32)
    product = program("product", "--shape=input_0=150x150", "--shape=input_1=150x150")
    assert call(product, list(zip(a, b, strict=True)), threads) == [[it.tolist()] for it in a @ b @ b]


def test_an_int8_model_answers_as_the_interpreter(tenrace, iris, target, tmp_path):
    flowers = np.random.default_rng(2).uniform([4, 2, 1, 0], [8, 4.5, 7, 2.5], (37, 4)).astype(np.float32)
    inputs, model, expect = tmp_path / "in.npz", tmp_path / "iris.tflite", tmp_path / "expect.npz"
    np.savez(inputs, flowers=flowers)
    run(tenrace, "convert", iris, "-o", model, "--quantize", "int8", "--calibrate", inputs)
    run(tenrace, "run", model, "--inputs", inputs, "--interpret", "--output", expect)
    for cpu in [[], ["--cpu=dotprod"]] if target.startswith("aarch64") else [[]]:
        [got] = Program(tenrace, model, target, tmp_path, ["--shape=flowers=37x4", *cpu]).call([{"flowers": flowers}])
        for name, want in np.load(expect).items():
            np.testing.assert_allclose(got[name], want, atol=1.01 / 256)


def dense_model(folder, weights, dtype):
    """A layer with a tanh, which takes and gives float32 and computes in `dtype`."""
    (folder / "dense.mlir").write_text(f"""
    func.func @main(%x: tensor<5x96xf32>) -> tensor<5x50xf32> {{
      %w = "tf.Const"() {{value = dense<"0x{weights.tobytes().hex()}"> : tensor<96x50xf32>}} : () -> tensor<96x50xf32>
      %a = "tf.Cast"(%x) : (tensor<5x96xf32>) -> tensor<5x96x{dtype}>
      %b = "tf.Cast"(%w) : (tensor<96x50xf32>) -> tensor<96x50x{dtype}>
      %c = "tf.MatMul"(%a, %b) : (tensor<5x96x{dtype}>, tensor<96x50x{dtype}>) -> tensor<5x50x{dtype}>
      %d = "tf.Tanh"(%c) : (tensor<5x50x{dtype}>) -> tensor<5x50x{dtype}>
      %y = "tf.Cast"(%d) : (tensor<5x50x{dtype}>) -> tensor<5x50xf32>
      return %y : tensor<5x50xf32>
    }}""")
    return folder / "dense.mlir"


@pytest.mark.parametrize(
    ("dtype", "precision", "least", "most"),
    [
        ("f16", "float32", 1e-5, 1e-3),
        ("bf16", "float32", 1e-3, 1e-2),
        ("f64", "float32", 0, 5e-8),
        ("complex<f32>", "float32", 0, 1e-6),
        ("complex<f64>", "float32", 0, 5e-8),
        ("f32", "bfloat16", 5e-4, 5e-3),
        ("f32", "int16", 1e-5, 1e-3),
        ("f32", "int8", 2e-3, 2e-2),
        ("f32", "int4", 3e-2, 0.2),
    ],
)
def test_each_type_and_precision_has_its_own_error(tenrace, target, tmp_path, dtype, precision, least, most):
    rng = np.random.default_rng(3)
    weights, x = rng.standard_normal((96, 50), np.float32) / 16, rng.standard_normal((5, 96), np.float32)
    model = dense_model(tmp_path, weights, dtype)
    if target.startswith("arm-") and "f64" in dtype:
        command = [tenrace, "compile", model, "--target", target, "-o", tmp_path / "dense.o"]
        assert "has no generated code" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
        return
    exact = np.tanh(x.astype(np.float64) @ weights)
    for cpu in [[], ["--cpu=dotprod"], ["--cpu=bf16"]] if target.startswith("aarch64") else [[]]:
        [got] = Program(tenrace, model, target, tmp_path, [f"--precision={precision}", *cpu]).call([{"input_0": x}])
        assert least <= np.linalg.norm(got["output_0"] - exact) / np.linalg.norm(exact) <= most


def test_the_c_example(tenrace, target, tmp_path):
    settings = [f"TENRACE={Path(tenrace).resolve()}", f"BUILD={tmp_path}", f"CC={target}-gcc"]
    run("make", "-C", ROOT / "examples/c", *settings)
    assert run(*emulator(target), tmp_path / "iris").stdout.decode().splitlines() == [
        "setosa 1.000  versicolor 0.000  virginica 0.000",
        "setosa 0.029  versicolor 0.782  virginica 0.189",
        "setosa 0.000  versicolor 0.013  virginica 0.986",
    ]
    segments = run("readelf", "--wide", "--segments", tmp_path / "iris").stdout.decode()
    assert [line.split()[-2] for line in segments.splitlines() if "GNU_STACK" in line] == ["RW"]


def compile_all(tenrace, folder, *signatures):
    for signature in signatures:
        run(tenrace, "compile", MODELS, "--signature", signature, "-o", folder / f"{signature}.o")
    return [folder / f"{signature}.o" for signature in signatures]


@pytest.mark.parametrize("compiler", [["gcc", "-xc", "-std=c99"], ["g++", "-xc++", "-std=c++11"]])
def test_headers_keep_names_as_text_and_models_share_a_shared_library(tenrace, tmp_path, compiler):
    run("gcc", "-shared", *compile_all(tenrace, tmp_path, "names", "variables", "loop"), "-o", tmp_path / "models.so")
    source = b"""
        #include <stdio.h>
        #include "loop.h"
        #include "names.h"
        #include "variables.h"
        int main(void) {
            static char scratch[NAMES_SCRATCH_BYTES + LOOP_SCRATCH_BYTES];
            float x[NAMES_IN_A_B_COUNT] = {1, 2, 3}, y[NAMES_IN_A_B_2_COUNT], element;
            int32_t index = 3;
            unsigned char cancel = 1;
            puts(names_message(names_run(x, x, &index, &element, y, scratch)));
            return loop_run_with(x, &index, y, scratch, NULL, &cancel) != LOOP_CANCELLED;
        }
    """
    output = ["-xnone", tmp_path / "models.so", "-o", tmp_path / "main"]
    run(*compiler, *STRICT, f"-I{tmp_path}", "-", *output, stdin=source)
    assert run(tmp_path / "main", timeout=60).stdout.decode().startswith("node '*/ \"\\??/\n é' (tf.GatherV2)")


def test_rust_modules_have_state_teams_errors_and_cancellation(tenrace, tmp_path):
    objects = compile_all(tenrace, tmp_path, "names", "variables", "loop")
    (tmp_path / "main.rs").write_text("""
        #[path = "loop.rs"] mod endless;
        mod names;
        mod variables;
        use std::sync::atomic::{AtomicBool, Ordering};
        fn main() {
            let (x, mut y, mut element, mut trips) = ([1.0, 2.0, 3.0], [0.0; 3], [0.0], [0]);
            let mut scratch = vec![0; names::SCRATCH_BYTES + variables::SCRATCH_BYTES + endless::SCRATCH_BYTES];
            let error = names::run(&x, &x, &[3], &mut element, &mut y, &mut scratch).unwrap_err();
            assert!(error.to_string().contains(" é' (tf.GatherV2)"));

            let mut state = variables::State::default();
            for expected in [6.0, 10.0] {
                variables::run(&x, &[2], &[1], &mut element, &mut trips, &mut state, &mut scratch).unwrap();
                assert_eq!(element, [expected]);
            }
            assert_eq!(trips, [1 << 32]);

            let (team, cancel) = (endless::Team::default(), AtomicBool::new(false));
            std::thread::scope(|scope| {
                scope.spawn(|| team.help());
                scope.spawn(|| cancel.store(true, Ordering::Relaxed));
                let outcome = endless::run_with(&x, &[1], &mut y, &mut scratch, Some(&team), Some(&cancel));
                team.dismiss();
                assert_eq!(outcome, Err(endless::Error::CANCELLED));
            });
            println!("done");
        }
    """)
    link = [f"-Clink-arg={path}" for path in objects]
    run("rustc", "--edition=2021", "-Dwarnings", *link, tmp_path / "main.rs", "-o", tmp_path / "main")
    assert run(tmp_path / "main", timeout=60).stdout == b"done\n"


RANGED = r"""
#include <stdio.h>
#include <stdlib.h>
#include "model.h"

/* Multiplies matrices of the size that its argument gives, in arrays that are no longer than that. */
int main(int count, char **arguments) {
    size_t n = (size_t)atoi(arguments[count - 1]), shape[2];
    int code = model_out_output_0_shape(n, shape);
    if (code != MODEL_OK) return printf("%s", model_message(code)) < 0;
    float *a = malloc(n * 40 * sizeof *a), *y = malloc(shape[0] * shape[1] * sizeof *y), b[40 * 40];
    void *scratch = malloc(MODEL_SCRATCH_BYTES);
    for (size_t i = 0; i < n * 40; i++) a[i] = (float)(i % 5);
    for (size_t i = 0; i < 40 * 40; i++) b[i] = (float)(i % 3);
    code = model_run(n, a, b, y, scratch);
    for (size_t i = 0; i < shape[0] * shape[1]; i++) printf("%.0f ", (double)y[i]);
    return code;
}
"""


def test_one_object_takes_a_range_of_sizes(tenrace, target, tmp_path):
    shapes = ["--shape=input_0=1..20x40", "--shape=input_1=40x40"]
    run(tenrace, "compile", MODELS, "--signature=product", "--target", target, *shapes, "-o", tmp_path / "model.o")
    (tmp_path / "main.c").write_text(RANGED)
    run(f"{target}-gcc", *STRICT, "-static", tmp_path / "main.c", tmp_path / "model.o", "-o", tmp_path / "main")
    b = np.arange(1600).reshape(40, 40) % 3
    for rows in (1, 7, 20):
        expected = np.arange(40 * rows).reshape(rows, 40) % 5 @ b @ b
        printed = run(*emulator(target), tmp_path / "main", str(rows)).stdout
        assert [int(it) for it in printed.split()] == list(expected.flat)
    for rows in (0, 21):
        assert b"outside the range" in run(*emulator(target), tmp_path / "main", str(rows)).stdout
