#!/usr/bin/env python3
"""Build the benchmark models, with TensorFlow's answers, into the cache: zoo.py [NAME ...]

Weights are seeded, not trained; batch norms are calibrated so that activations keep a real range.
Each model is also converted for the peers that cannot read a SavedModel.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import numpy as np
import tensorflow as tf
import tf_keras as keras
from cases import CACHE
from tf_keras import layers

rng = np.random.default_rng(0)
Built = tuple[Any, Callable[..., dict[str, tf.Tensor]], dict[str, np.ndarray]]
MODELS: dict[str, Callable[[], Built]] = {}
ANY_BATCH = ("mlp", "ranker", "lstm", "mobilenet_v2")  # saved again with an unknown batch, as NAME/any_batch


def model(build: Callable[[], Built]) -> Callable[[], Built]:
    """Registers a builder, which returns (state to save, function, example inputs)."""
    MODELS[build.__name__] = build
    return build


def normal(*shape: int, scale: float = 1.0) -> np.ndarray:
    return (rng.standard_normal(shape) * scale).astype(np.float32)


def pictures(count: int, size: int) -> np.ndarray:
    coarse = tf.image.resize(rng.random((count, size // 16, size // 16, 3), dtype=np.float32), (size, size))
    return 2 * coarse.numpy() - 1 + normal(count, size, size, 3, scale=0.1)


def calibrated(net: keras.Model, size: int, scale: float = 1.0) -> Built:
    for layer in net.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(0.6 + normal(*layer.gamma.shape, scale=0.1))
            layer.beta.assign(0.3 + normal(*layer.beta.shape, scale=0.2))
    net(pictures(4, size) * scale, training=True)
    return net, lambda image: {"logits": net(image, training=False)}, {"image": pictures(1, size) * scale}


class Block(tf.Module):
    """One transformer layer, its attention and norms spelled out in plain ops."""

    def __init__(self, width: int, heads: int) -> None:
        self.heads, self.depth = heads, width // heads
        shapes = [(width, width)] * 4 + [(width, 4 * width), (4 * width, width)]
        self.w = [tf.Variable(normal(m, n, scale=m**-0.5)) for m, n in shapes]
        self.b = [tf.Variable(normal(n, scale=0.1)) for _, n in shapes]
        self.norms = [layers.LayerNormalization(epsilon=1e-12) for _ in range(2)]

    def dense(self, i: int, x: tf.Tensor) -> tf.Tensor:
        return tf.matmul(x, self.w[i]) + self.b[i]

    def split(self, i: int, x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(tf.reshape(self.dense(i, x), (-1, self.heads, self.depth)), (1, 0, 2))

    def finish(self, x: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        scores = tf.matmul(self.split(0, x), keys, transpose_b=True) * self.depth**-0.5 + (mask - 1) * 1e4
        mixed = tf.reshape(tf.transpose(tf.nn.softmax(scores) @ values, (1, 0, 2)), (-1, self.heads * self.depth))
        x = self.norms[0](x + self.dense(3, mixed))
        wide = self.dense(4, x)
        gelu = 0.5 * wide * (1 + tf.math.erf(wide / 2**0.5))  # tf.nn.gelu uses Erfc, which ONNX lacks
        return self.norms[1](x + self.dense(5, gelu))


@model
def mlp() -> Built:
    net = keras.Sequential([layers.Dense(n, "relu") for n in (256, 256, 128)] + [layers.Dense(10, "softmax")])
    return net, lambda x: {"scores": net(x)}, {"x": normal(1, 64)}


@model
def ranker() -> Built:
    state, words = tf.Module(), [f"city-{i}" for i in range(5000)]
    state.city = keras.Sequential([layers.StringLookup(vocabulary=words), layers.Embedding(5001, 16)])
    state.item = keras.Sequential([layers.Hashing(100_000), layers.Embedding(100_000, 32)])
    state.seen = layers.Embedding(100_000, 32)
    state.top = keras.Sequential([layers.Dense(n, "relu") for n in (256, 128)] + [layers.Dense(1, "sigmoid")])

    def score(city: tf.Tensor, item: tf.Tensor, seen: tf.Tensor, dense: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = [state.city(city), state.item(item), tf.reduce_mean(state.seen(seen), 1), tf.math.log1p(dense)]
        return {"score": state.top(tf.concat(parts, 1))}

    return (
        state,
        score,
        {
            "city": np.array([f"city-{i}" for i in rng.integers(0, 5500, 128)], "S"),
            "item": np.array([f"sku/{i:x}" for i in rng.integers(0, 2**40, 128)], "S"),
            "seen": rng.integers(0, 100_000, (128, 20)),
            "dense": np.abs(normal(128, 13)),
        },
    )


@model
def lstm() -> Built:
    net = keras.Sequential([layers.LSTM(256, return_sequences=True), layers.LSTM(256), layers.Dense(32)])
    return net, lambda frames: {"logits": net(frames)}, {"frames": normal(1, 64, 80)}


@model
def mobilenet_v2() -> Built:
    return calibrated(keras.applications.MobileNetV2(weights=None, classifier_activation=None), 224)


@model
def resnet50() -> Built:
    return calibrated(keras.applications.ResNet50(weights=None, classifier_activation=None), 224)


@model
def efficientnet_b0() -> Built:
    return calibrated(keras.applications.EfficientNetB0(weights=None, classifier_activation=None), 224, 128.0)


@model
def unet() -> Built:
    def twice(x: tf.Tensor, width: int) -> tf.Tensor:
        for _ in range(2):
            x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x)))
        return x

    x = image = keras.Input((128, 128, 3))
    skips = []
    for width in (32, 64, 128):
        skips.append(twice(x, width))
        x = layers.MaxPool2D()(skips[-1])
    x = twice(x, 256)
    for skip in reversed(skips):
        up = layers.Conv2DTranspose(skip.shape[-1], 2, strides=2)(x)
        x = twice(layers.Concatenate()([up, skip]), skip.shape[-1])
    return calibrated(keras.Model(image, layers.Conv2D(4, 1)(x)), 128)


@model
def bert() -> Built:
    state = tf.Module()
    state.words, state.places = tf.Variable(normal(8000, 384)), tf.Variable(normal(128, 384))
    state.blocks = [Block(384, 12) for _ in range(6)]

    def encode(ids: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        x, mask = tf.gather(state.words, ids[0]) + state.places, tf.cast(mask, tf.float32)
        for block in state.blocks:
            x = block.finish(x, block.split(1, x), block.split(2, x), mask)
        return {"embedding": mask @ x / tf.reduce_sum(mask)}

    mask = (np.arange(128) < 117).astype(np.int32)[None]
    return state, encode, {"ids": rng.integers(0, 8000, (1, 128), dtype=np.int32), "mask": mask}


@model
def gpt_decode() -> Built:
    state, steps = tf.Module(), 32
    state.words, state.places = tf.Variable(normal(4000, 256)), tf.Variable(normal(steps, 256))
    state.head = tf.Variable(normal(256, 4000, scale=1 / 16))
    state.blocks = [Block(256, 4) for _ in range(4)]

    def step(i: tf.Tensor, token: tf.Tensor, tokens: tf.TensorArray, _: tf.Tensor, caches: list[tf.Tensor]) -> tuple:
        x = tf.gather(state.words, token) + tf.gather(state.places, i)
        here, mask = tf.one_hot(i, steps)[:, None], tf.cast(tf.range(steps) <= i, tf.float32)
        caches = list(caches)
        for n, block in enumerate(state.blocks):
            caches[2 * n] += here * block.split(1, x)
            caches[2 * n + 1] += here * block.split(2, x)
            x = block.finish(x, caches[2 * n], caches[2 * n + 1], mask)
        logits = x @ state.head
        token = tf.argmax(logits, 1, tf.int32)
        return i + 1, token, tokens.write(i, token[0]), logits, caches

    def decode(first: tf.Tensor) -> dict[str, tf.Tensor]:
        start = (0, first, tf.TensorArray(tf.int32, steps), tf.zeros((1, 4000)), [tf.zeros((4, steps, 64))] * 8)
        _, _, tokens, logits, _ = tf.while_loop(lambda i, *_: i < steps, step, start)
        return {"tokens": tokens.stack(), "logits": logits}

    for block in state.blocks:
        for norm in block.norms:
            norm.build((1, 256))
    return state, decode, {"first": np.array([7], np.int32)}


@model
def black_scholes() -> Built:
    def price(spot: tf.Tensor, strike: tf.Tensor, years: tf.Tensor) -> dict[str, tf.Tensor]:
        def cdf(x: tf.Tensor) -> tf.Tensor:
            return 0.5 + 0.5 * tf.math.erf(x * 0.5**0.5)

        spread = 0.3 * tf.sqrt(years)
        d1 = (tf.math.log(spot / strike) + (0.02 + 0.045) * years) / spread
        discounted = strike * tf.exp(-0.02 * years)
        call = spot * cdf(d1) - discounted * cdf(d1 - spread)
        return {"call": call, "put": call - spot + discounted}

    ranges = {"spot": (20, 60), "strike": (20, 60), "years": (0.25, 5)}
    return tf.Module(), price, {k: rng.uniform(*r, 500_000).astype(np.float32) for k, r in ranges.items()}


def save(case: Path, state: Any, function: Callable, inputs: dict, any_batch: bool = False) -> None:
    answers = function(**{key: tf.constant(value) for key, value in inputs.items()})
    specs = {
        k: tf.TensorSpec(
            (None, *v.shape[1:]) if any_batch else v.shape, tf.string if v.dtype.kind == "S" else v.dtype, k
        )
        for k, v in inputs.items()
    }
    signature = tf.function(function).get_concrete_function(**specs)
    tf.saved_model.save(state, str(case / "model"), signature)
    np.savez(case / "inputs.npz", allow_pickle=False, **inputs)
    np.savez(case / "expect.npz", **{key: value.numpy() for key, value in answers.items()})


def spell_out_erfc(file: Path) -> None:
    """tf2onnx leaves GELU's Erfc in, though ONNX lacks it. Its users write 1 - Erf by hand, and so do we."""
    import onnx

    net, nodes = onnx.load(file), []
    for node in net.graph.node:
        if node.op_type == "Erfc":
            one, erf = f"{node.name}/one", f"{node.name}/erf"
            net.graph.initializer.append(onnx.numpy_helper.from_array(np.array(1, np.float32), one))
            nodes.append(onnx.helper.make_node("Erf", node.input, [erf]))
            nodes.append(onnx.helper.make_node("Sub", [one, erf], node.output))
        else:
            nodes.append(node)
    net.graph.ClearField("node")
    net.graph.node.extend(nodes)
    onnx.save(net, file)


