"""Each stated limit is met with its own message, under a cap on memory and on processor time."""

import gzip
import itertools
import resource
import struct
import subprocess
import tarfile
import zlib
from pathlib import Path

import pytest

IMAGES = Path(__file__).resolve().parent / "models/files.mlir"
HUGE = 100_000
IDENTITY = "func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> { return %x : tensor<*xf32> }"
CALL = "func.call @{callee}({x}) : (!b) -> !b"
BRANCH = '"tf.If"({x}, {x}) {{then_branch = @{callee}, else_branch = @leaf}} : (!b, !b) -> !b'


def chain(length, op, times=1, end="leaf"):
    """Functions that each use the next, `times` over."""
    names = ["main", *(f"f{level}" for level in range(1, length)), end]
    text = "!b = tensor<i1> func.func private @leaf(%x: !b) -> !b { return %x : !b }\n"
    for name, callee in itertools.pairwise(names):
        body = " ".join(f"%x{turn + 1} = " + op.format(callee=callee, x=f"%x{turn}") for turn in range(times))
        text += f"func.func {'private' * (name != 'main')} @{name}(%x0: !b) -> !b {{ {body} return %x{times} : !b }}\n"
    return text


def splat(*sizes):
    shape = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    return f"""node {{ name: "c" op: "Const" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
        attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT tensor_shape {{ {shape} }} float_val: 1 }} }} }} }}"""


def png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(b"\0")) + chunk(b"IEND")


def archive(mebibytes):
    member = tarfile.TarInfo("saved_model.pb")
    member.size = mebibytes << 20
    return gzip.compress(member.tobuf()) + gzip.compress(bytes(1 << 20)) * mebibytes


# The file, its contents, the command, and a part of the message.
CASES = {
    "rank": ("m.pbtxt", splat(*[1] * 300), ["run", "m.pbtxt"], "254"),
    "JSON nesting": ("in.json", '{"input_0": ' + "[" * HUGE, ["run", "id.mlir", "--inputs=in.json"], "254"),
    "MLIR nesting": ("m.mlir", "module {" * HUGE, ["run", "m.mlir"], "128"),
    "rule nesting": (
        "r.rules",
        "(tf.Neg " * HUGE + "x" + ")" * HUGE + " => x",
        ["opt", "id.mlir", "--rules=r.rules"],
        "64",
    ),
    "protobuf nesting": ("m.pbtxt", "node {" + "attr { value { func {" * HUGE, ["run", "m.pbtxt"], "100"),
    "branches that run": ("m.mlir", chain(150, BRANCH), ["run", "m.mlir"], "more than 100 deep"),
    "branches as written": ("m.mlir", chain(5000, BRANCH), ["run", "m.mlir"], "more than 1000 deep"),
    "inlining": ("m.mlir", chain(60, CALL, times=2), ["run", "m.mlir"], "more than 1048576"),
    "recursion": ("m.mlir", chain(3, CALL, end="main"), ["run", "m.mlir"], "calls itself"),
    "repeated value": ("m.pbtxt", splat(HUGE, HUGE), ["run", "m.pbtxt"], "larger than 2147483648 bytes"),
    "image": (
        "a.png",
        png(60_000),
        ["run", IMAGES, "--signature=image", "--inputs=a.png"],
        "more than 268435456 values",
    ),
    "archive": ("m.tar.gz", archive(4096), ["run", "m.tar.gz"], "over 100 times its size"),
}


@pytest.mark.parametrize("case", CASES)
def test_beyond_a_limit_the_refusal_is_cheap(tenrace, tmp_path, case):
    name, contents, words, cause = CASES[case]
    (tmp_path / "id.mlir").write_text(IDENTITY)
    (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    done = subprocess.run(
        [tenrace, "--max-memory=300M", *words],
        check=False,
        capture_output=True,
        text=True,
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (10, 10)),
    )
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
