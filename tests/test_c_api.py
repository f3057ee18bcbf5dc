"""Builds C and C++ programs against libtenrace, which `cargo build -p tenrace-capi` makes, and runs them."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
C = ["cc", "-std=c99"]
CPP = ["c++", "-std=c++11", "-x", "c++"]
# In the order of their numbers, which programs that are already built depend on.
TYPES = [
    "i1",
    "i8",
    "i16",
    "i32",
    "i64",
    "ui8",
    "ui16",
    "ui32",
    "ui64",
    "f16",
    "bf16",
    "f32",
    "f64",
    "complex<f32>",
    "complex<f64>",
]


def run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def libraries(tenrace):
    return Path(tenrace).resolve().parent


def build(compiler, source, libraries, static, folder):
    shared = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltenrace"]
    link = ["-x", "none", libraries / "libtenrace.a", "-lm", "-ldl"] if static else shared
    program = folder / "program"
    run(*compiler, "-Wall", "-Wextra", "-Werror", "-pedantic", "-pthread", "-Iinclude", source, *link, "-o", program)
    return program


@pytest.fixture(scope="module", params=[(C, False), (C, True), (CPP, False)], ids=["c-shared", "c-static", "cpp"])
def checks(request, libraries, tmp_path_factory):
    compiler, static = request.param
    return build(compiler, "tests/c_api/checks.c", libraries, static, tmp_path_factory.mktemp("checks"))


@pytest.mark.parametrize(
    "name",
    [
        "signatures",
        "options",
        "borrowing",
        "handles",
        "strings",
        "misfits",
        "nulls",
        "sessions",
        "own_ops",
        "interrupts",
        "threads",
    ],
)
def test_check(checks, name):
    run(checks, name)


def test_every_plain_type_passes_through(checks, tmp_path):
    model = tmp_path / "types.mlir"
    identity = "func.func @type{0}(%x: tensor<*x{1}>) -> tensor<*x{1}> {{ return %x : tensor<*x{1}> }}\n"
    model.write_text("".join(identity.format(number, name) for number, name in enumerate(TYPES, 1)))
    run(checks, "types", model)


def test_variables_are_shown_and_saved(checks, tmp_path):
    run(checks, "variables", tmp_path / "checkpoint")


def test_the_version_is_the_packages(checks):
    run(checks, "version", re.search(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[1])


def test_the_example_knows_a_setosa(libraries, iris, tmp_path):
    program = build(C, "examples/embed/iris.c", libraries, False, tmp_path)
    assert run(program, iris) == "setosa: 0.9996\nversicolor: 0.0004\nvirginica: 0.0001\n"


def test_the_shared_library_exports_the_headers_functions_alone(libraries):
    declared = set(re.findall(r"\b(tenrace_\w+)\(", (ROOT / "include/tenrace.h").read_text()))
    symbols = run("nm", "--dynamic", "--defined-only", libraries / "libtenrace.so")
    assert {line.split()[-1] for line in symbols.splitlines()} == declared
