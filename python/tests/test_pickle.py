import copy
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenrace

IRIS = Path(__file__).parents[2] / "examples/iris"
FLOWER = [[5.9, 3.0, 4.2, 1.5]]
COUNTER = """
!l = tensor<i64>
!count = tensor<!tf_type.resource<!l>>
"tf_saved_model.global_tensor"() {sym_name = "count", is_mutable, type = !l, value = dense<0> : !l} : () -> ()
func.func @add(%x: !l, %count: !count {tf_saved_model.bound_input = @count}) -> !l {
  "tf.AssignAddVariableOp"(%count, %x) : (!count, !l) -> ()
  %0 = "tf.ReadVariableOp"(%count) : (!count) -> !l
  return %0 : !l
}
func.func @read(%count: !count {tf_saved_model.bound_input = @count}) -> !l {
  %0 = "tf.ReadVariableOp"(%count) : (!count) -> !l
  return %0 : !l
}
"""


@pytest.fixture
def counter(tmp_path):
    (tmp_path / "counter.mlir").write_text(COUNTER)
    return tenrace.load(tmp_path / "counter.mlir")


def count(model):
    return model.signatures["read"]()["output_0"]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_model_pickles_without_its_weights(protocol):
    model = tenrace.load(IRIS)
    data = pickle.dumps(model, protocol)
    assert len(data) < 500 + len(str(IRIS))
    got, want = (each.signatures["serving_default"](flowers=FLOWER) for each in (pickle.loads(data), model))
    np.testing.assert_equal(got, want)


def test_a_relative_path_is_found_from_another_process_and_folder(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.chdir(IRIS.parent)
        signature = tenrace.load("iris").signatures["serving_default"]
    monkeypatch.setenv("PYTHONPATH", str(Path(tenrace.__file__).parents[1]))
    program = f"import pickle, sys; print(pickle.load(sys.stdin.buffer)(flowers={FLOWER})['versicolor'][0])"
    printed = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(signature), cwd=tmp_path)
    assert float(printed) == pytest.approx(0.78214818, rel=1e-4)


def test_options_are_kept(tmp_path):
    # A GraphDef whose float32 placeholder x goes through a Neg named a, and then one named b.
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    def node(name, op, source, key):
        attribute = field(5, field(1, key) + field(2, b"\x30\x01"))
        return field(1, field(1, name) + field(2, op) + (field(3, source) if source else b"") + attribute)

    nodes = [(b"x", b"Placeholder", b"", b"dtype"), (b"a", b"Neg", b"x", b"T"), (b"b", b"Neg", b"a", b"T")]
    (tmp_path / "graph.pb").write_bytes(b"".join(node(*each) for each in nodes))
    model = tenrace.load(tmp_path / "graph.pb", feeds=["x:0"], fetches=["a:0"], threads=1, interpret=True)
    assert pickle.loads(pickle.dumps(model)).signatures["serving_default"].call({"x:0": 2.0}) == {"a:0": -2.0}


def test_state_goes_along(counter):
    counter.signatures["add"](input_0=5)
    unpickled, deep, shallow = pickle.loads(pickle.dumps(counter)), copy.deepcopy(counter), copy.copy(counter)
    counter.signatures["add"](input_0=1)
    assert (count(unpickled), count(deep), count(shallow)) == (5, 5, 6)
    assert count(pickle.loads(pickle.dumps(counter.new_session()))) == 0


def test_what_shared_a_state_shares_one_again(counter):
    things = counter.signatures["add"], counter, counter.new_session()
    add, model, session = pickle.loads(pickle.dumps(things))
    add(input_0=3)
    assert (count(model), count(session), count(counter)) == (3, 0, 0)


def test_a_model_or_signature_that_has_gone_is_named(tmp_path):
    shutil.copytree(IRIS, tmp_path / "iris")
    data = pickle.dumps(tenrace.load(tmp_path / "iris"))
    shutil.rmtree(tmp_path / "iris")
    with pytest.raises(tenrace.Error, match="iris"):
        pickle.loads(data)
    (tmp_path / "counter.mlir").write_text(COUNTER)
    data = pickle.dumps(tenrace.load(tmp_path / "counter.mlir").signatures["add"])
    (tmp_path / "counter.mlir").write_text(COUNTER.replace("@add", "@plus"))
    with pytest.raises(tenrace.Error, match="no signature 'add'"):
        pickle.loads(data)


def test_a_pickle_keeps_its_precision(tmp_path):
    rng = np.random.default_rng(0)
    weights, x = rng.standard_normal((96, 50), np.float32), rng.standard_normal((2, 96), np.float32)
    (tmp_path / "dense.mlir").write_text(f"""
    !w = tensor<96x50xf32>
    func.func @main(%x: tensor<2x96xf32>) -> tensor<2x50xf32> {{
      %w = "tf.Const"() {{value = dense<"0x{weights.tobytes().hex()}"> : !w}} : () -> !w
      %y = "tf.MatMul"(%x, %w) : (tensor<2x96xf32>, !w) -> tensor<2x50xf32>
      return %y : tensor<2x50xf32>
    }}""")
    model = tenrace.load(tmp_path / "dense.mlir", precision="int8")
    got, want = (each.signatures["main"](input_0=x)["output_0"] for each in (pickle.loads(pickle.dumps(model)), model))
    np.testing.assert_equal(got, want)
    assert 1e-3 < np.linalg.norm(got - x @ weights) / np.linalg.norm(got) < 3e-2
