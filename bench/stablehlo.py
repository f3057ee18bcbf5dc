#!/usr/bin/env python3
"""Convert cases to StableHLO, have jaxlib's CPU compiler run the text, and check its answers.

A case that `tenrace convert` refuses, because it needs an op of the host, is counted apart.
"""

import argparse
import collections
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
from cases import about, arrays, difference
from jax.extend.backend import get_backend, get_compile_options
from jaxlib import xla_client
from numpy.typing import ArrayLike

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 4)


class Refused(Exception):
    pass


class Exported:
    """A converted model under XLA. `flags` go to `tenrace convert`."""

    def __init__(self, tenrace: str, model: Path, folder: Path, flags: Sequence[str]) -> None:
        text, beside = folder / "model.stablehlo.mlir", folder / "model.stablehlo.npz"
        beside.unlink(missing_ok=True)
        done = subprocess.run(
            [tenrace, "convert", model, "-o", text, *flags], check=False, capture_output=True, text=True
        )
        if done.returncode:
            raise Refused(done.stderr) if done.returncode == 1 else RuntimeError(done.stderr)
        self.inputs, self.outputs, variables = (
            dict(re.findall(rf"^{role} +(.*): (\w+)\[.*\]$", done.stdout, re.MULTILINE))
            for role in ("input", "output", "variable")
        )
        self.messages = dict(re.findall(r"^status +(\d+): (.*)$", done.stdout, re.MULTILINE))
        replicas = int([*re.findall(r"^replicas (\d+)$", done.stdout, re.MULTILINE), 1][0])
        held = list(arrays(beside).values()) if beside.exists() else []
        self.variables, self.weights = held[: len(variables)], held[len(variables) :]
        self.devices = get_backend().devices()[:replicas]
        options = get_compile_options(replicas, 1, np.array(self.devices).reshape(replicas, 1))
        devices = xla_client.DeviceList(tuple(self.devices))
        self.executable = get_backend().compile_and_load(text.read_text(), devices, options)

    def call(self, *replicas: Mapping[str, ArrayLike]) -> list[dict[str, np.ndarray]]:
        """Takes the inputs of each replica and gives its outputs. Variables keep their new values."""
        own = [[np.asarray(inputs[name], dtype) for inputs in replicas] for name, dtype in self.inputs.items()]
        shared = [[array] * len(replicas) for array in self.variables + self.weights]
        arguments = [self._spread(copies) for copies in own + shared]
        results = self.executable.execute_sharded(arguments).disassemble_into_single_device_arrays()
        copies = [[np.asarray(copy) for copy in result] for result in results]
        for number, witness in copies.pop() if self.messages else []:
            if number:
                raise RuntimeError(self.messages[str(number)].replace("{}", str(witness)))
        self.variables = [each[0] for each in copies[len(self.outputs) :]]
        return [{name: copies[at][replica] for at, name in enumerate(self.outputs)} for replica in range(len(replicas))]

    def _spread(self, copies: Sequence[np.ndarray]) -> jax.Array:
        placed = [jax.device_put(copy, device) for copy, device in zip(copies, self.devices, strict=True)]
        if len(placed) == 1:
            return placed[0]
        sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(self.devices), "replicas"), jax.P())
        return jax.make_array_from_single_device_arrays(copies[0].shape, sharding, placed)


def fault(tenrace: str, case: Path, folder: Path) -> str | None:
    """Says how XLA's answers differ from those expected, or None."""
    [model] = (path for path in case.iterdir() if path.stem == "model")
    file = case / "inputs.npz"
    flags = ["--external-weights", *(f"--fetch={name}" for name in about(case).get("fetch") or [])]
    exported = Exported(tenrace, model, folder, flags + ([f"--inputs={file}"] if file.exists() else []))
    [outputs] = exported.call(arrays(file) if file.exists() else {})
    for name, want in arrays(case / "expect.npz").items():
        if problem := difference(outputs[name], want, about(case).get("atol", 0)):
            return f"{name}: {problem}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="of cases, at any depth")
    parser.add_argument("--tenrace", default=os.environ.get("TENRACE", "target/release/tenrace"))
    options = parser.parse_args()
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for case in sorted(file.parent for folder in options.folders for file in folder.rglob("expect.npz")):
            try:
                problem = fault(options.tenrace, case, Path(scratch))
                verdict = "wrong" if problem else "right"
            except Refused as refusal:
                verdict, problem = "refused", str(refusal)
            except (RuntimeError, ValueError, TypeError) as error:
                verdict, problem = "failed", str(error)
            counts[verdict] += 1
            print(verdict, case, " ".join((problem or "").split())[:400], flush=True)
    print(*(f"{count} {verdict}" for verdict, count in counts.most_common()), sep=", ")
    return int(not counts["right"] or counts["wrong"] + counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
