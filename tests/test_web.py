"""`tenrace compile` to WebAssembly, under Node and in Chromium."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from browser import served
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "crates/tools/aot/tests/models/compiled.mlir"
PRELUDE = """
import { load } from "./my%20model%23.mjs";
const model = await load();
const [floats, int, flag] = [Float32Array, Int32Array, Uint8Array].map((Type) => (...values) => Type.from(values));
const x = floats(1, -2, 3);
const call = (...inputs) => {
  const named = Object.fromEntries(inputs.map((input, index) => [`input_${index}`, input]));
  try {
    return Object.values(model.call(named)).flatMap((output) => Array.from(output, Number));
  } catch (error) {
    return String(error);
  }
};
"""


@pytest.fixture
def evaluate(tenrace, tmp_path):
    """Compiles a model, and gives the value of an expression of JavaScript that calls it."""

    def run(expression, *flags, model=MODELS):
        subprocess.run(
            [tenrace, "compile", model, "--target=wasm32", "-o", tmp_path / "my model#.wasm", *flags], check=True
        )
        (tmp_path / "main.mjs").write_text(f"{PRELUDE}console.log(JSON.stringify({expression}));")
        return json.loads(subprocess.check_output(["node", tmp_path / "main.mjs"], timeout=60))

    return run


def test_loops_and_branches_follow_their_inputs(evaluate):
    assert evaluate("[call(x, int(0)), call(x, int(20))]", "--signature=loop") == [[1, -2, 3], [1024, -2048, 3072]]
    assert evaluate("[call(x, flag(7)), call(x, flag(0))]", "--signature=branch") == [[1, 4, 9], [-1, 2, -3]]


def test_state_lasts_but_for_a_failed_call_and_a_reset(evaluate):
    calls = "[call(x, int(0), int(1)), call(x, int(5), int(3)), call(x, int(4), int(0)), model.reset(), call(x, int(0), int(1))]"
    first, error, second, _, again = evaluate(calls, "--signature=variables")
    assert (first, second, again) == ([2, 2**32 - 2], [5, 2**32 + 1], first)
    assert "node 'pick'" in error and "[0, 3)" in error


def test_sizes_come_from_a_length_or_a_shape(evaluate, iris):
    flowers = "model.call({ flowers: floats(5.1, 3.5, 1.4, 0.2, 5.9, 3.0, 4.2, 1.5) }).versicolor"
    shape, values = evaluate(f"[{flowers}.shape, Array.from({flowers})]", "--shape=flowers=1..9x4", model=iris)
    assert shape == [2] and values == pytest.approx([0.0004, 0.782], abs=1e-3)

    product, refused = evaluate(
        "[call({ data: floats(1, 2), shape: [1, 2] }, floats(1, 2, 3, 4)), call(floats(1, 2, 3), floats(1, 2, 3, 4))]",
        *("--signature=product", "--shape=input_0=1..9x2", "--shape=input_1=2x2"),
    )
    assert product == [37, 54] and "input_0: float32[1..9, 2]" in refused


def test_a_wrong_input_shows_what_is_expected(evaluate):
    calls = "call(x), call(x, floats(1)), call([1, 2, 3], int(1)), call(floats(1), int(1)), call(x, int(1), x)"
    messages = evaluate(f"[{calls}, call({{ data: x, shape: [1, 3] }}, int(1))]", "--signature=loop")
    faults = [
        "'input_1' is missing",
        "type Float32Array",
        "type Array",
        "1 elements",
        "no input 'input_2'",
        "the shape [1,3]",
    ]
    for message, fault in zip(messages, faults, strict=True):
        assert message.startswith("TypeError") and fault in message
        assert message.endswith("input_0: float32[3], as Float32Array\n  input_1: int32[], as Int32Array")


@pytest.mark.parametrize(
    ("dtype", "array", "tolerance"), [("f32", "Float32Array", 6e-7), ("f64", "Float64Array", 3e-15)]
)
def test_functions_keep_their_digits_without_fused_multiply_adds(evaluate, tmp_path, dtype, array, tolerance):
    functions = {"Exp": np.exp, "Log": np.log, "Sin": np.sin, "Cos": np.cos, "Tanh": np.tanh, "Expm1": np.expm1}
    ty, x = f"tensor<201x{dtype}>", np.float32(np.geomspace(1e-3, 80, 201)).astype(np.float64)
    lines = [f'%{name} = "tf.{name}"(%x) : ({ty}) -> {ty}' for name in functions]
    lines += [
        f'%{name} = "tf.{name}"(%{a}, %{b}) : ({ty}, {ty}) -> {ty}'
        for name, a, b in [("Pow", "x", "Cos"), ("Mod", "Exp", "x")]
    ]
    names = [*functions, "Pow", "Mod"]
    types, results = ", ".join([ty] * len(names)), ", ".join(f"%{name}" for name in names)
    body = "\n".join(lines)
    (tmp_path / "f.mlir").write_text(f"func.func @f(%x: {ty}) -> ({types}) {{\n{body}\nreturn {results} : {types}\n}}")
    got = np.reshape(
        np.float64(evaluate(f"call({array}.from({x.tolist()}))", model=tmp_path / "f.mlir")), (len(names), -1)
    )
    expected = [*(function(x) for function in functions.values()), x ** got[3], np.fmod(got[0], x)]
    np.testing.assert_allclose(got, expected, rtol=tolerance)


@pytest.mark.parametrize("cpu", ["simd", "relaxed-simd"])
def test_the_page_reads_what_is_drawn(tenrace, browser, tmp_path, cpu):
    site = shutil.copytree(ROOT / "examples/web", tmp_path / "web")
    subprocess.run([tenrace, "compile", site / "digits.tflite", "--cpu", cpu, "-o", site / "digits.wasm"], check=True)
    ring = [(55 * np.sin(angle), -95 * np.cos(angle)) for angle in np.linspace(0, 2 * np.pi, 17)]
    drawings = {0: ring, 2: [(-50, -60), (-20, -95), (25, -90), (35, -40), (-50, 90), (65, 90)]}
    drawings[3] = [(-45, -80), (0, -100), (40, -65), (-5, -10), (50, 25), (45, 75), (0, 100), (-50, 80)]
    with served(site) as url:
        browser.get(url)
        canvas, output, clear = (browser.find_element(By.TAG_NAME, tag) for tag in ("canvas", "output", "button"))
        WebDriverWait(browser, 30).until(lambda _: not output.text.startswith("Loading"))
        for digit, (start, *points) in drawings.items():
            assert output.text == "Ready."
            pen = ActionChains(browser, duration=0).move_to_element_with_offset(canvas, *start).click_and_hold()
            for point in points:
                pen.move_to_element_with_offset(canvas, *point)
            pen.release().perform()
            assert output.text == f"That is {digit}."
            clear.click()
