"""SavedModels without signatures, against what `tf.saved_model.load` calls."""

import numpy as np
import pytest
from running import answers, assert_same, refusal

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore")
X = np.float32([[0.5, -1.0], [2.0, 0.25]])


class Hub(tf.Module):
    def __init__(self, words):
        self.weight = tf.Variable(X.T)
        self.table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(words, tf.string, -2, tf.int64, -1), -1)

    @tf.function
    def __call__(self, x, training=False):
        return {"y": x @ self.weight * (0.0 if training else 1.0)}

    @tf.function
    def ids(self, words):
        return self.table.lookup(words), tf.size(words)


def test_the_call_for_inference_and_other_functions_are_signatures(tenrace, tmp_path):
    (tmp_path / "words.txt").write_text("bee\nflower\n")
    hub, model, words = Hub(str(tmp_path / "words.txt")), tmp_path / "model", np.array([b"flower", b"wasp"])
    for training in (True, False):
        hub.__call__.get_concrete_function(tf.TensorSpec([None, 2]), training)
    hub.ids.get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(hub, model, signatures={})
    assert_same(answers(tenrace, model, {"x": X}, tmp_path), {"y": X @ X.T})
    got = answers(tenrace, model, {"words": words}, tmp_path, "--signature", "ids")
    assert_same(got, {"output_0": np.int64([1, -1]), "output_1": np.int32(2)})


def test_a_model_with_nothing_to_call_says_so(tenrace, tmp_path):
    module = tf.Module()
    module.weight = tf.Variable(X)
    tf.saved_model.save(module, tmp_path / "model")
    assert "signature" in refusal(tenrace, tmp_path / "model", {"x": X}, tmp_path)
