#!/usr/bin/env python3
"""Less precision: the race against peers that are allowed it too, what int8 does to a text, and what `tune` gains.

Each time comes with its relative error. bfloat16 needs a CPU with AVX512-BF16. Intel's also need `TENRACE_CPU=+bf16`.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tenrace
from cases import BENCH, arrays, benchmarks
from race import race

PEERS = {"bfloat16": ["openvino:bf16"], "int8": ["litert:int8.tflite", "onnxruntime:int8.onnx"]}
MODELS = {
    "bfloat16": ["mobilenet_v2", "efficientnet_b0", "resnet50", "unet", "bert", "minilm", "long_context"],
    "int8": ["lstm", "bert", "minilm"],
}
# Each peer's own quantiser. It runs apart, so that its threads are gone when the race starts.
QUANTISE = """
import sys, tensorflow as tf
from onnxruntime.quantization import quantize_dynamic
converter = tf.lite.TFLiteConverter.from_saved_model(f"{sys.argv[1]}/model")
converter.optimizations = [tf.lite.Optimize.DEFAULT]
open(f"{sys.argv[1]}/peers/int8.tflite", "wb").write(converter.convert())
quantize_dynamic(f"{sys.argv[1]}/peers/model.onnx", f"{sys.argv[1]}/peers/int8.onnx")
"""
PROMPTS = 200


def report(case: Path, engines: list[str]) -> dict[str, dict]:
    row = race({engine: (engine, case) for engine in engines}, len(os.sched_getaffinity(0)), 9, 0.4)
    print(f"{case.name}:", ", ".join(f"{name} {it['ms']:.3g} ms ({it['error']:.1e})" for name, it in row.items()))
    return row


def against_peers(precision: str) -> None:
    leads = []
    for [case] in map(benchmarks, MODELS[precision]):
        if precision == "int8" and not (case / "peers/int8.onnx").exists():
            subprocess.run([sys.executable, "-c", QUANTISE, case], capture_output=True, check=True)
        row = report(case, ["tenrace", f"tenrace:{precision}", *PEERS[precision]])
        leads.append(min(row[peer]["ms"] for peer in PEERS[precision]) / row[f"tenrace:{precision}"]["ms"])
        print(f"  lead {leads[-1]:.2f}")
    print(f"geometric mean {statistics.geometric_mean(leads):.2f}")


def sentences() -> list[str]:
    """The plain sentences of the manual."""
    text = " ".join(page.read_text() for page in sorted(BENCH.parent.glob("docs/*.md")))
    found = re.split(r"(?<=\.) ", " ".join(text.split()))
    return [sentence for sentence in found if 60 < len(sentence) < 150 and not re.search(r"[`|#\[*]", sentence)]


def text() -> None:
    """How fast distilgpt2 writes, and how often its next token after the same words is that of float32."""
    from transformers import AutoTokenizer

    [case] = benchmarks("distilgpt2")
    report(case, ["tenrace", "tenrace:int8", "tenrace:int4"])
    inputs, tokenizer = arrays(case / "inputs.npz"), AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    length = inputs["input_ids"].shape[1]
    prompts = np.array(tokenizer(" ".join(sentences()))["input_ids"][: PROMPTS * length], np.int32).reshape(
        -1, 1, length
    )
    exact = None
    for precision in ("float32", "int8", "int4"):
        generate = tenrace.load(case / "model", precision=precision).signatures["serving_default"]
        texts = np.stack([generate(**inputs | {"input_ids": prompt})["sequences"][0] for prompt in prompts])
        exact = texts if exact is None else exact
        print(f"{precision}: {np.mean(texts[:, length] == exact[:, length]):.1%} of {len(texts)} next tokens agree")
        print(*(f"  {tokenizer.decode(words)!r}" for words in texts[:3]), sep="\n")


def tune() -> None:
    """Tunes minilm on some sentences, and measures its error on others."""
    from transformers import AutoTokenizer

    [case] = benchmarks("minilm")
    rows, length = arrays(case / "inputs.npz")["input_ids"].shape
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokens = tokenizer(sentences(), padding="max_length", max_length=length, truncation=True, return_tensors="np")
    count = len(tokens["input_ids"]) // (2 * rows) * rows
    given, others = (
        {key: tokens[key][first::2][:count].astype(np.int32) for key in ("input_ids", "attention_mask")}
        for first in (0, 1)
    )
    with tempfile.TemporaryDirectory() as folder:
        samples, file = f"{folder}/samples.npz", f"{folder}/precision.json"
        np.savez(samples, allow_pickle=False, **given)
        flags = ["--inputs", samples, f"--batch-size={rows}", "--max-error=0.01", "-o", file]
        command = [sys.executable, "-m", "tenrace", "tune", str(case / "model"), *flags]
        print(subprocess.check_output(command, text=True).split("\n\n")[1])
        row = report(case, ["tenrace", f"tenrace:{file}", "tenrace:int16", "tenrace:int8"])
        batches = [
            {key: value[first : first + rows] for key, value in others.items()} for first in range(0, count, rows)
        ]
        models = (tenrace.load(case / "model", precision=it).signatures["serving_default"] for it in (None, file))
        exact, got = (np.stack([embed(**batch)["embedding"] for batch in batches]) for embed in models)
    print(f"tuned: {row['tenrace']['ms'] / row[f'tenrace:{file}']['ms']:.2f} times as fast")
    print(f"an error of {np.linalg.norm(got - exact) / np.linalg.norm(exact):.1e} on {count} other sentences")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*PEERS, "text", "tune"])
    part = parser.parse_args().part
    if part in PEERS:
        against_peers(part)
    else:
        {"text": text, "tune": tune}[part]()
