#!/usr/bin/env python3
"""Swaps versions under load, one of them corrupt, and counts the requests that are lost or get a wrong answer.

Half of the connections speak gRPC and half REST. An answer holds its request's number, and its version twice: from the
graph and from the weights.
"""

import argparse
import http.client
import json
import shutil
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from serve_client import Server, eventually, predict_request, resident_mib, serve
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

WIDTH = 1024  # 4 MiB of weights, so that a version that is never freed shows.
Call = Callable[[int], tuple[int, set[float]]]


def save(folder: Path, version: int) -> None:
    module = tf.Module()
    module.weights = tf.Variable(tf.fill([WIDTH, WIDTH], float(version)))

    def answer(number: tf.Tensor) -> dict[str, tf.Tensor]:
        product = tf.one_hot(number % WIDTH, WIDTH) @ module.weights
        return {"number": number, "graph": number * 0 + version, "weights": tf.reduce_max(product, 1)}

    function = tf.function(answer, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.int32))
    tf.saved_model.save(module, str(folder), function)


def grpc_connection(server: Server) -> Call:
    stub = PredictionServiceStub(server.connect())

    def call(number: int) -> tuple[int, set[float]]:
        reply = stub.Predict(predict_request("model", {"number": np.array([number], np.int32)}), 30)
        outputs = reply.outputs
        versions = {reply.model_spec.version.value, *outputs["graph"].int_val, *outputs["weights"].float_val}
        return outputs["number"].int_val[0], versions

    return call


def rest_connection(server: Server) -> Call:
    connection = http.client.HTTPConnection("127.0.0.1", server.rest_port, timeout=30)

    def call(number: int) -> tuple[int, set[float]]:
        connection.request("POST", "/v1/models/model:predict", json.dumps({"instances": [number]}).encode())
        body = (reply := connection.getresponse()).read()
        if reply.status != 200:
            raise http.client.HTTPException(f"{reply.status}: {body!r}")
        [row] = json.loads(body)["predictions"]
        return row["number"], {row["graph"], row["weights"]}

    return call


class Load:
    def __init__(self, connections: int, corrupt: int) -> None:
        self.connections, self.corrupt = connections, corrupt
        self.stop = threading.Event()
        # The version that is known to be available: no later request may get an older one.
        self.current = 1
        self.seen: set[float] = set()

    def run(self, call: Call, number: int) -> Counter[str]:
        counts: Counter[str] = Counter()
        while not self.stop.is_set():
            number += self.connections
            oldest = self.current
            try:
                echo, versions = call(number)
            except (grpc.RpcError, http.client.HTTPException, OSError) as error:
                if not counts["lost"]:
                    print(f"lost: {error}", file=sys.stderr)
                counts["lost"] += 1
                continue
            right = echo == number and len(versions) == 1 and oldest <= min(versions) != self.corrupt
            counts["answered" if right else "mixed"] += 1
            self.seen |= versions
        return counts


def swap(server: Server, load: Load, staged: Path, base: Path, version: int) -> None:
    (staged / str(version)).rename(base / str(version))
    if version == load.corrupt:
        print(f"version {version} is refused: {eventually(partial(server.failure, 'model', version))}")
        return
    eventually(lambda: server.available("model") == {version})
    previous, load.current = load.current, version
    eventually(lambda: version in load.seen)
    shutil.rmtree(base / str(previous))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--swaps", type=int, default=100)
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--batching", action="store_true")
    args = parser.parse_args()
    load, memory = Load(args.connections, corrupt=2 + args.swaps // 2), []

    with tempfile.TemporaryDirectory() as folder:
        staged, base = Path(folder) / "staged", Path(folder) / "model"
        for version in range(1, args.swaps + 2):
            save((base if version == 1 else staged) / str(version), version)
        weights = staged / f"{load.corrupt}/variables/variables.data-00000-of-00001"
        weights.write_bytes(weights.read_bytes()[: WIDTH * WIDTH])

        flags = ["--model_name=model", f"--model_base_path={base}", "--file_system_poll_wait_seconds=0.05"]
        with serve(*flags, *["--enable_batching"] * args.batching) as server:
            with ThreadPoolExecutor(args.connections) as pool:
                kinds = grpc_connection, rest_connection
                clients = [pool.submit(load.run, kinds[n % 2](server), n) for n in range(args.connections)]
                try:
                    for swaps in range(1, args.swaps + 1):
                        swap(server, load, staged, base, swaps + 1)
                        memory.append(resident_mib(server.process.pid))
                        if swaps == 1 or swaps % 10 == 0:
                            print(f"swap {swaps:4}: {memory[-1]:.0f} MiB resident", flush=True)
                finally:
                    load.stop.set()
            counts = sum((client.result() for client in clients), Counter[str]())

    quarters = [float(np.median(quarter)) for quarter in np.array_split(memory, 4)]
    print(f"median resident MiB by quarter: {', '.join(f'{size:.0f}' for size in quarters)}")
    print(
        f"{args.swaps} swaps, {args.connections} connections, {len(load.seen)} versions seen: "
        f"{counts['answered']} answered, {counts['lost']} lost, {counts['mixed']} mixed"
    )
    return int(bool(counts["lost"] or counts["mixed"]))


if __name__ == "__main__":
    sys.exit(main())
