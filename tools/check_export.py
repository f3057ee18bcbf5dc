"""Optimises models, writes them back, and holds what TensorFlow then answers against the answers that they had.

    check_export.py [--passes=FLAGS] CASE...

A case is a folder with `model/` or `model.pb`, `inputs.npz`, `expect.npz` and perhaps `about.json`. Needs TensorFlow.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def answers(written: str, inputs: dict[str, Any], names: list[str], signature: str | None) -> dict[str, Any]:
    if written.endswith(".pb"):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(written).read_bytes()), name="")
            return dict(session.run({name: name for name in names}, inputs))
    model = tf.saved_model.load(written)
    function = model.signatures[signature or next(iter(model.signatures))]
    outputs = function(**{name: tf.constant(value) for name, value in inputs.items()})
    return {name: outputs[name].numpy() for name in names}


def check(case: Path, passes: list[str], folder: str) -> None:
    about = json.loads((case / "about.json").read_text()) if (case / "about.json").exists() else {}
    inputs, expected = dict(np.load(case / "inputs.npz")), dict(np.load(case / "expect.npz"))
    model, written = case / "model", f"{folder}/model/"
    flags = [f"--fetch={name}" for name in about.get("fetch") or []]
    if not model.exists():
        model, written = case / "model.pb", f"{folder}/model.pb"
        flags += [f"--feed={name}" for name in inputs]
    command = [os.environ.get("TENRACE", "target/release/tenrace"), "opt", str(model), *flags, *passes, "-o", written]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name, got in answers(written, inputs, list(expected), about.get("signature")).items():
        want = expected[name]
        if want.dtype.kind in "fc":
            typical = np.abs(want[np.isfinite(want)]).mean() if np.isfinite(want).any() else 0
            tolerance = 1e-2 if want.dtype == np.float16 else 1e-4
            floor = max(about.get("atol", 0), tolerance * max(typical, 0.01))
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=floor)
        else:
            np.testing.assert_array_equal(np.asarray(got, want.dtype), want)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", default="-tf-standard-pipeline")
    parser.add_argument("cases", nargs="+", type=Path)
    arguments = parser.parse_args()
    failures = 0
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(case, arguments.passes.split(), folder)
            except Exception as error:  # noqa: BLE001, since TensorFlow raises every kind
                failures += 1
                print(f"{case}: {' '.join(str(error).split())[:400]}", flush=True)
    print(f"{len(arguments.cases) - failures}/{len(arguments.cases)} give the same answers in TensorFlow")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
