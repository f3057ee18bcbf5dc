import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenrace

EXAMPLE = Path(__file__).parents[2] / "examples/fine_tune"
BATCH = {"points": np.float32([[0.3, 0.1], [-0.5, 0.4]]), "arms": np.int32([2, 0])}


@pytest.fixture
def trained():
    model = tenrace.load(EXAMPLE / "model")
    model.signatures["train"](**BATCH)
    return model


def values(model):
    return {name: value.tolist() for name, value in model.variables.items()}


def test_variables_are_those_of_one_moment(trained):
    before = trained.variables
    assert sorted(before) == ["hidden/bias", "hidden/kernel", "output/bias", "output/kernel"]
    bias = before["output/bias"]
    trained.signatures["train"](**BATCH)
    assert before["output/bias"].tolist() == bias.tolist() != trained.variables["output/bias"].tolist()
    with pytest.raises(ValueError, match="read-only"):
        bias[0] = 1


def test_a_checkpoint_brings_back_what_was_learned(trained, tmp_path):
    for _ in range(4):
        trained.signatures["train"](**BATCH)
        trained.save_variables(tmp_path / "new/weights")
        assert values(tenrace.load(EXAMPLE / "model", variables=tmp_path / "new/weights")) == values(trained)
    assert sum(file.stat().st_size > 0 for file in (tmp_path / "new").iterdir()) == 2
    assert values(trained) != values(tenrace.load(EXAMPLE / "model"))


def test_a_missing_checkpoint_is_named(tmp_path):
    with pytest.raises(tenrace.Error, match="nowhere"):
        tenrace.load(EXAMPLE / "model", variables=tmp_path / "nowhere")


def test_a_pickle_keeps_what_was_learned(trained):
    assert values(pickle.loads(pickle.dumps(trained))) == values(trained)
    train = pickle.loads(pickle.dumps(trained.signatures["train"]))
    assert train(**BATCH)["loss"] == trained.signatures["train"](**BATCH)["loss"]


def test_the_example_learns(tmp_path):
    printed = subprocess.check_output([sys.executable, EXAMPLE / "fine_tune.py", tmp_path / "weights"], text=True)
    before, first_loss, *_, last_loss, after = map(float, re.findall(r"\d\.\d+$", printed, re.MULTILINE))
    assert before < 0.7 and after > 0.95 and last_loss < first_loss / 10
