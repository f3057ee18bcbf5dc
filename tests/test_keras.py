"""Keras files against Keras itself: both versions, and both formats. `KERAS_APPLICATIONS=1` adds the large models."""

import json
import os
import re
import subprocess
import warnings
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from keras_cases import CASES, TEXTS, WORDS

tf = pytest.importorskip("tensorflow")
PACKAGES = {3: pytest.importorskip("keras"), 2: pytest.importorskip("tf_keras")}
BATCH = 3
DTYPES = {"f": "float32", "i": "int64", "b": "bool", "s": "string", "t": "string"}
rng = np.random.default_rng(0)
pytestmark = pytest.mark.filterwarnings("ignore")


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def sample(kind, sizes):
    shape = (BATCH, *sizes)
    if kind != "f":
        return rng.choice({"i": range(7), "b": [True, True, False], "s": WORDS, "t": TEXTS}[kind], shape)
    values = normal(*shape)
    if len(shape) == 3:
        # Steps for `masked`, at the start, inside and at the end. No sequence loses all.
        values[rng.random(shape[:2]) * (np.arange(shape[1]) != 2) > 0.6] = 0
    return values


def adapted(layer, data):
    layer.adapt(data)
    return layer


def frozen(model):
    model.trainable = False
    return model


def randomised(model):
    """Weights start as zeros and ones, which would hide a mix-up."""
    for weight in model.weights:
        dtype = str(getattr(weight, "dtype", ""))
        # A layer that is adapted keeps a copy of its statistics.
        if "float" in dtype and not re.search(r"(^|/)(mean|variance|idf|Variable)", weight.name):
            values = normal(*weight.shape) * 0.5 if weight.shape else np.float32(0.7)
            weight.assign(tf.cast(np.abs(values) + 0.5 if "variance" in weight.name else values, weight.dtype))
    return model


def namespace(keras):
    def block(width, last=None):
        x = keras.Input((width,))
        y = keras.layers.BatchNormalization()(keras.layers.Dense(width)(x))
        return keras.Model(x, (last or keras.layers.Dense(width))(y))

    helpers = {"masked": lambda x: keras.layers.Masking()(x), "block": block, "adapted": adapted, "frozen": frozen}
    packages = {"K": keras, "L": keras.layers, "ops": getattr(keras, "ops", None), "tf": tf, "np": np}
    return helpers | packages | {"normal": normal, "WORDS": WORDS, "TEXTS": np.array(TEXTS)}


@pytest.fixture
def run(tenrace, tmp_path):
    def run(model, inputs, *flags, status=0, output="out.npz"):
        """The outputs in order, or the error."""
        encoded = {name: np.char.encode(x) if x.dtype.kind == "U" else x for name, x in inputs.items()}
        np.savez(tmp_path / "in.npz", **encoded)
        files = ["--inputs", tmp_path / "in.npz", "--output", tmp_path / output]
        done = subprocess.run([tenrace, "run", model, *files, *flags], capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stderr if status else dict(np.load(tmp_path / "out.npz"))

    return run


def assert_agree(got, want, tolerance=2e-4):
    want = tf.nest.flatten(want)
    assert len(got) == len(want)
    for (name, ours), theirs in zip(got.items(), want, strict=True):
        theirs = np.asarray(theirs)
        assert ours.shape == theirs.shape, name
        if theirs.dtype.kind == "O":
            assert ours.tolist() == theirs.tolist(), name
        else:
            assert ours.dtype == theirs.dtype, name
            size = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * size, err_msg=name)


def cases():
    for line in CASES.strip().splitlines():
        if line.startswith("#"):
            inputs = [each.split() for each in line[1:].split(",")]
            continue
        for version in [int(line[0])] if line[:2] in ("2:", "3:") else PACKAGES:
            code = line.removeprefix(f"{version}: ")
            formats = ["keras"] if code.startswith("keras: ") else ["keras", "h5"]
            yield pytest.param(version, inputs, code.removeprefix("keras: "), formats, id=f"{version} {code}"[:150])


@pytest.mark.parametrize(("version", "inputs", "code", "formats"), list(cases()))
def test_layers(run, tmp_path, version, inputs, code, formats):
    keras, symbols, values = PACKAGES[version], {}, {}
    for name, (kind, *sizes) in zip("xyz", inputs, strict=False):
        declared = [None if size.endswith("?") else int(size) for size in sizes]
        symbols[name] = keras.Input(tuple(declared), dtype=DTYPES[kind], name=name)
        values[name] = sample(kind, [int(size.rstrip("?")) for size in sizes])
    outputs = eval(code, namespace(keras) | symbols)
    model = randomised(
        keras.Model(list(symbols.values()), outputs if isinstance(outputs, dict) else tf.nest.flatten(outputs))
    )
    want = model([tf.constant(x) for x in values.values()], training=False)
    for extension in formats:
        model.save(tmp_path / f"model.{extension}")
        assert_agree(
            run(tmp_path / f"model.{extension}", values, "--no-fallback"), want, 3e-2 if "16" in code else 2e-4
        )


