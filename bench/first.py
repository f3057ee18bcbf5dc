#!/usr/bin/env python3
"""The time from starting Python to the first answer, and the peak memory: medians of starts that alternate."""

import argparse
import os
import statistics

from cases import benchmarks
from engines import ENGINES
from race import race

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["zoo"], help="as for race.py")
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--starts", type=int, default=5)
    args = parser.parse_args()
    threads = len(os.sched_getaffinity(0))
    print("| model | seconds | over the best peer | MB | over the best peer |\n|" + " --- |" * 5)
    for case in [case for name in args.models for case in benchmarks(name)]:
        entrants = {engine: (engine, case) for engine in args.engines.split(",")}
        starts = [race(entrants, threads, rounds=1, seconds=0) for _ in range(args.starts)]
        cells = [case.name]
        for figure, digits in (("first_s", 2), ("mb", 0)):
            medians = {engine: statistics.median(start[engine][figure] for start in starts) for engine in starts[0]}
            ours = medians.pop("tenrace")
            cells += [f"{ours:.{digits}f}", f"{ours / min(medians.values()):.2f}" if medians else "-"]
        print(f"| {' | '.join(cells)} |", flush=True)
