"""The values that users hold, as arrays: other libraries' tensors, the columns of tables, and ragged lists.

Each library is known by what its objects can do, so that none has to be installed or imported.
"""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._tenrace import Error, TensorSpec

Specs = Mapping[str, TensorSpec]
SPARSE_PARTS = ("indices", "values", "dense_shape")


def as_array(value: Any, dtype: str | None = None) -> NDArray[Any]:
    if is_table(value):
        return np.stack([as_array(value[name], dtype) for name in _column_names(value)], axis=1)
    if hasattr(value, "to_arrow") and hasattr(value, "null_count"):
        value = _from_polars(value)
    elif hasattr(value, "to_pylist"):
        value = _from_arrow(value)
    elif hasattr(value, "isna"):
        value = _from_pandas(value)
    elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    return np.asarray(value, dtype)


def _refuse_nulls(count: int) -> None:
    if count:
        raise Error(f"it has {count} nulls; fill them in, with NaN for a missing number")


def _from_arrow(column: Any) -> Any:
    column = column.combine_chunks() if hasattr(column, "combine_chunks") else column
    if hasattr(column, "to_numpy_ndarray"):
        _refuse_nulls(column.null_count)
        return column.to_numpy_ndarray()
    column = column.dictionary_decode() if hasattr(column, "dictionary_decode") else column
    _refuse_nulls(column.null_count)
    if not hasattr(column, "value_lengths"):
        return column.to_numpy(zero_copy_only=False)
    items, lengths = _from_arrow(column.flatten()), np.unique(column.value_lengths())
    if len(lengths) > 1:
        raise Error(f"its lists differ in length, from {lengths[0]} to {lengths[-1]}; pad them")
    return items.reshape(len(column), *(lengths if len(column) else [0]), *items.shape[1:])


def _from_polars(column: Any) -> Any:
    _refuse_nulls(column.null_count())
    if not column.dtype.is_nested():
        return column.to_numpy()
    rows = column.to_list()
    _refuse_nulls(sum(item is None for item in np.array(rows, object).flat))
    return rows


def _from_pandas(column: Any) -> Any:
    # A plain column of floats has NaN for what is missing, and so may an input.
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"):
        _refuse_nulls(column.isna().sum())
    array = column.to_numpy()
    return array.tolist() if array.dtype == object else array


def is_table(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "__getitem__")


def _column_names(table: Any) -> list[Any]:
    return list(getattr(table, "column_names", table.columns))


def from_table(specs: Specs, table: Any) -> dict[str, Any]:
    """Each input takes the column of its name, or those named `x_0`, `x_1` and so on. A lone one may take all."""
    if not is_table(table):
        raise TypeError(f"the inputs must be a mapping or a table, not {type(table).__name__}")
    names, inputs = _column_names(table), {}
    for name, parts in _grouped(specs, names).items():
        spec, numbered = specs[parts[0]], _numbered(name, names)
        dtype, row = "object" if spec.dtype == "string" else None, (spec.shape or ())[1:]
        try:
            if len(parts) > 1 and name in names:
                inputs[name] = as_lists(table[name])
            elif name in names:
                inputs[name] = _with_rows_of(row, as_array(table[name], dtype))
            elif numbered:
                inputs[name] = _with_rows_of(row, np.stack([as_array(table[it], dtype) for it in numbered], axis=1))
            elif len(specs) == 1 and (None in row or spec.shape is None or np.prod(np.array(row)) == len(names)):
                inputs[name] = _with_rows_of(row, as_array(table, dtype))
            else:
                raise Error(f"no column has its name; the table has {names[:20]}, and the input is {spec}")
        except (Error, ValueError) as error:
            raise Error(f"input {name!r}: {error}") from None
    return inputs


def _numbered(name: str, columns: list[Any]) -> list[str]:
    found, number = [], 0 if f"{name}_0" in columns else 1
    while f"{name}_{number}" in columns:
        found.append(f"{name}_{number}")
        number += 1
    return found