@pytest.fixture(params=PACKAGES)
def keras(request):
    return PACKAGES[request.param]


@pytest.fixture
def small(keras):
    layers = [keras.layers.Dense(5, "relu"), keras.layers.BatchNormalization(), keras.layers.Dense(2, name="y")]
    model, x = randomised(keras.Sequential([keras.Input((4,), name="x"), *layers])), normal(BATCH, 4)
    return SimpleNamespace(model=model, inputs={"x": x}, want=model(x))


def test_a_file_is_known_by_its_contents_and_keyed_by_its_layers(run, small, tmp_path):
    for extension in "keras", "h5":
        small.model.save(tmp_path / f"model.{extension}")
        got = run((tmp_path / f"model.{extension}").rename(tmp_path / "model.bin"), small.inputs)
        assert list(got) == ["y"]
        assert_agree(got, small.want)


@pytest.mark.parametrize("weights", ["net.weights.h5", "other.h5"])
def test_an_architecture_takes_the_weights_beside_it(run, keras, small, tmp_path, weights):
    if keras is PACKAGES[3] and weights == "other.h5":
        weights = "other.weights.h5"
    (tmp_path / "net.json").write_text(small.model.to_json(), encoding="utf-8-sig")
    assert "save_weights" in run(tmp_path / "net.json", small.inputs, status=1)
    small.model.save_weights(tmp_path / weights)
    for half in "net.json", weights:
        assert_agree(run(tmp_path / half, small.inputs), small.want)
    assert "destroy" in run(tmp_path / weights, small.inputs, output="net.json", status=1)
    (tmp_path / "net.json").unlink()
    assert "to_json" in run(tmp_path / weights, small.inputs, status=1)


def test_a_folder_and_shards(run, tmp_path):
    keras, x = PACKAGES[3], normal(BATCH, 64)
    model = randomised(keras.Sequential([keras.Input((64,), name="x"), *(keras.layers.Dense(64) for _ in range(3))]))
    model.save(tmp_path / "folder", zipped=False)
    assert_agree(run(tmp_path / "folder", {"x": x}), model(x))
    (tmp_path / "folder/model.weights.h5").unlink()
    model.save_weights(tmp_path / "folder/model.weights.json", max_shard_size=2e-5)
    assert_agree(run(tmp_path / "folder", {"x": x}), model(x))


def test_a_stateful_layer_goes_on_from_its_last_call(run, keras, tmp_path):
    layers = keras.layers
    recurrent = [layers.LSTM(3, stateful=True, return_sequences=True), layers.GRU(2, stateful=True)]
    model, steps = (
        randomised(keras.Sequential([keras.Input((None, 4), BATCH, name="x"), *recurrent])),
        normal(3, BATCH, 5, 4),
    )
    model.save(tmp_path / "model.keras")
    assert_agree(run(tmp_path / "model.keras", {"x": steps}, "--steps"), np.stack([model(x) for x in steps]))


def test_cudnn_layers_answer_as_their_twins_with_the_same_weights(run, tmp_path):
    keras, values = PACKAGES[2], normal(BATCH, 5, 4)

    def network(lstm, gru):
        x = keras.Input((5, 4), name="x")
        return keras.Model(x, gru(2)(keras.layers.Bidirectional(lstm(3, return_sequences=True))(x)))

    from tf_keras.src.layers import CuDNNGRU, CuDNNLSTM

    model, twin = randomised(network(CuDNNLSTM, CuDNNGRU)), network(keras.layers.LSTM, keras.layers.GRU)
    for extension in "h5", "keras":
        model.save(tmp_path / f"model.{extension}")
        twin.load_weights(tmp_path / "model.h5")
        assert_agree(run(tmp_path / f"model.{extension}", {"x": values}), twin(values))


def test_ops_between_layers_as_tensorflow_2_3_kept_them(run, tmp_path):
    keras, raw, values = PACKAGES[2], tf.raw_ops, normal(BATCH, 4, 6)

    def op(function, *tensors):
        """The layer for the one op that `function` applies to `tensors`."""
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors]
        graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph
        node = graph.outputs[0].op.inputs[0].op
        known = {place: tf.get_static_value(operand) for place, operand in enumerate(node.inputs)}
        constants = {place: value for place, value in known.items() if value is not None}
        from tf_keras.src.engine.base_layer import TensorFlowOpLayer

        return TensorFlowOpLayer(node.node_def.SerializeToString(), node.type, constants)(list(tensors))

    x = keras.Input((4, 6), name="x")
    y = op(lambda x: tf.nn.leaky_relu(x, 0.1), op(lambda x: 2 * x, keras.layers.Dense(6)(x)))
    first, second = op(lambda x: tf.split(x, 2, -1), y)
    y = op(lambda x: x[:, ::2, 1:], op(lambda a, b: tf.concat([b, a], 1), first, second))
    y = op(lambda x: raw.MirrorPad(input=x, paddings=[[0, 0], [1, 2], [0, 0]], mode="REFLECT"), y)
    y = op(lambda x: tf.squeeze(x, 1), op(lambda x: tf.reduce_mean(x, 1, keepdims=True), y))
    model = randomised(keras.Model(x, keras.layers.Dense(3)(y)))
    model.save(tmp_path / "model.h5")
    assert_agree(run(tmp_path / "model.h5", {"x": values}), tf.function(model)(values))


