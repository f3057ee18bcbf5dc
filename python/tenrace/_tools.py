"""The commands that work on a model's file, as functions. Each keyword is the command's flag of that name."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal
from zipfile import ZipFile

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import as_array
from ._tenrace import _call_command

File = str | os.PathLike[str]
Arrays = File | Mapping[str, ArrayLike]
Shapes = Mapping[str, Sequence[int | range]]
# The keywords of `load` whose flags have other names.
FLAGS = {"feeds": "feed", "fetches": "fetch", "shapes": "shape"}


def _size(size: int | range) -> str:
    return f"{size[0]}..{size[-1]}/{size.step}" if isinstance(size, range) else str(size)


def _saved(arrays: Mapping[str, ArrayLike], path: Path) -> Path:
    # `np.savez` takes some names for its own keywords.
    with ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            array = as_array(value)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, np.array(array.tolist()) if array.dtype == object else array, allow_pickle=False)
    return path


def _run(command: str, model: File, **options: Any) -> str:
    with TemporaryDirectory() as folder:
        words = ["tenrace", command]
        for name, value in options.items():
            flag = "--" + FLAGS.get(name, name).replace("_", "-")
            if name == "shapes":
                value = [f"{key}={'x'.join(map(_size, shape))}" for key, shape in (value or {}).items()]
            elif isinstance(value, Mapping):
                value = _saved(value, Path(folder, f"{name}.npz"))
            for item in value if isinstance(value, list | tuple) else [value]:
                if item is not None and item is not False:
                    words.append(flag if item is True else f"{flag}={item}")
        return "\n".join(_call_command([*words, "--", os.fspath(model)]))


def convert(
    model: File,
    output: File,
    *,
    quantize: Literal["float16", "dynamic", "int8"] | None = None,
    calibrate: Arrays | None = None,
    max_error: float | None = None,
    inputs: Arrays | None = None,
    **options: Any,
) -> str:
    """Writes the model as a `.tflite` file or as StableHLO, and gives the report of how their answers compare."""
    options |= {"quantize": quantize, "calibrate": calibrate, "max_error": max_error, "inputs": inputs}
    return _run("convert", model, output=output, **options)


def compile(
    model: File,
    output: File,
    *,
    shapes: Shapes | None = None,
    target: str | None = None,
    cpu: str | None = None,
    signature: str | None = None,
    **options: Any,
) -> str:
    """Writes the model as an object file, a static library or WebAssembly, and gives the report. A size may be a range."""
    return _run("compile", model, output=output, shapes=shapes, target=target, cpu=cpu, signature=signature, **options)


def inspect(model: File, **options: Any) -> dict[str, Any]:
    """What `tenrace inspect --json` says of the model: whether it `runs`, and its `signatures` with their ops."""
    report: dict[str, Any] = json.loads(_run("inspect", model, json=True, **options))["models"][0]
    return report


def tune(model: File, output: File, *, inputs: Arrays, max_error: float, **options: Any) -> str:
    """Writes the fastest precisions within `max_error`, for `load(precision=output)`, and gives the report."""
    return _run("tune", model, output=output, inputs=inputs, max_error=max_error, **options)
