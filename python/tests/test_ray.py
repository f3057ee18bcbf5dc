import os
import signal
from pathlib import Path

import numpy as np
import pytest
import tenrace

IRIS = Path(__file__).parents[2] / "examples/iris"
# Squares x, and tells each row how many calls this copy of the model has had.
COUNTING = """
!l = tensor<i64>
!v = tensor<?xi64>
!count = tensor<!tf_type.resource<!l>>
"tf_saved_model.global_tensor"() {sym_name = "count", is_mutable, type = !l, value = dense<0> : !l} : () -> ()
func.func @square(%x: !v {tf_saved_model.index_path = ["id"]}, %count: !count {tf_saved_model.bound_input = @count})
    -> (!v {tf_saved_model.index_path = ["square"]}, !v {tf_saved_model.index_path = ["calls"]}) {
  %one = "tf.Const"() {value = dense<1> : !l} : () -> !l
  "tf.AssignAddVariableOp"(%count, %one) : (!count, !l) -> ()
  %calls = "tf.ReadVariableOp"(%count) : (!count) -> !l
  %zeros = "tf.ZerosLike"(%x) : (!v) -> !v
  %0 = "tf.Mul"(%x, %x) : (!v, !v) -> !v
  %1 = "tf.AddV2"(%zeros, %calls) : (!v, !l) -> !v
  return %0, %1 : !v, !v
}
"""
COLUMNS = """
!s = tensor<?x!tf_type.string>
!p = tensor<?x2x!tf_type.string>
!k = tensor<?x1xf32>
func.func @echo(%a: !s, %b: !p, %c: !k) -> (!s, !p, !k) { return %a, %b, %c : !s, !p, !k }
func.func @shape(%a: tensor<?xi64>) -> tensor<1xi32> {
  %0 = "tf.Shape"(%a) : (tensor<?xi64>) -> tensor<1xi32>
  return %0 : tensor<1xi32>
}
"""


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    """A cluster of this machine alone, on loopback, that calls nobody."""
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray asks the metadata services of three clouds where it is, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps it to loopback.
        patch.setenv("PYTHONPATH", str(Path(tenrace.__file__).parents[1]))
        import ray

        ray.init("local", num_cpus=3, num_gpus=0, object_store_memory=100 << 20, include_dashboard=False)
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield ray
        ray.shutdown()


@pytest.fixture
def score(ray):
    from tenrace.ray import score

    return score


def written(folder, text):
    (folder / "model.mlir").write_text(text)
    return folder / "model.mlir"


def test_outputs_join_the_columns(ray, score, monkeypatch):
    flowers = np.random.default_rng(0).uniform(0, 7, (50, 4))
    dataset = ray.data.from_items([{"id": n, "flowers": row} for n, row in enumerate(flowers.tolist())])
    monkeypatch.chdir(IRIS.parent)
    rows = sorted(score(dataset, "iris", batch_size=16, workers=1).take_all(), key=lambda row: row["id"])
    np.testing.assert_array_equal([row["flowers"] for row in rows], flowers)
    for name, want in tenrace.load(IRIS).signatures["serving_default"](flowers=flowers).items():
        np.testing.assert_allclose([row[name] for row in rows], want, rtol=1e-4, atol=1e-7)


def test_strings_and_single_values(ray, score, tmp_path):
    dataset = ray.data.from_items([{"input_0": word, "input_1": [word, "é"], "input_2": len(word)} for word in "ab"])
    rows = score(dataset, written(tmp_path, COLUMNS), signature="echo").take_all()
    got = sorted((row["output_0"], list(row["output_1"]), list(row["output_2"])) for row in rows)
    assert got == [(word, [word, "é".encode()], [1.0]) for word in (b"a", b"b")]


def test_a_worker_killed_midway_loses_and_doubles_no_row(ray, score, tmp_path):
    rows, batch_size, workers, victim = 4000, 100, 2, tmp_path / "victim"

    def kill_once(batch):
        if rows // 2 in batch["id"] and not victim.exists():
            victim.write_text(str(ray.get_runtime_context().get_actor_id()))
            os.kill(os.getpid(), signal.SIGKILL)
        return batch

    # Ray runs this step inside the workers of the next.
    dataset = ray.data.range(rows, override_num_blocks=20).materialize()
    dataset = dataset.map_batches(kill_once, batch_size=batch_size, num_cpus=1)
    model = written(tmp_path, COUNTING)
    scored = score(dataset, model, signature="square", batch_size=batch_size, workers=workers).take_all()

    assert victim.read_text() != "None", "what was killed held no model"
    assert sorted((row["id"], row["square"]) for row in scored) == [(n, n * n) for n in range(rows)]
    loads = sum(row["calls"] == 1 for row in scored) / batch_size
    assert 1 <= loads <= workers + 1


def test_a_wrong_model_or_signature_fails_at_once(ray, score, tmp_path):
    with pytest.raises(tenrace.Error, match="missing"):
        score(ray.data.range(1), tmp_path / "missing")
    with pytest.raises(tenrace.Error, match="no signature 'other'; it has 'serving_default'"):
        score(ray.data.range(1), IRIS, signature="other")


def test_outputs_must_have_rows(ray, score, tmp_path):
    dataset = ray.data.from_items([{"input_0": n} for n in range(3)], override_num_blocks=1)
    with pytest.raises(Exception, match="'output_0' has shape \\(1,\\), not one row for each"):
        score(dataset, written(tmp_path, COLUMNS), signature="shape").take_all()
