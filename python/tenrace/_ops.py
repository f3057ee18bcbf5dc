"""How a user's function is called as an op."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Adapted = Callable[[list[NDArray[Any]], dict[str, NDArray[Any]]], list[tuple[NDArray[Any], bool]]]


def adapted(name: str, function: Callable[..., Any]) -> Adapted:
    """Passes the operands, and as keywords the attributes that `function` takes. Gives each result, and whether it is text."""
    if not callable(function):
        raise TypeError(f"ops[{name!r}] is not callable")
    takes = _keywords(function)

    def call(inputs: list[NDArray[Any]], attributes: dict[str, NDArray[Any]]) -> list[tuple[NDArray[Any], bool]]:
        results = function(*inputs, **{key: _plain(value.tolist()) for key, value in attributes.items() if takes(key)})
        several = results if isinstance(results, tuple) else () if results is None else (results,)
        return [(array, array.dtype.kind in "OSU") for array in map(np.asarray, several)]

    return call


def _keywords(function: Callable[..., Any]) -> Callable[[str], bool]:
    # The keywords of a NumPy function, such as `dtype`, do not mean what attributes of those names do.
    if isinstance(function, np.ufunc) or inspect.isbuiltin(function):
        return lambda _: False
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return lambda key: takes_any or key in parameters


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
