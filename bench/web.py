#!/usr/bin/env python3
"""Compile cases to WebAssembly, and check their answers in Node and in Chromium.

--race also times them in Chromium, on one thread and in turns, beside LiteRT.js and ONNX Runtime Web, which it installs
with npm. The lead is the faster peer's median time over tenrace's.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from browser import chromium, served
from cases import BENCH, CACHE, about, arrays, benchmarks, difference, model_of

CPUS, PEERS = ["simd", "relaxed-simd"], ["litert", "onnxruntime"]
PACKAGES = ["@litertjs/core@2.5.3", "onnxruntime-web@1.31.1"]
IMPORTS = {name: f"/node_modules/{name}/dist/index.js" for name in ("@litertjs/core", "@litertjs/wasm-utils")}


def prepare(tenrace: str, case: Path, folder: Path) -> None:
    """Writes what web.mjs reads of one model."""
    inputs = arrays(case / "inputs.npz")
    folder.mkdir()
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]
    for cpu in CPUS:
        command = [tenrace, "compile", str(model_of(case)), "--cpu", cpu, "-o", str(folder / f"{cpu}.wasm"), *shapes]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    described = {
        name: {"dtype": it.dtype.name, "shape": it.shape, "data": it.ravel().tolist()} for name, it in inputs.items()
    }
    (folder / "inputs.json").write_text(json.dumps(described))
    for file in [*case.glob("model.tflite"), *case.glob("peers/model.*")]:
        (folder / file.name).symlink_to(file)


def fault(outputs: dict[str, list[float]] | str, case: Path) -> str | None:
    if isinstance(outputs, str):
        return outputs
    for name, want in arrays(case / "expect.npz").items():
        if problem := difference(
            np.array(outputs[name], want.dtype).reshape(want.shape), want, about(case).get("atol", 0)
        ):
            return f"{name}: {problem}"
    return None


def in_node(site: Path, model: str) -> Any:
    script = f"import('./web.mjs').then(async (it) => console.log(JSON.stringify(await it.start({json.dumps(model)}, 'simd'))))"
    return json.loads(subprocess.check_output(["node", "-e", script], cwd=site))


def check(case: Path, site: Path, url: str, options: argparse.Namespace) -> tuple[bool, dict[str, float]]:
    """Whether all our answers are right, and the lead of each of our forms."""
    prepare(options.tenrace, case, site / case.name)
    with chromium() as browser:
        browser.set_script_timeout(300)
        browser.get(url)

        def call(function: str, *arguments: object) -> Any:
            return browser.execute_script(f"return (await import('/web.mjs')).{function}(...arguments)", *arguments)

        faults = {"Node": fault(in_node(site, case.name), case)}
        faults |= {cpu: fault(call("start", case.name, cpu), case) for cpu in CPUS}
        size = sum(file.stat().st_size for file in (site / case.name).glob("simd.*"))
        print(
            f"{case.name}: {size:,} bytes;", "; ".join(f"{way} {problem or 'right'}" for way, problem in faults.items())
        )
        if any(faults.values()) or not options.race:
            return not any(faults.values()), {}

        started = {peer: call("start", case.name, peer) for peer in PEERS}
        peers = [peer for peer in PEERS if not isinstance(started[peer], str)]
        # In the first round, the browser compiles hot functions again.
        rounds = [{engine: call("time", engine, 500) for engine in CPUS + peers} for _ in range(1 + options.rounds)][1:]
    times = {engine: statistics.median(each[engine] for each in rounds) for engine in CPUS + peers}
    print("  ms:", ", ".join(f"{engine} {time:.4g}" for engine, time in times.items()))
    for peer in set(PEERS) - set(peers):
        print(f"  {peer} does not load it: {started[peer][:100]}")
    return True, {cpu: min(times[peer] for peer in peers) / times[cpu] for cpu in CPUS if peers}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["mlp", "lstm", "mobilenet_v2", "mobilenet_v2_int8", "bert"])
    parser.add_argument("--tenrace", default=os.environ.get("TENRACE", "target/release/tenrace"))
    parser.add_argument("--race", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.race and not (CACHE / "web/node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", str(CACHE / "web"), *PACKAGES], check=True)

    with tempfile.TemporaryDirectory() as folder, served(site := Path(folder)) as url:
        shutil.copy(BENCH / "web.mjs", site)
        (site / "node_modules").symlink_to(CACHE / "web/node_modules")
        (site / "index.html").write_text(f'<script type="importmap">{json.dumps({"imports": IMPORTS})}</script>')
        results = [check(case, site, url, options) for name in options.cases for case in benchmarks(name)]
    for cpu in CPUS:
        if leads := [each[cpu] for _, each in results if each]:
            print(f"{cpu}: leads", *(f"{lead:.2f}" for lead in leads), f"mean {statistics.geometric_mean(leads):.2f}")
    return int(not all(is_right for is_right, _ in results))


if __name__ == "__main__":
    sys.exit(main())
