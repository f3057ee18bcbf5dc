#!/usr/bin/env python3
"""Race tenrace against its peers on the zoo or the field: same inputs, same cores, one run, all called from Python.

Each engine lives in its own process and is frozen while another is timed; rounds alternate, so
noise falls on all alike. The figure is the fastest peer's latency over tenrace's: above 1 is a win.
A peer with a wrong answer (marked !) still counts; tenrace with a wrong answer does not.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from cases import BENCH, benchmarks
from engines import ENGINES


def one_round(worker: subprocess.Popen, seconds: float) -> dict | None:
    """Lets a frozen worker time its engine. None if its process ends."""
    assert worker.stdout
    worker.send_signal(signal.SIGCONT)
    try:
        print(seconds, file=worker.stdin)
    except BrokenPipeError:
        return None
    reply = worker.stdout.readline()
    worker.send_signal(signal.SIGSTOP)
    return json.loads(reply) if reply else None


def race(entrants: dict[str, tuple[str, Path]], threads: int, rounds: int, seconds: float) -> dict[str, dict]:
    """Times each named (engine, case). An entrant that cannot load its case, or dies, is left out of the result."""
    workers, results = {}, {}
    try:
        for name, (engine, case) in entrants.items():
            start = time.perf_counter()
            worker = subprocess.Popen(
                [sys.executable, BENCH / "engines.py", engine, case, str(threads)],
                text=True,
                bufsize=1,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if engine.startswith("tenrace") else subprocess.DEVNULL,
            )
            if worker.stdout and (first := worker.stdout.readline()):
                workers[name] = worker
                results[name] = json.loads(first) | {"first_s": time.perf_counter() - start, "rounds": []}
                worker.send_signal(signal.SIGSTOP)
        for _ in range(rounds):
            for name in list(results):
                if reply := one_round(workers[name], seconds):
                    results[name]["rounds"].append(reply["ms"])
                    results[name]["mb"] = reply["mb"]
                else:
                    print(f"{name} has died, and is left out", file=sys.stderr)
                    del results[name]
    finally:
        for worker in workers.values():
            worker.kill()
            worker.wait()
    return {name: result | {"ms": statistics.median(result["rounds"])} for name, result in results.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["zoo"], help="`zoo`, `field`, names in either, or case folders")
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="length of one round")
    parser.add_argument("--json", type=Path, help="also write every figure here, first answer and peak memory too")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    engines = args.engines.split(",")
    table: dict[str, dict[str, dict]] = {}
    ratios: list[float] = []
    print(
        f"| ms, {args.threads} threads | {' | '.join(engines)} | best peer / tenrace |\n|{' --- |' * (len(engines) + 2)}"
    )
    for case in [case for name in args.models for case in benchmarks(name)]:
        row = table[case.name] = race({e: (e, case) for e in engines}, args.threads, args.rounds, args.seconds)
        best = min((result["ms"] for engine, result in row.items() if engine != "tenrace"), default=0)
        ratios.append(best / row["tenrace"]["ms"] if row.get("tenrace", {}).get("right") else 0)
        cells = [f"{row[e]['ms']:.3g}{'' if row[e]['right'] else ' !'}" if e in row else "-" for e in engines]
        print(f"| {case.name} | {' | '.join(cells)} | {ratios[-1]:.2f} |", flush=True)
    if args.json:
        args.json.write_text(json.dumps(table, indent=1))
    mean = statistics.geometric_mean(ratios) if all(ratios) else 0
    print(f"\ngeometric mean {mean:.2f}, worst {min(ratios):.2f}")
    return int(not all(ratios))


if __name__ == "__main__":
    sys.exit(main())