def test_other_commands_take_keras_files(tenrace, run, small, tmp_path):
    small.model.save(tmp_path / "model.keras")
    for command, output in [("convert", "model.tflite"), ("opt", "saved/"), ("compile", "model.o")]:
        flags = ["--shape=x=1x4"] if command == "compile" else []
        subprocess.run([tenrace, command, tmp_path / "model.keras", "-o", f"{tmp_path}/{output}", *flags], check=True)
    for model in "model.tflite", "saved":
        assert_agree(run(tmp_path / model, small.inputs), small.want)


def test_code_and_unread_settings_are_refused_by_name(run, keras, tmp_path):
    class Dense(keras.layers.Dense):
        def call(self, x):
            return 2 * super().call(x)

    def doubled(x):
        return 2 * x

    layers, x = keras.layers, keras.Input((4,), name="x")
    for y, words in [
        (layers.Lambda(lambda x: 2 * x, name="twice")(x), ["'twice' (Lambda)", "never run", "model.export"]),
        (Dense(2, name="mine")(x), ["'mine' (Dense)", "custom layer"]),
        (layers.Dense(2, activation=doubled, name="own")(x), ["'own'", "doubled"]),
        (layers.Dropout(0.5, name="noisy")(x, training=True), ["'noisy'", "'training'"]),
    ]:
        keras.Model(x, y).save(tmp_path / "model.keras")
        error = run(tmp_path / "model.keras", {"x": normal(1, 4)}, status=1)
        assert all(word in error for word in ["model.keras", *words]), error


def test_a_mask_goes_as_far_as_in_the_release_that_saved_the_model(run, tmp_path):
    keras, x = PACKAGES[3], sample("f", [5, 4])
    masking, first, second = keras.layers.Masking(), keras.layers.GRU(3, return_sequences=True), keras.layers.GRU(2)
    randomised(keras.Sequential([keras.Input((5, 4), name="x"), masking, first, second])).save(
        tmp_path / "m", zipped=False
    )
    mask = tf.constant(x.any(-1))
    steps = tf.constant(first(x, mask=mask).numpy())
    for release, want in [("3.15.1", second(steps, mask=mask)), ("3.16.0", second(steps))]:
        (tmp_path / "m/metadata.json").write_text(json.dumps({"keras_version": release}))
        assert_agree(run(tmp_path / "m", {"x": x}), want)


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("sharpness", 2, "'sharpness' is 2"),
        ("units", 3, "its kernel: the file has"),
        ("use_bias", False, "the file more"),
        ("units", "two", "must be one or more integers"),
        ("units", -(2**63), "must be one or more integers"),
    ],
)
def test_a_setting_that_is_unknown_or_does_not_fit_is_an_error(run, small, tmp_path, setting, value, words):
    small.model.save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        archive.extractall(tmp_path / "model")
    config = json.loads((tmp_path / "model/config.json").read_text())
    config["config"]["layers"][-1]["config"][setting] = value
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    error = run(tmp_path / "model", small.inputs, status=1)
    assert "layer 'y'" in error
    assert words in error


FAMILIES = """ConvNeXtTiny DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3 MobileNet MobileNetV2
MobileNetV3Small NASNetMobile RegNetY002 ResNet50 ResNet50V2 ResNetRS50 VGG16 Xception"""


@pytest.mark.skipif("KERAS_APPLICATIONS" not in os.environ, reason="they take minutes")
@pytest.mark.parametrize("name", FAMILIES.split())
def test_applications(run, keras, tmp_path, name):
    if not hasattr(keras.applications, name):
        pytest.skip("this version lacks it")
    with warnings.catch_warnings(action="ignore"):
        model = getattr(keras.applications, name)(weights=None, include_top=False, input_shape=(96, 96, 3))
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(weight * rng.uniform(0.9, 1.1, weight.shape).astype("f") + 0.01)
    x = rng.random((2, 96, 96, 3), np.float32)
    want = model(x, training=False)
    for extension in "keras", "h5":
        model.save(tmp_path / f"model.{extension}")
        assert_agree(run(tmp_path / f"model.{extension}", {model.layers[0].name: x}, "--no-fallback"), want, 1e-3)