def _with_rows_of(shape: tuple[int | None, ...], array: NDArray[Any]) -> NDArray[Any]:
    """Gives rows of one value or of a flat list the declared `shape`, if they fill it."""
    sizes = [size or 1 for size in shape]
    is_flat = array.ndim <= 2 and array.ndim - 1 != len(shape) and np.prod(sizes) == np.prod(array.shape[1:])
    return array.reshape(len(array), *sizes) if is_flat and shape else array


def as_lists(value: Any) -> Any:
    for method in ("to_pylist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def parts_of(name: str, specs: Specs) -> list[str]:
    """The inputs that a value called `name` fills. Those of a ragged one are its values, and then its row splits."""
    if name not in specs:
        parts = [key for key in specs if key.rpartition(".")[0] == name]
        return sorted(parts, key=lambda key: not key.endswith(".values"))
    # In a signature of TensorFlow 2, the row splits of `x` are `x_1` onwards.
    splits = [key for key in _numbered(name, list(specs)) if key != f"{name}_0"]
    are_splits = all(specs[key].dtype in ("int32", "int64") and specs[key].shape == (None,) for key in splits)
    return [name, *splits] if are_splits else [name]


def _grouped(specs: Specs, given: list[Any]) -> dict[str, list[str]]:
    """The name of each value that a call needs, with the inputs that it fills."""
    groups: dict[str, list[str]] = {}
    for key in specs:
        name = key if key in given else re.sub(r"\.(values|indices|dense_shape|row_splits(_\d+)?)$", "", key)
        if not any(key in parts for parts in groups.values()):
            groups[name] = [part for part in parts_of(name, specs) if part == key or part not in given] or [key]
    return groups


def value_names(specs: Specs) -> list[str]:
    return list(_grouped(specs, []))


def spread(specs: Specs, named: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Replaces each ragged or sparse value by its parts, unless any of those is given too."""
    given, inputs = {name for name, _ in named}, []
    for name, value in named:
        parts = parts_of(name, specs)
        if len(parts) < 2 or given & set(parts) - {name}:
            inputs.append((name, value))
        elif f"{name}.indices" in parts:
            inputs += [(f"{name}.{part}", _sparse_part(name, value, part)) for part in SPARSE_PARTS]
        else:
            inputs += zip(parts, _ragged_parts(name, as_lists(value), len(parts) - 1, specs[parts[0]]), strict=True)
    return inputs


def _sparse_part(name: str, value: Any, part: str) -> Any:
    found = value.get(part) if isinstance(value, Mapping) else getattr(value, part, None)
    if found is None:
        raise Error(f"input {name!r} is sparse; give it as a dictionary of {', '.join(SPARSE_PARTS)}")
    return found


def _ragged_parts(name: str, rows: Any, depth: int, values: TensorSpec) -> list[Any]:
    splits = []
    for _ in range(depth):
        if not all(isinstance(row, list | tuple) or getattr(row, "ndim", 0) for row in rows):
            raise Error(
                f"input {name!r} is ragged; give it as lists nested {depth + 1} deep, or give each of its parts"
            )
        splits.append(np.cumsum([0, *map(len, rows)]))
        rows = list(chain.from_iterable(rows))
    return [rows or np.zeros([size or 0 for size in values.shape or [0]]), *splits]


def joined(parts: Mapping[str, NDArray[Any]]) -> Any:
    """A ragged result as an array of its rows, and any other composite one as a dictionary of its parts."""
    named = {key.rpartition(".")[2]: part for key, part in parts.items()}
    if not any(name.startswith("row_splits") for name in named):
        return named
    items = named.pop("values")
    for splits in reversed(named.values()):
        rows = np.empty(len(splits) - 1, object)
        for row in range(len(rows)):
            rows[row] = items[splits[row] : splits[row + 1]]
        items = rows
    return items
