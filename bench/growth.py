#!/usr/bin/env python3
"""How costs grow with sizes: attention's memory, a scatter's time, a loop with a growing cache, and ragged batches.

TensorFlow saves the models, in a process of its own. Each measurement has a fresh process too.
"""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tenrace
from cases import peak_mb

LENGTHS = (512, 1024, 2048, 4096, 8192)
ROWS = (10_000, 100_000, 1_000_000)
TRIPS = (2500, 5000, 10_000, 20_000)
WIDTH = 64
WORDS = 10_000


def save_models(folder: Path) -> None:
    from field import encoder
    from zoo import normal, tf

    def save(name: str, state: Any, function: Callable, *specs: Any) -> None:
        tf.saved_model.save(state, str(folder / name), tf.function(function).get_concrete_function(*specs))

    for length in LENGTHS:
        net, function, _ = encoder(length, 256, 8, 2)
        save(f"attention_{length}", net, function, tf.TensorSpec([1, length, 256]))

    for rows in ROWS:
        table = tf.Module()
        table.rows = tf.Variable(tf.zeros([rows, WIDTH]))

        def add(index: Any, table: Any = table) -> dict:
            table.rows.scatter_add(tf.IndexedSlices(tf.ones([1, WIDTH]), index))
            return {"row": table.rows.sparse_read(index)}

        save(f"scatter_{rows}", table, add, tf.TensorSpec([1], tf.int32))

    state = tf.Module()
    state.keys = tf.Variable(normal(16, 16))
    state.words = tf.Variable(normal(WORDS, WIDTH))
    state.head = tf.Variable(normal(WIDTH, WIDTH))

    def attend(trip: Any, cache: Any, x: Any) -> tuple:
        cache = tf.concat([cache, x @ state.keys], 0)
        return trip + 1, cache, tf.tanh(tf.nn.softmax(tf.matmul(x, cache, transpose_b=True)) @ cache + 0.1)

    def decode(trips: Any) -> dict:
        shapes = [tf.TensorShape(shape) for shape in ([], [None, 16], [1, 16])]
        start = [0, tf.ones([1, 16]), tf.ones([1, 16])]
        return {"last": tf.while_loop(lambda trip, *_: trip < trips, attend, start, shapes)[2]}

    def recommend(words: Any, splits: Any) -> dict:
        rows = tf.RaggedTensor.from_row_splits(tf.gather(state.words, words), splits, validate=False)
        return {"scores": tf.nn.relu(tf.reduce_sum(rows, 1) @ state.head)}

    save("cache", state, decode, tf.TensorSpec([], tf.int32))
    save("ragged", state, recommend, tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.int64))


def signature(model: Path) -> tenrace.Signature:
    return tenrace.load(model).signatures["serving_default"]


def milliseconds(call: tenrace.Signature, **inputs: Any) -> float:
    start = time.perf_counter()
    call(**inputs)
    return 1e3 * (time.perf_counter() - start)


def attention(folder: Path, length: int) -> str:
    call = signature(folder / f"attention_{length}")
    call(x=np.random.default_rng(0).standard_normal((1, length, 256), np.float32))
    return f"attention over {length} places: {peak_mb():.0f} MB at the peak"


def scatter(folder: Path, rows: int) -> str:
    call = signature(folder / f"scatter_{rows}")
    times = [milliseconds(call, index=[index]) for index in np.random.default_rng(0).integers(0, rows, 2000)]
    return f"a scatter of one row into {rows}: {1e3 * np.median(times):.1f} µs"


def cache(folder: Path, trips: int) -> str:
    """Each trip reads the whole cache, so the work is the sum of its lengths."""
    total = milliseconds(signature(folder / "cache"), trips=trips)
    return f"{trips} trips with a growing cache: {total:.0f} ms, {2e6 * total / trips**2:.1f} ns for each row read"


def ragged(folder: Path, rows: int) -> str:
    call = signature(folder / "ragged")
    rng = np.random.default_rng(0)
    batches = []
    for _ in range(200):
        splits = np.cumsum([0, *rng.integers(1, 100, rows)])
        batches.append({"words": rng.integers(0, WORDS, splits[-1]), "splits": splits})
    fresh = np.median([milliseconds(call, **batch) for batch in batches])
    repeated = np.median([milliseconds(call, **batches[0]) for _ in batches])
    return f"{rows} ragged rows: {fresh:.2f} ms for a fresh batch, and {repeated:.2f} for a repeated one"


def in_a_process(function: Callable, *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        in_a_process(save_models, Path(name))
        for measure, sizes in ((attention, LENGTHS), (scatter, ROWS), (cache, TRIPS), (ragged, (128,))):
            for size in sizes:
                print(in_a_process(measure, Path(name), size), flush=True)
