"""Tests of the command that need another program: a browser, or a client."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def tenrace():
    return os.environ.get("TENRACE", Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/tenrace")


@pytest.fixture(scope="session")
def iris():
    return ROOT / "examples/iris"
