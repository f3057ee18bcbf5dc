#!/usr/bin/env python3
"""How fast decoding reads its weights, beside how fast this machine can read at all, in alternating rounds."""

import statistics
import subprocess
import tempfile
import time

import tenrace
from cases import BENCH, CACHE, arrays

ROUNDS = 9
# The matrices that distilgpt2 reads for each token: twelve squares in each of six layers, and the vocabulary.
WEIGHT_BYTES = 4 * (6 * 12 * 768 * 768 + 50_257 * 768)

if __name__ == "__main__":
    case = CACHE / "field/distilgpt2"
    inputs = arrays(case / "inputs.npz")
    generate = tenrace.load(case / "model").signatures["serving_default"]
    tokens = generate(**inputs)["sequences"].shape[1] - inputs["input_ids"].shape[1]
    machine, model = [], []
    with tempfile.TemporaryDirectory() as folder:
        reader = f"{folder}/bandwidth"
        subprocess.run(["cc", "-O3", "-march=native", "-fopenmp", BENCH / "bandwidth.c", "-o", reader], check=True)
        for _ in range(ROUNDS):
            machine.append(float(subprocess.check_output([reader, str(WEIGHT_BYTES // 10**6)])))
            start = time.perf_counter()
            generate(**inputs)
            model.append(tokens * WEIGHT_BYTES / (time.perf_counter() - start) / 1e9)
    ours, most = statistics.median(model), statistics.median(machine)
    print(f"distilgpt2 reads its weights at {ours:.1f} GB/s, which is {ours / most:.0%} of the machine's {most:.1f}")
