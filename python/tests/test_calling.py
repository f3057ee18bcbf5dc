"""`model(x)` takes and gives what Keras and TensorFlow do, and the commands are functions."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tenrace
import tensorflow as tf

ROOT = Path(__file__).resolve().parents[2]
IRIS = ROOT / "examples/iris"
FLOWERS = np.float32([[5.1, 3.5, 1.4, 0.2], [5.9, 3.0, 4.2, 1.5]])
X, Y = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)


def assert_alike(got, want):
    if isinstance(want, dict | list | tuple):
        assert isinstance(got, next(kind for kind in (dict, list, tuple) if isinstance(want, kind))) and len(
            got
        ) == len(want)
        for key in want if isinstance(want, dict) else range(len(want)):
            assert_alike(got[key], want[key])
    else:
        np.testing.assert_allclose(got, np.asarray(want), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("extension", ["keras", "h5"])
@pytest.mark.parametrize(
    "nest", [lambda b, a: b, lambda b, a: [b, a], lambda b, a: {"b": b, "a": a}], ids=["one", "list", "dict"]
)
def test_a_keras_file_is_called_as_in_keras(tmp_path, nest, extension):
    b, a = (keras.Input([3], name=name) for name in "ba")
    first = keras.layers.Dense(2, name="z")(b)
    keras.Model(nest(b, a), nest(first, keras.layers.Subtract(name="y")([a, b]))).save(
        file := tmp_path / f"m.{extension}"
    )
    theirs, ours = keras.saving.load_model(file), tenrace.load(file)
    assert_alike(ours(nest(X, Y), training=False), theirs(nest(X, Y)))
    assert_alike(ours.predict(nest(X, Y), batch_size=2, verbose=0), theirs.predict(nest(X, Y), verbose=0))
    with pytest.raises(tenrace.Error, match="training"):
        ours(nest(X, Y), training=True)


def saved(folder, function, *specs, signature=False):
    module = tf.Module()
    module.__call__ = tf.function(function, autograph=False)
    traces = [module.__call__.get_concrete_function(*each) for each in specs]
    tf.saved_model.save(module, str(folder), traces[0] if signature else {})
    return tf.saved_model.load(str(folder)), tenrace.load(folder)


def test_nested_arguments_and_results_keep_their_form(tmp_path):
    spec = tf.TensorSpec([None, 3])
    theirs, ours = saved(
        tmp_path,
        lambda pair, more: ({"sum": pair[0] + pair[1], "both": [pair[1], more["k"]]}, -more["k"]),
        [(spec, spec), {"k": spec}],
    )
    assert_alike(ours((X, Y), more={"k": X * Y}), theirs((X, Y), more={"k": X * Y}))
    with pytest.raises(tenrace.Error, match="the call is model"):
        ours(X, Y, X)


def test_the_trace_that_fits_is_called(tmp_path):
    specs = [[tf.TensorSpec([None, 3])], [tf.TensorSpec([None], tf.int32)]]
    theirs, ours = saved(tmp_path, lambda x: x * x.shape.rank, *specs)
    for x in (X, np.int32([4, 5])):
        assert_alike(ours(x), theirs(x))


def test_ragged_values_are_lists_of_lists(tmp_path):
    rows, spec = [[1, 2], [], [3]], tf.RaggedTensorSpec([None, None], tf.int32)
    _, model = saved(tmp_path / "call", lambda ids: ids * 2, [spec])
    assert list(model.signatures["serving_default"].inputs) == ["ids.values", "ids.row_splits"]
    for given in (rows, tf.ragged.constant(rows), pa.array(rows), pl.DataFrame({"other": [0] * 3, "ids": rows})):
        assert [row.tolist() for row in model(given)] == [[2, 4], [], [6]]
    assert [row.tolist() for row in model.predict(rows, batch_size=2)] == [[2, 4], [], [6]]

    _, model = saved(tmp_path / "signature", lambda ids: {"y": tf.reduce_sum(ids, 1)}, [spec], signature=True)
    assert model.signatures["serving_default"](ids=rows)["y"].tolist() == [3, 0, 3]


class OnlyDlpack:
    def __dlpack__(self, **options):
        return FLOWERS.__dlpack__(**options)

    def __dlpack_device__(self):
        return FLOWERS.__dlpack_device__()


COLUMNS = {"id": ["a", "b"]} | {f"flowers_{n}": FLOWERS[:, n] for n in (3, 2, 1, 0)}
FIXED_LISTS = pa.FixedSizeListArray.from_arrays(FLOWERS.ravel(), 4)
HELD = {
    "lists": FLOWERS.tolist(),
    "dictionary": {"flowers": FLOWERS},
    "dlpack": OnlyDlpack(),
    "tensor": tf.constant(FLOWERS),
    "pandas": pd.DataFrame(COLUMNS),
    "pandas by place": pd.DataFrame(FLOWERS, columns=list("wxyz")),
    "pandas lists": pd.DataFrame({"id": [1, 2], "flowers": list(FLOWERS)}),
    "polars": pl.DataFrame(COLUMNS),
    "polars arrays": pl.DataFrame({"flowers": FLOWERS}),
    "arrow": pa.table({"id": [1, 2], "flowers": FIXED_LISTS}),
    "arrow slice": pa.concat_arrays([FIXED_LISTS, FIXED_LISTS])[2:],
}


@pytest.mark.parametrize("kind", HELD)
def test_each_librarys_values_are_taken(kind):
    model = tenrace.load(IRIS)
    want = model.signatures["serving_default"](flowers=FLOWERS)
    assert_alike(model(HELD[kind]), want)
    assert_alike(model.predict(HELD[kind], batch_size=1), want)


def test_nulls_and_missing_columns_are_refused():
    model = tenrace.load(IRIS)
    for frame in (pl.DataFrame, pa.table):
        with pytest.raises(tenrace.Error, match="flowers.*null"):
            model(frame(COLUMNS | {"flowers_1": [1.0, None]}))
    with pytest.raises(tenrace.Error, match="no column has its name"):
        model(pd.DataFrame(np.ones((2, 5)), columns=list("vwxyz")))


def test_a_summary_shows_names_as_text(tmp_path):
    text = (ROOT / "tests/models/files.mlir").read_text().replace('"samples"', '"<b>"')
    (tmp_path / "m.mlir").write_text(text)
    page = tenrace.load(tmp_path / "m.mlir")._repr_html_()
    assert "&lt;b&gt;" in page and "<b>:" not in page
    assert "flowers: float32[?, 4]" in repr(tenrace.load(IRIS))


def test_commands_are_functions(tmp_path):
    assert tenrace.inspect(IRIS)["runs"]
    assert not tenrace.inspect(ROOT / "crates/tenrace/tests/models/unsupported.mlir")["runs"]
    tenrace.convert(IRIS, tmp_path / "iris.tflite", inputs={"flowers": FLOWERS})
    assert_alike(tenrace.load(tmp_path / "iris.tflite")(FLOWERS), tenrace.load(IRIS)(FLOWERS))
    tenrace.compile(IRIS, tmp_path / "iris.o", shapes={"flowers": [range(1, 9), 4]})
    assert "IRIS_BAD_SIZES" in (tmp_path / "iris.h").read_text()
    keras.Sequential([keras.Input([256]), keras.layers.Dense(256)]).save(dense := tmp_path / "dense.keras")
    x = np.random.default_rng(0).normal(size=(32, 256)).astype(np.float32)
    [name] = tenrace.load(dense).signatures["serving_default"].inputs
    tenrace.tune(dense, tmp_path / "precisions.json", inputs={name: x}, max_error=0.05)
    assert tenrace.load(dense, precision=tmp_path / "precisions.json")(x) == pytest.approx(
        tenrace.load(dense)(x), abs=0.2
    )
    with pytest.raises(tenrace.Error, match="no_such"):
        tenrace.compile(IRIS, tmp_path / "x.o", signature="no_such")
