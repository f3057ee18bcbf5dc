#!/usr/bin/env python3
"""Scores a Parquet file of flowers into another with its ids: `tenrace run` beside pandas and TensorFlow.

Each is a whole process, as a job would start it. The peer's time is also given without its imports.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parent.parent
TENRACE = os.environ.get("TENRACE", str(ROOT / "target/release/tenrace"))
MODEL = str(ROOT / "examples/iris")
# 65,536 rows a call spare TensorFlow its cost for each call.
PEER = """
import sys, time
import numpy as np, pandas as pd, tensorflow as tf
start = time.perf_counter()
model, frame = tf.saved_model.load(sys.argv[1]), pd.read_parquet(sys.argv[2])
x = frame.drop(columns="id").to_numpy(np.float32)
parts = [model.signatures["serving_default"](flowers=x[row : row + 65536]) for row in range(0, len(x), 65536)]
answers = {name: np.concatenate([part[name] for part in parts]) for name in sorted(parts[0])}
pd.DataFrame({"id": frame["id"], **answers}).to_parquet(sys.argv[3])
print(time.perf_counter() - start)
"""
# A child's peak counts its parent's memory until it starts its program, so the parent is a small process.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def measure(*command: str) -> list[float]:
    """The seconds, any figure that the command prints, and its peak in MB."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command], stderr=subprocess.DEVNULL)
    return [time.perf_counter() - start, *map(float, printed.split())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (f"{folder}/{name}.parquet" for name in ("in", "ours", "theirs"))
        random = np.random.default_rng(0)
        sizes = {
            f"flowers_{n}": random.uniform(0, top, args.rows).astype(np.float32) for n, top in enumerate([8, 4, 7, 3])
        }
        pq.write_table(pa.table({"id": random.permutation(args.rows), **sizes}), source)
        rounds = [
            measure(TENRACE, "run", MODEL, "--inputs", source, "--keep=id", "--output", ours)
            + measure(sys.executable, "-c", PEER, MODEL, source, theirs)
            for _ in range(args.rounds)
        ]
        got, want = pq.read_table(ours), pq.read_table(theirs)
        np.testing.assert_array_equal(got["id"], want["id"])
        for name in want.column_names:
            np.testing.assert_allclose(got[name], want[name], 1e-4, 1e-6)
    seconds, peak, their_seconds, their_work, their_peak = map(statistics.median, zip(*rounds, strict=True))
    print(f"tenrace: {seconds:.2f} s, {peak:.0f} MB")
    print(f"pandas and TensorFlow: {their_seconds:.2f} s, {their_work:.2f} s after imports, {their_peak:.0f} MB")
    print(f"lead: {their_seconds / seconds:.2f}, and {their_work / seconds:.2f} after imports")


if __name__ == "__main__":
    main()
