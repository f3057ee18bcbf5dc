"""Moving many models: which can run, and whether one answers as TensorFlow Serving did."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from serve_client import predict_request
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

UNSUPPORTED = Path(__file__).resolve().parent.parent / "crates/tenrace/tests/models/unsupported.mlir"


@pytest.fixture
def run(tenrace):
    def command(*words, status=0):
        done = subprocess.run([tenrace, *words], check=False, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return command


@pytest.fixture
def fleet(iris, tmp_path):
    (tmp_path / "other.mlir").write_text(UNSUPPORTED.read_text().replace("tf.Imported", "tf.Neg"))
    return [iris, UNSUPPORTED, tmp_path / "other.mlir"]


def test_a_check_counts_the_models_that_each_op_blocks(run, fleet):
    assert run("inspect", fleet[0], "--check").stdout == f"{fleet[0]}: runs\n"
    done = run("inspect", *fleet, "nowhere.pb", "--check", status=1)
    assert [line.split() for line in done.stdout.splitlines()[-2:]] == [["2", "tf.HomeMade"], ["1", "tf.Imported"]]
    assert "nowhere.pb: cannot run" in done.stdout and "3 of 4 models cannot run" in done.stderr


def test_json_has_each_model(run, fleet):
    report = json.loads(run("inspect", *fleet, "--json").stdout)
    assert [model["runs"] for model in report["models"]] == [True, False, False]
    assert report["blocking_ops"] == {"tf.HomeMade": 2, "tf.Imported": 1}
    assert report["models"][0]["signatures"][0]["inputs"] == [
        {"name": "flowers", "dtype": "float32", "shape": [None, 4]}
    ]
    assert report["models"][2]["signatures"][0]["unsupported"][0]["nodes"] == ["layer/one"]


def test_interpreting_is_told(run, iris, monkeypatch):
    monkeypatch.setenv("TENRACE_CPU", "none")
    assert "runs, but interprets" in run("inspect", iris, "--check").stdout


def test_a_model_that_cannot_run_is_drawn(run, tmp_path):
    run("inspect", UNSUPPORTED, "--html", tmp_path / "graph.html")
    page = (tmp_path / "graph.html").read_text()
    marked = [line for line in page.splitlines() if line.startswith("<g data-key")]
    assert len(marked) == 2 and "tf.HomeMade" in marked[0] and "tf.Imported" in marked[1] and "tf.Tanh" in page


def predicted(x, y, signature=""):
    response = {"outputs": {"y": tf.make_tensor_proto(np.float32(y))}} if y else None
    return PredictionLog(
        predict_log={"request": predict_request("m", {"x": np.float32(x)}, signature), "response": response}
    )


def request(signature):
    examples = [{"features": {"feature": {"x": {"float_list": {"value": [0.25]}}}}}]
    return {"model_spec": {"signature_name": signature}, "input": {"example_list": {"examples": examples}}}


def classified(score):
    classes = [{"label": "no", "score": 0.75}, {"label": "yes", "score": score}]
    response = {"result": {"classifications": [{"classes": classes}]}}
    return PredictionLog(classify_log={"request": request("classify"), "response": response})


def regressed(value):
    response = {"result": {"regressions": [{"value": value}]}}
    return PredictionLog(regress_log={"request": request("regress"), "response": response})


@pytest.fixture
def replay(run, assorted, tmp_path):
    def command(records, *flags, status=0):
        with tf.io.TFRecordWriter(str(tmp_path / "log"), "GZIP") as writer:
            for record in records:
                writer.write(record.SerializeToString())
        return run("diff", assorted, tmp_path / "log", *flags, status=status)

    return command


def test_a_log_with_the_same_answers_passes(replay):
    records = [predicted([1, np.nan], [2.00001, np.nan]), classified(0.25), regressed(0.25), predicted([1], None)]
    same, unanswered = replay(records).stdout.splitlines()
    assert same == "3 records get the same answers" and unanswered.startswith("1 more")
    assert "no answers" in replay(records[3:], status=1).stderr


def test_every_answer_that_differs_is_reported(replay):
    wrong = [
        predicted([1, 2], [2, 4.1]),
        classified(0.3),
        regressed(0.2),
        predicted([1], [2, 2]),
        predicted([1], [2], "gone"),
    ]
    done = replay([predicted([1], [2]), *wrong], status=1)
    lines = done.stdout.splitlines()
    assert [line.split(":")[0] for line in lines] == [f"record {number}" for number in range(2, 7)]
    assert "element 1 is 4, and was 4.0" in lines[0] and "gone" in lines[4] and "5 of 6" in done.stderr
    replay(wrong[:1], "--max-error=0.05")
