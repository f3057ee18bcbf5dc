"""What the benchmarks share: where the models live, and when two answers agree.

A case is a folder with a model (`model/` or `model.tflite`), `inputs.npz`, `expect.npz` and perhaps `about.json`, whose
`atol` widens the tolerance.
"""

import json
import os
from pathlib import Path

import numpy as np

BENCH = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("SUITE_CACHE", Path.home() / ".cache/tenrace-suite"))
TOLERANCE = {"float16": 1e-2, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-9}


def about(case: Path) -> dict:
    file = case / "about.json"
    return json.loads(file.read_text()) if file.exists() else {}


def benchmarks(name: str) -> list[Path]:
    """All of the zoo or the field, one model of either, or any case by its absolute path."""
    if name in ("zoo", "field"):
        return sorted((CACHE / name).iterdir())
    return [next((case for part in ("zoo", "field") if (case := CACHE / part / name).exists()), Path(name))]


def peak_mb() -> float:
    """The most memory that this process has held."""
    rows = Path("/proc/self/status").read_text().splitlines()
    return next(int(row.split()[1]) for row in rows if row.startswith("VmHWM")) / 1024


def model_of(case: Path) -> Path:
    return next(path for name in ("model", "model.tflite") if (path := case / name).exists())


def arrays(file: Path) -> dict[str, np.ndarray]:
    with np.load(file) as archive:
        return dict(archive)


def difference(got: np.ndarray, want: np.ndarray, atol: float = 0) -> str | None:
    """Says how `got` differs from `want`, or None where they agree."""
    if got.shape != want.shape:
        return f"shape {got.shape}, expected {want.shape}"
    if got.dtype != want.dtype and not got.dtype.kind == want.dtype.kind == "S":
        return f"dtype {got.dtype}, expected {want.dtype}"
    with np.errstate(all="ignore"):
        if tolerance := TOLERANCE.get(want.dtype.name):
            size = np.abs(want[np.isfinite(want)]).astype(np.float64)
            scale = float(np.sqrt(np.median(size) * size.mean())) if size.size else 0.0
            floor = max(atol, tolerance * max(scale, 0.01))
            same = np.isclose(got, want, rtol=tolerance, atol=floor, equal_nan=True)
        elif atol and want.dtype.kind in "iu":
            same = np.abs(got.astype(np.int64) - want) <= atol
        else:
            same = got == want
    if np.all(same):
        return None
    at = tuple(int(i) for i in np.argwhere(~np.asarray(same))[0])
    return f"{np.size(same) - np.sum(same)} of {np.size(same)} differ; at {at}: {got[at]!r}, expected {want[at]!r}"
