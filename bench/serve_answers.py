#!/usr/bin/env python3
"""Holds the server's answers against TensorFlow's, over gRPC and curl, with and without batching.

With batching, the first rows of a batched signature are also sent as concurrent requests of one row each.
"""

import argparse
import base64
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from cases import CACHE, about, arrays, difference
from serve_client import Server, serve_folder
from tensorflow.core.protobuf import saved_model_pb2

Arrays = dict[str, np.ndarray]
Client = Callable[[Server, str, Arrays, Arrays], Arrays]
LONE_ROWS = 8


def over_grpc(server: Server, signature: str, inputs: Arrays, like: Arrays) -> Arrays:
    given = {name: value.astype(object) if value.dtype.kind == "S" else value for name, value in inputs.items()}
    outputs = server.predict("model", given, signature)
    return {name: value.astype("S") if value.dtype == object else value for name, value in outputs.items()}


def from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return base64.b64decode(value["b64"])
    if isinstance(value, list):
        return [from_json(item) for item in value]
    return value.encode() if isinstance(value, str) else value


def over_curl(server: Server, signature: str, inputs: Arrays, like: Arrays) -> Arrays:
    status, reply = server.rest("model:predict", {"signature_name": signature, "inputs": inputs})
    if status != 200:
        raise RuntimeError(f"{status}: {reply}")
    outputs = reply["outputs"]
    if not isinstance(outputs, dict) or "b64" in outputs:
        outputs = {next(iter(like)): outputs}
    # JSON has no element types.
    types = {name: "S" if want.dtype.kind == "S" else want.dtype for name, want in like.items()}
    return {name: np.array(from_json(value), types.get(name)) for name, value in outputs.items()}


def compare(got: Arrays, expected: Arrays, atol: float) -> None:
    for name, want in expected.items():
        if problem := difference(got[name], want, atol) if name in got else "missing":
            raise RuntimeError(f"{name}: {problem}")


def part(tensors: Arrays, index: int | slice) -> Arrays:
    return {name: np.asarray(value[index]) for name, value in tensors.items()}


def check(case: Path, client: Client, batching: bool) -> str:
    """Says how the case was served, or raises what went wrong. Each check has a new server, as models have state."""
    facts, inputs, expected = about(case), arrays(case / "inputs.npz"), arrays(case / "expect.npz")
    signature, atol = facts.get("signature", "serving_default"), facts.get("atol", 0)
    graphs = saved_model_pb2.SavedModel.FromString((case / "model/saved_model.pb").read_bytes()).meta_graphs
    tags = ",".join(next(graph for graph in graphs if signature in graph.signature_def).meta_info_def.tags)
    rows = max((len(value) for value in inputs.values() if value.ndim), default=1)
    parameters = f"max_batch_size {{ value: {2 * rows} }} batch_timeout_micros {{ value: 50000 }}" if batching else None

    with serve_folder(case / "model", f"--saved_model_tags={tags}", batching=parameters) as server:
        if "--steps" in facts.get("flags", []):
            steps = [client(server, signature, part(inputs, step), expected) for step in range(rows)]
            got = {name: np.stack([step[name] for step in steps]) for name in steps[0]}
        else:
            got = client(server, signature, inputs, expected)
        compare(got, expected, atol)
        if not server.metric("tenrace_batch_rows_count"):
            return "unbatched" if batching else "ok"

        def lone(row: int) -> Arrays:
            return client(server, signature, part(inputs, slice(row, row + 1)), expected)

        with ThreadPoolExecutor(LONE_ROWS) as pool:
            replies = list(pool.map(lone, range(min(rows, LONE_ROWS))))
        joined = {name: np.concatenate([reply[name] for reply in replies]) for name in replies[0]}
        compare(joined, part(expected, slice(LONE_ROWS)), atol)
        return "batched"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[CACHE / "zoo"], help="cases, or folders of them")
    files = [file for folder in parser.parse_args().folders for file in sorted(folder.rglob("model/saved_model.pb"))]
    cases, passed = [file.parent.parent for file in files], 0
    print(f"{'':34}{'gRPC':12}{'curl':12}{'gRPC batch':12}curl batch")
    for case in cases:
        results, faults = [], []
        for batching in (False, True):
            for client in (over_grpc, over_curl):
                try:
                    results.append(check(case, client, batching))
                except (RuntimeError, grpc.RpcError) as error:
                    results.append("FAILED")
                    faults.append(" ".join(str(error).split())[:400])
        print(f"{'/'.join(case.parts[-2:]):34}" + "".join(f"{result:12}" for result in results), flush=True)
        for fault in dict.fromkeys(faults):
            print("   ", fault)
        passed += not faults
    print(f"{passed}/{len(cases)} SavedModels give TensorFlow's answers all four ways")
    return int(not cases or passed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