def convert_for_peers(case: Path) -> None:
    peers = case / "peers"
    peers.mkdir()
    try:
        (peers / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(case / "model")).convert())
    except Exception as error:  # noqa: BLE001  # the converter has no public error type
        print(f"{case.name}: no TFLite model: {str(error)[:100]!r}")
    onnx: list[str | Path] = [sys.executable, "-m", "tf2onnx.convert", "--opset", "18", "--saved-model", case / "model"]
    if subprocess.run([*onnx, "--output", peers / "model.onnx"], check=False, capture_output=True).returncode:
        print(f"{case.name}: no ONNX model")
    else:
        spell_out_erfc(peers / "model.onnx")


def save_int8(source: Path, case: Path) -> None:
    """Full-integer MobileNet. The answer is LiteRT's reference kernels'; `atol` allows for XNNPACK's rounding."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    converter = tf.lite.TFLiteConverter.from_saved_model(str(source / "model"))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([pictures(1, 224)] for _ in range(4))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    case.mkdir(parents=True)
    (case / "model.tflite").write_bytes(converter.convert())
    inputs = {"image": pictures(1, 224)}
    exact, fast = (
        Interpreter(str(case / "model.tflite"), experimental_op_resolver_type=kind).get_signature_runner()(**inputs)
        for kind in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO)
    )
    np.savez(case / "inputs.npz", allow_pickle=False, **inputs)
    np.savez(case / "expect.npz", **exact)
    (case / "about.json").write_text(json.dumps({"atol": 2 * float(np.abs(exact["logits"] - fast["logits"]).max())}))


if __name__ == "__main__":
    for name in sys.argv[1:] or [*MODELS, "mobilenet_v2_int8"]:
        case = CACHE / "zoo" / name
        shutil.rmtree(case, ignore_errors=True)
        rng = np.random.default_rng(0)
        keras.utils.set_random_seed(0)
        if name == "mobilenet_v2_int8":
            save_int8(case.with_name("mobilenet_v2"), case)
        else:
            state, function, inputs = MODELS[name]()
            save(case, state, function, inputs)
            convert_for_peers(case)
            if name in ANY_BATCH:
                rows = {
                    key: np.concatenate([np.roll(value, 7 * i) for i in range(16)]) for key, value in inputs.items()
                }
                save(case / "any_batch", state, function, rows, any_batch=True)
        print("built", name, flush=True)
