#!/usr/bin/env python3
"""Measures the server's capacity, sends it a multiple of that whatever it answers, and watches its memory.

h2load sends the load. Beside it, the stock client sends a few requests a second to time answers and refusals apart.
"""

import argparse
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
import numpy as np
from cases import CACHE
from serve_client import PREDICT, curl, resident_mib, serve_folder
from serve_load import aim, load

CONNECTIONS = 64
# In all, far more open requests than the server queues, so that a slow reply never holds back a request.
STREAMS = 256
PROBES_A_SECOND = 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="lstm", help="a case of the zoo")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--factor", type=float, default=2)
    parser.add_argument("--batching", metavar="PARAMETERS", help="the text of a batching parameter file")
    parser.add_argument("flags", nargs="*", help="for the server, after --")
    args = parser.parse_args()
    case, seconds = CACHE / "zoo" / args.model, args.minutes * 60
    probes: dict[grpc.StatusCode, list[float]] = defaultdict(list)
    memory, unhealthy = [], 0

    def record(start: float, call: Any) -> None:
        probes[call.code()].append((time.monotonic() - start) * 1000)

    with serve_folder(case / "model", *args.flags, batching=args.batching) as server, ThreadPoolExecutor(1) as pool:
        target, predict = aim(server.port, case), server.channel.unary_unary(PREDICT)
        capacity = load(target, min(seconds, 10), CONNECTIONS).rate
        print(f"{args.model}: capacity {capacity:.0f} requests/s, {resident_mib(server.process.pid):.0f} MiB resident")
        running = pool.submit(load, target, seconds, CONNECTIONS, STREAMS, capacity * args.factor)
        begun, calls = time.monotonic(), []
        while not running.done():
            for _ in range(PROBES_A_SECOND):
                start = time.monotonic()
                calls.append(predict.future(target.request, 60))
                calls[-1].add_done_callback(partial(record, start))
                time.sleep(1 / PROBES_A_SECOND)
            calls = [call for call in calls if not call.done()]
            memory.append(resident_mib(server.process.pid))
            unhealthy += curl(server.url("/healthz"), None, "--max-time", "5")[0] != 200
            if len(memory) % max(round(seconds / 20), 1) == 0:
                print(f"{time.monotonic() - begun:5.0f} s: {memory[-1]:.0f} MiB resident", flush=True)
        result = running.result()
        for call in calls:
            call.exception()
        aim(server.port, case)

    offered, refused = result.sent / seconds, 1 - result.answered / result.finished
    print(f"sent {offered:.0f} requests/s ({offered / capacity:.2f} times capacity)", end="; ")
    print(f"answered {result.rate:.0f}/s; refused {refused:.0%}")
    for code, times in probes.items():
        p50, p99 = np.percentile(times, [50, 99])
        print(f"probes {code.name}: {len(times)}, p50 {p50:.1f} ms, p99 {p99:.1f} ms")
    quarters = [f"{np.median(quarter):.0f}" for quarter in np.array_split(memory, min(4, len(memory)))]
    print(f"median resident MiB by quarter: {', '.join(quarters)}; most {max(memory):.0f}")
    print(f"{unhealthy} of {len(memory)} health checks failed, and the answer afterwards was right")
    return int(
        bool(unhealthy or not result.answered or set(probes) - {grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE})
    )


if __name__ == "__main__":
    sys.exit(main())
