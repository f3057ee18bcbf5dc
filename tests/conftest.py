"""Tests of the command that need another program: a browser, or a client."""

import os
import shutil
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# The server's tests need TensorFlow Serving's client, and those of devices need jax and xla-cpu-pjrt. Without those
# packages they are left out, unless the command line names them.
collect_ignore_glob = [] if find_spec("tensorflow_serving") else ["test_serve_*.py"]
collect_ignore = [] if find_spec("jax") and find_spec("xla_plugins") else ["test_devices.py"]


@pytest.fixture(scope="session")
def tenrace():
    return os.environ.get("TENRACE", Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/tenrace")


@pytest.fixture(scope="session")
def iris():
    return ROOT / "examples/iris"


@pytest.fixture
def start(tenrace):
    """Starts servers that end with the test."""
    from serve_client import serve

    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(serve(*flags, binary=tenrace))


@pytest.fixture(scope="session")
def assorted(tmp_path_factory):
    from serving import save_assorted

    return save_assorted(tmp_path_factory.mktemp("assorted"))


@pytest.fixture(scope="module")
def server(tenrace, assorted, iris, tmp_path_factory):
    """Serves `m`, the assorted model, labelled `stable`; `iris`; and `a b`, which multiplies by 7."""
    from serve_client import serve
    from serving import config, put, write

    folder = tmp_path_factory.mktemp("server")
    shutil.copytree(iris, folder / "iris/1")
    models = {"m": (assorted, 'version_labels { key: "stable" value: 3 }'), "iris": folder / "iris"}
    file = write(folder / "models.config", config(**models, **{"a b": put(folder / "scale", 7)}))
    with serve(f"--model_config_file={file}", "--allow_version_labels_for_unavailable_models", binary=tenrace) as it:
        yield it


@pytest.fixture(scope="session")
def browser():
    from browser import chromium

    with chromium() as driver:
        yield driver
