#!/usr/bin/env python3
"""Requests a second and latency over gRPC, one row a request, with the servers taking turns in one run.

`baseline` races tenrace against TensorFlow behind grpcio on mlp, with the load generator on the same cores. `batching`
races tenrace against itself with --enable_batching on ranker/any_batch, and gives the generator a core of its own.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from cases import BENCH, CACHE
from serve_client import free_ports, serve_folder
from serve_load import Target, aim, load


@contextmanager
def baseline(model: Path, threads: int) -> Iterator[int]:
    [port] = free_ports(1)
    command = [sys.executable, str(BENCH / "serve_baseline.py"), str(model), str(port), str(threads)]
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "2"}
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) for _ in os.sched_getaffinity(0)]
    try:
        if not all(process.stdout and process.stdout.readline() for process in processes):
            raise RuntimeError("the baseline did not start")
        yield port
    finally:
        for process in processes:
            process.kill()
            process.wait()


def race(targets: dict[str, Target], args: argparse.Namespace) -> dict[str, np.ndarray]:
    """Each target's requests a second, p50 and p99."""
    rounds: dict[str, list[list[float]]] = {name: [] for name in targets}
    for target in targets.values():
        load(target, min(args.seconds, 2), args.connections, args.streams)
    for _ in range(args.rounds):
        for name, target in targets.items():
            result = load(target, args.seconds, args.connections, args.streams)
            if not result.answered or result.answered < result.finished:
                raise RuntimeError(f"{name}: only {result.answered} of {result.finished} replies were answers")
            rounds[name].append([result.rate, *np.percentile(result.milliseconds, [50, 99])])
    medians = {name: np.median(figures, axis=0) for name, figures in rounds.items()}
    print(f"{'':32}{'requests/s':>11}{'p50 ms':>9}{'p99 ms':>9}  requests/s by round")
    for name, (rate, p50, p99) in medians.items():
        print(f"{name:32}{rate:11.0f}{p50:9.2f}{p99:9.2f} ", *(f"{each[0]:.0f}" for each in rounds[name]))
    return medians


def against_baseline(args: argparse.Namespace) -> None:
    case = CACHE / "zoo/mlp"
    with ExitStack() as stack:
        ports = {"tenrace": stack.enter_context(serve_folder(case / "model")).port}
        for threads in args.baseline_threads:
            ports[f"TensorFlow, {threads} threads a process"] = stack.enter_context(baseline(case / "model", threads))
        figures = race({name: aim(port, case, 1) for name, port in ports.items()}, args)
    rate, _, p99 = figures.pop("tenrace")
    best_rate, best_p99 = max(each[0] for each in figures.values()), min(each[2] for each in figures.values())
    print(f"mlp: {rate / best_rate:.1f} times the baseline's best rate, at {p99 / best_p99:.2f} times its best p99\n")


def with_batching(args: argparse.Namespace) -> None:
    """The gain is small beside the drift of a shared machine, so turns are short and compared in pairs."""
    case, cores = CACHE / "zoo/ranker/any_batch", sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:-1] or cores)
    with serve_folder(case / "model") as plain, serve_folder(case / "model", batching=args.parameters) as batched:
        os.sched_setaffinity(0, cores[-1:])
        targets = [aim(server.port, case, 1) for server in (plain, batched)]
        turns = [[load(each, 0.5, args.connections, args.streams).rate for each in targets] for _ in range(args.pairs)]
        rows, batches = (batched.metric(f"tenrace_batch_rows_{part}") for part in ("sum", "count"))
    os.sched_setaffinity(0, cores)
    (without, within), gains = np.median(turns, axis=0), np.array([after / before for before, after in turns])
    print(f"ranker/any_batch: {without:.0f} requests/s unbatched, {within:.0f} at {rows / batches:.1f} rows a batch")
    print(f"a median of {np.median(gains):.2f} times the rate, and higher in {sum(gains > 1)} of {len(gains)} pairs\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["baseline", "batching"])
    parser.add_argument("--seconds", type=float, default=5, help="of one turn")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pairs", type=int, default=40, help="of turns with and without batching")
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--streams", type=int, default=1, help="open requests on each connection")
    parser.add_argument("--baseline-threads", type=int, nargs="+", default=[1, 4], help="the best of these counts")
    parser.add_argument("--parameters", default="", help="the text of the batching parameter file")
    args = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores, {args.connections} connections, {args.streams} open on each")
    if args.only != "batching":
        against_baseline(args)
    if args.only != "baseline":
        with_batching(args)


if __name__ == "__main__":
    main()
