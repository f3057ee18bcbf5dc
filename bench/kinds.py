#!/usr/bin/env python3
"""Models that are not plain TensorFlow, each against the library that it comes from.

`flax` needs flax. `text` needs tensorflow-text (installed with --no-deps), and fetches two vocabularies from Hugging Face.
`trees` needs an environment with tensorflow_decision_forests, which has an older TensorFlow.
"""

import argparse
import json
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import numpy as np
import tensorflow as tf
from cases import BENCH, CACHE
from race import race

rng = np.random.default_rng(0)
# A name, and the entrants of its race. The first is measured against the best of the others.
Races = Iterator[tuple[str, dict[str, tuple[str, Path]]]]


def new_case(name: str) -> Path:
    case = CACHE / "kinds" / name
    shutil.rmtree(case, ignore_errors=True)
    case.mkdir(parents=True)
    return case


def record(case: Path, inputs: dict[str, Any], *op_libraries: str) -> None:
    """Writes the inputs of the case's SavedModel, and TensorFlow's answers."""
    loaded = tf.saved_model.load(str(case / "model"))
    outputs = loaded.signatures["serving_default"](**{name: tf.constant(value) for name, value in inputs.items()})
    np.savez(case / "inputs.npz", **inputs)
    np.savez(case / "expect.npz", **{name: value.numpy() for name, value in outputs.items()})
    (case / "about.json").write_text(json.dumps({"op_libraries": op_libraries}))


def saved(name: str, function: Callable[..., Any], state: Any, x: np.ndarray, *op_libraries: str) -> Path:
    case, module = new_case(name), tf.Module()
    module.state = state
    spec = tf.TensorSpec.from_tensor(tf.constant(x), name="x")
    call = tf.function(lambda x: function(x), input_signature=[spec], autograph=False)
    tf.saved_model.save(module, str(case / "model"), call)
    record(case, {"x": x}, *op_libraries)
    return case


def flax() -> Races:
    from flax_models import NAMES, initialised
    from jax.experimental import jax2tf

    for name in NAMES:
        model, variables, x = initialised(name)
        state, apply = tf.nest.map_structure(tf.Variable, variables), jax2tf.convert(model.apply, with_gradient=False)
        case = saved(name, partial(apply, state), tf.nest.flatten(state), x)
        yield name, {engine: (engine, case) for engine in ("tenrace", "flax:arguments", "flax:constants")}


def text() -> Races:
    import tensorflow_text as text
    from huggingface_hub import hf_hub_download

    file = hf_hub_download("google-bert/bert-base-uncased", "vocab.txt")
    words = Path(file).read_text().splitlines()
    pieces = Path(hf_hub_download("google-t5/t5-small", "spiece.model")).read_bytes()
    manual = [line for page in sorted(BENCH.parent.glob("docs/*.md")) for line in page.read_bytes().splitlines()]
    lines = np.array([line for line in manual if len(line) > 100 and not line.startswith(b"|")])
    tokenizers = {
        "bert": text.BertTokenizer(file, lower_case=True),
        "fast_bert": text.FastBertTokenizer(words, lower_case_nfd_strip_accents=True),
        "sentencepiece": text.SentencepieceTokenizer(pieces),
        "fast_sentencepiece": text.FastSentencepieceTokenizer(pieces),
    }
    for kind, tokenizer in tokenizers.items():
        for rows in (1, 256):

            def ids(x: tf.Tensor, tokenizer: Any = tokenizer) -> tf.Tensor:
                return tokenizer.tokenize(x).merge_dims(1, -1).to_tensor(shape=[None, 64])

            case = saved(f"{kind}_{rows}", ids, tokenizer, lines[:rows], "tensorflow_text")
            yield case.name, {engine: (engine, case) for engine in ("tenrace", "tensorflow")}


def trees() -> Races:
    import tensorflow_decision_forests as tfdf

    numbers = rng.standard_normal((14, 20_000), np.float32)
    colours = rng.integers(0, 20, (3, 20_000))
    score = numbers[0] * numbers[1] + np.sin(3 * numbers[2:]).sum(0) / 2 + (colours % 3).sum(0) / 2 - 1.5
    numbers[rng.random(numbers.shape) < 0.05] = np.nan
    features = {f"number_{place}": column for place, column in enumerate(numbers)}
    features |= {f"colour_{place}": column.astype("S2") for place, column in enumerate(colours)}
    data = tf.data.Dataset.from_tensor_slices((features, (score > 0).astype(np.int32))).batch(1000)
    for kind, model in [
        ("boosted", tfdf.keras.GradientBoostedTreesModel(validation_ratio=0.0, verbose=0)),
        ("random", tfdf.keras.RandomForestModel(verbose=0)),
    ]:
        model.fit(data, verbose=0)
        for rows in (1, 1000):
            case = new_case(f"{kind}_{rows}")
            model.save(str(case / "model"))
            record(case, {name: column[:rows] for name, column in features.items()}, "tensorflow_decision_forests")
            yield case.name, {engine: (engine, case) for engine in ("tenrace", "tensorflow")}


def keras() -> Races:
    """tenrace on a Keras file, against tenrace on the SavedModel that Keras exports."""
    import keras
    from keras import applications, layers

    def attending(x: Any) -> Any:
        for _ in range(2):
            x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
            x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
        return x

    networks = {
        "mobilenet_v2": ((224, 224, 3), lambda x: applications.MobileNetV2(weights=None, input_tensor=x).output),
        "efficientnet_b0": ((224, 224, 3), lambda x: applications.EfficientNetB0(weights=None, input_tensor=x).output),
        "resnet50": ((224, 224, 3), lambda x: applications.ResNet50(weights=None, input_tensor=x).output),
        "recurrent": ((100, 64), lambda x: layers.GRU(128)(layers.LSTM(256, return_sequences=True)(x))),
        "attention": ((128, 256), attending),
    }
    for name, (shape, network) in networks.items():
        x, exported, own = keras.Input(shape, name="x"), new_case(f"{name}_exported"), new_case(name)
        model = keras.Model(x, network(x))
        model.export(exported / "model", verbose=False)
        record(exported, {"x": rng.standard_normal((1, *shape), np.float32)})
        shutil.copytree(exported, own, ignore=shutil.ignore_patterns("model"), dirs_exist_ok=True)
        model.save(own / "model.keras")
        (own / "model.keras").rename(own / "model")
        yield name, {".keras": ("tenrace", own), "SavedModel": ("tenrace", exported)}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (flax, text, trees, keras)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    for name, entrants in parts[parser.parse_args().part]():
        row = race(entrants, len(os.sched_getaffinity(0)), 9, 0.2)
        ours, *others = (row[entrant]["ms"] for entrant in entrants)
        times = ", ".join(
            f"{entrant} {it['ms']:.3g} ms{'' if it['right'] else ' (wrong)'}" for entrant, it in row.items()
        )
        print(f"{name}: {times}; lead {min(others) / ours:.2f}", flush=True)
