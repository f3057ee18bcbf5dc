#!/usr/bin/env python3
"""Compile cases ahead of time, link each into a plain C program, and check its answers and its size.

Programs for another architecture need Debian's cross gcc, and run under qemu, which says nothing about speed.
--race times the x86-64 program against `tenrace bench`, in turns; a ratio above 1 means that the program is slower.
"""

import argparse
import io
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cases import BENCH, about, arrays, difference, model_of

# Each target's triple as gcc spells it, and its name for qemu.
TARGETS = {"x86_64-linux-gnu": "x86_64", "aarch64-linux-gnu": "aarch64", "arm-linux-gnueabihf": "arm"}
SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
Arrays = dict[str, np.ndarray]


def run(*command: object, stdin: bytes = b"", timeout: float = 1800) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run(
        [str(word) for word in command], input=stdin, check=False, capture_output=True, timeout=timeout
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}: {done.stderr.decode(errors='replace')}")
    return done


def emulator(target: str) -> list[str]:
    """What goes before a program for `target` to run it here."""
    return [] if TARGETS[target] == platform.machine() else [f"qemu-{TARGETS[target]}", "-L", f"/usr/{target}"]


class Program:
    """compiled.c with a model in it. `flags` go to `tenrace compile`."""

    def __init__(self, tenrace: str, model: Path, target: str, folder: Path, flags: Sequence[str] = ()) -> None:
        library, self.path, self.target = folder / "libmodel.a", folder / "program", target
        report = run(tenrace, "compile", model, "--target", target, "-o", library, *flags).stdout.decode()
        self.sizes = {label: int(size) for label, size in re.findall(r"^(\w+) +(\d+) bytes$", report, re.MULTILINE)}
        self.inputs, self.outputs = (
            {
                name: np.zeros(json.loads(shape), dtype)
                for name, dtype, shape in re.findall(rf"^{side} +(.*): (\w+)(\[.*\])$", report, re.MULTILINE)
            }
            for side in ("input", "output")
        )
        ports = [*self.inputs.values(), *self.outputs.values()]
        run(
            f"{target}-gcc",
            *("-O2", "-s", "-pthread", "-Wl,--fatal-warnings", f"-I{folder}", f"-DINPUTS={len(self.inputs)}"),
            "-DBYTES=" + ",".join(str(port.nbytes) for port in ports),
            "-DBUFFERS=" + ",".join(f"buffers[{place}]" for place in range(len(ports))),
            *(BENCH / "compiled.c", library, "-o", self.path),
        )

    def _run(self, calls: Sequence[Arrays], threads: int, seconds: float) -> subprocess.CompletedProcess[bytes]:
        data = (np.asarray(call[name], like.dtype).tobytes() for call in calls for name, like in self.inputs.items())
        return run(*emulator(self.target), self.path, threads, seconds, stdin=b"".join(data))

    def call(self, calls: Sequence[Arrays], threads: int = 1) -> list[Arrays | str]:
        """Makes the calls in turn, on one state. Each gives its outputs, or the message of its error code."""
        done = self._run(calls, threads, 0)
        stream, messages = io.BytesIO(done.stdout), iter(done.stderr.decode().splitlines())
        results: list[Arrays | str] = []
        for _ in calls:
            failed = any(stream.read(4))
            outputs = {
                name: np.frombuffer(stream.read(like.nbytes), like.dtype).reshape(like.shape)
                for name, like in self.outputs.items()
            }
            results.append(next(messages) if failed else outputs)
        return results

    def time(self, inputs: Arrays, threads: int, seconds: float) -> float:
        """The median time of a call."""
        return float(self._run([inputs], threads, seconds).stderr)


def fault(program: Program, case: Path, threads: int) -> str | None:
    """Says how the program's answers differ from those expected, or None."""
    [outputs] = program.call([arrays(case / "inputs.npz")], threads)
    if isinstance(outputs, str):
        return outputs
    for name, want in arrays(case / "expect.npz").items():
        if name not in outputs:
            return f"there is no output {name!r}"
        if problem := difference(outputs[name], want, about(case).get("atol", 0)):
            return f"{name}: {problem}"
    return None


def jit_time(tenrace: str, case: Path, threads: int, seconds: float) -> float:
    command = [tenrace, "bench", model_of(case), "--inputs", case / "inputs.npz"]
    report = run(*command, "--threads", threads, "--seconds", seconds).stdout.decode()
    [(number, unit)] = re.findall(r"^p50 +([\d.]+)(\w+)$", report, re.MULTILINE)
    return float(number) * SECONDS[unit]


def race(program: Program, case: Path, options: argparse.Namespace) -> None:
    inputs, seconds = arrays(case / "inputs.npz"), options.seconds
    for threads in (1, 2):
        rounds = [
            (program.time(inputs, threads, seconds), jit_time(options.tenrace, case, threads, seconds))
            for _ in range(options.rounds)
        ]
        compiled, jit = (1e6 * statistics.median(times) for times in zip(*rounds, strict=True))
        ratio = statistics.median(ours / theirs for ours, theirs in rounds)
        print(f"  threads {threads}: compiled {compiled:.1f} µs, JIT {jit:.1f} µs, ratio {ratio:.3f}", flush=True)


def check(case: Path, target: str, folder: Path, options: argparse.Namespace) -> bool:
    """Prints a row of the table, and returns whether the answers are right."""
    inputs = arrays(case / "inputs.npz")
    flags = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]
    flags += [f"--cpu={options.cpu}"] if options.cpu else []
    try:
        program = Program(options.tenrace, model_of(case), target, folder, flags)
        problem = fault(program, case, options.threads)
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        print(f"{case.name:20}{TARGETS[target]:8} {error}", flush=True)
        return False
    size, (code, weights, scratch) = program.path.stat().st_size, map(program.sizes.get, ("code", "weights", "scratch"))
    figures = "".join(f"{figure:12,}" for figure in (code, scratch, weights, size, size - program.sizes["weights"]))
    print(f"{case.name:20}{TARGETS[target]:8}{figures}  {problem or 'right'}", flush=True)
    if options.race and not problem and TARGETS[target] == platform.machine() == "x86_64":
        race(program, case, options)
    return not problem


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE_FOLDER")
    parser.add_argument("--target", action="append", choices=TARGETS, help="the default is all of them")
    parser.add_argument("--cpu", help="for tenrace compile; in a race, name the one that the JIT uses here")
    parser.add_argument("--threads", type=int, default=2, help="on how many the answers are checked")
    parser.add_argument("--race", action="store_true")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn")
    parser.add_argument("--tenrace", default=os.environ.get("TENRACE", "target/release/tenrace"))
    options = parser.parse_args()
    columns = "".join(f"{title:>12}" for title in ("code", "scratch", "weights", "program", "beyond"))
    print(f"{'case':20}{'target':8}{columns}  answers")
    with tempfile.TemporaryDirectory() as folder:
        targets = options.target or TARGETS
        results = [check(case, target, Path(folder), options) for case in options.cases for target in targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
