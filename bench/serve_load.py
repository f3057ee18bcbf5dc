"""Load over gRPC from h2load (Debian's nghttp2-client), which is cheap enough to share cores with the server."""

import re
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
from cases import about, arrays, difference
from serve_client import CHANNEL, PREDICT, outputs_of, predict_request
from tensorflow_serving.apis.predict_pb2 import PredictResponse


@dataclass
class Target:
    """A server, a request, and the size of its right answer."""

    port: int
    request: bytes
    reply_size: int


@dataclass
class Result:
    seconds: float
    sent: int
    finished: int
    answered: int
    milliseconds: np.ndarray

    @property
    def rate(self) -> float:
        return self.answered / self.seconds


def aim(port: int, case: Path, rows: int | None = None) -> Target:
    """Makes a request of the case's first `rows`, and checks that the server at `port` gives TensorFlow's answer."""
    inputs = {name: value[:rows] for name, value in arrays(case / "inputs.npz").items()}
    request = predict_request("model", inputs).SerializeToString()
    with grpc.insecure_channel(f"127.0.0.1:{port}", CHANNEL) as channel:
        reply = channel.unary_unary(PREDICT)(request, 120)
    outputs = outputs_of(PredictResponse.FromString(reply))
    for name, want in arrays(case / "expect.npz").items():
        if problem := difference(outputs[name], want[:rows], about(case).get("atol", 0)):
            raise RuntimeError(f"{case}: {name}: {problem}")
    return Target(port, request, len(reply))


def load(target: Target, seconds: float, connections: int, streams: int = 1, rate: float | None = None) -> Result:
    """Keeps `streams` requests open on each connection; or, within that bound, sends `rate` a second in all."""
    with tempfile.TemporaryDirectory() as folder:
        body, log = Path(folder) / "body", Path(folder) / "log"
        body.write_bytes(struct.pack(">BI", 0, len(target.request)) + target.request)
        command = ["h2load", f"--duration={round(seconds * 1000)}ms", f"--clients={connections}", f"--data={body}"]
        command += [f"--max-concurrent-streams={streams}", f"--log-file={log}"]
        command += ["--header=content-type: application/grpc", "--header=te: trailers"]
        command += [f"--rps={rate / connections:.3f}"] if rate else []
        report = subprocess.check_output([*command, f"http://127.0.0.1:{target.port}{PREDICT}"], text=True)
        microseconds = np.loadtxt(log, usecols=2, ndmin=1)
    counts = re.search(r"(\d+) started, (\d+) done.*\((\d+)\) data", report, re.DOTALL)
    if not counts:
        raise RuntimeError(f"h2load reported: {report}")
    sent, finished, data = map(int, counts.groups())
    # A gRPC error is an HTTP 200 as well, but has no body: the bytes tell how many replies were answers.
    return Result(seconds, sent, finished, min(finished, data // (5 + target.reply_size)), microseconds / 1000)
