#!/usr/bin/env python3
"""Damage the models of cases, one seeded change at a time, and check that `tenrace run` answers or exits with 1.

A case is a folder with a model and perhaps `inputs.npz` and `about.json`. `--keep` saves each damaged model that fails.
"""

import argparse
import collections
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

EDGES = [b"\x00", b"\x01", b"\x7f", b"\x80", b"\xff", b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", b"\xff" * 9 + b"\x01"]


def damaged(data: bytes, rng: random.Random) -> bytes:
    if not data:
        return data
    # Structure lies near the ends of a file, and weights between them.
    near = min(rng.randrange(len(data)), int(rng.expovariate(1 / 4000)))
    at, size = rng.choice([near, len(data) - 1 - near, rng.randrange(len(data))]), rng.randint(1, 16)
    edge, other = rng.choice(EDGES), rng.randrange(len(data))
    changes = [
        (6, bytes([data[at] ^ 1 << rng.randrange(8)]), 1),
        (3, bytes([(data[at] + rng.choice([-1, 1])) % 256]), 1),
        (4, edge, len(edge)),
        (2, data[other : other + size], size),
        (1, b"", size),
        (1, b"", len(data)),
    ]
    [(_, new, replaced)] = rng.choices(changes, [change[0] for change in changes])
    return data[:at] + new + data[at + replaced :]


def trial(case: Path, seed: int, options: argparse.Namespace) -> str:
    rng = random.Random(seed)
    [source] = (path for path in case.iterdir() if path.stem == "model")
    about = json.loads((case / "about.json").read_text()) if (case / "about.json").exists() else {}
    flags = [f"--fetch={name}" for name in about.get("fetch") or []] + about.get("flags", [])
    flags += [f"--signature={about['signature']}"] if "signature" in about else []
    flags += [f"--inputs={case / 'inputs.npz'}"] if (case / "inputs.npz").exists() else []
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / source.name
        shutil.copytree(source, model) if source.is_dir() else shutil.copy(source, model)
        files = sorted(path for path in model.rglob("*") if path.is_file()) or [model]
        [file] = rng.choices(files, [4 if path.suffix in (".pb", ".index") else 1 for path in files])
        data = damaged(file.read_bytes(), rng)
        file.unlink()
        file.write_bytes(data)
        # A damaged loop may be endless and a damaged size huge, and that is the model's doing.
        flags.append("--max-memory=2G")
        command = [options.tenrace, "run", model, *flags, "--threads=1", "--timeout=5", "--output", f"{folder}/out.npz"]
        try:
            done = subprocess.run(command, check=False, capture_output=True, timeout=options.seconds)
            verdict, message = {0: "answer", 1: "error"}.get(done.returncode, "crash"), done.stderr[:300]
        except subprocess.TimeoutExpired:
            verdict, message = "hang", b""
        if verdict in ("crash", "hang"):
            print(verdict, seed, case, message, flush=True)
            if options.keep:
                shutil.copytree(folder, options.keep / str(seed), dirs_exist_ok=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="of cases, at any depth")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=30, help="after which a run counts as a hang")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--tenrace", default=os.environ.get("TENRACE", "target/release/tenrace"))
    options = parser.parse_args()
    cases = sorted(file.parent for folder in options.folders for file in folder.rglob("expect.npz"))
    seeds = range(options.first_seed, options.first_seed + options.count)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = collections.Counter(pool.map(lambda seed: trial(cases[seed % len(cases)], seed, options), seeds))
    print(*(f"{count} {verdict}" for verdict, count in counts.most_common()), sep=", ")
    return int(counts["crash"] + counts["hang"] > 0)


if __name__ == "__main__":
    sys.exit(main())
