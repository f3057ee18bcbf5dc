"""Scores a Ray Dataset, with one loaded model in each worker. Needs `pip install 'ray[data]'`."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ray.data import ActorPoolStrategy, Dataset

from ._source import Source
from ._tenrace import Error, TensorSpec

__all__ = ["score"]


def score(
    dataset: Dataset,
    path: str | os.PathLike[str],
    *,
    signature: str = "serving_default",
    batch_size: int = 1024,
    workers: int | None = None,
    threads: int = 1,
    **options: Any,
) -> Dataset:
    """Returns `dataset` with a column for each output of a signature, fed from the columns named as its inputs.

    The model must lie at `path` on every machine. Each worker takes `threads` of Ray's CPUs; unless `workers` is given,
    Ray adds workers while it has CPUs and rows for them. Other options are those of `tenrace.load`.
    """
    source = Source(path, {"threads": threads, **options})
    # A wrong path or name is reported here, and not as the death of a worker.
    source.another().signature(signature)
    return dataset.map_batches(
        _Scorer,
        fn_constructor_args=(source, signature),
        batch_size=batch_size,
        batch_format="numpy",
        compute=ActorPoolStrategy(size=workers),
        num_cpus=threads,
    )


class _Scorer:
    def __init__(self, source: Source, signature: str) -> None:
        self.signature = source.signature(signature)

    def __call__(self, batch: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        specs = self.signature.inputs
        outputs = self.signature.call({name: _input(batch[name], specs[name]) for name in specs if name in batch})
        rows = len(next(iter(batch.values())))
        for name, output in outputs.items():
            if output.shape[:1] != (rows,):
                raise Error(f"output {name!r} has shape {output.shape}, not one row for each of the batch's {rows}")
        return {**batch, **{name: _column(output) for name, output in outputs.items()}}


def _input(column: NDArray[Any], spec: TensorSpec) -> NDArray[Any]:
    # Ray gives a column of lists as an array of arrays.
    if column.dtype == object and column.ndim == 1 and isinstance(column[0], np.ndarray | list):
        shapes = sorted({np.shape(cell) for cell in column})
        if len(shapes) > 1:
            raise Error(f"the rows of column {spec.name!r} differ in shape: {shapes[0]} and {shapes[-1]}")
        return np.array(_lists(column), dtype=object if spec.dtype == "string" else None)
    # Keras declares one value a row as [?, 1].
    return column[:, None] if column.ndim == 1 and spec.shape and spec.shape[1:] == (1,) else column


def _lists(cell: Any) -> Any:
    return [_lists(item) for item in cell] if isinstance(cell, np.ndarray) and cell.dtype == object else cell


def _column(output: NDArray[Any]) -> Any:
    # Arrow has lists of strings, but no tensors of them.
    return output.tolist() if output.dtype == object and output.ndim > 1 else output
