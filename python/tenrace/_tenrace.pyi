import os
from collections.abc import Mapping, Sequence
from typing import Any, final

from numpy.typing import ArrayLike, NDArray

__version__: str

class Error(Exception): ...
class Cancelled(Error): ...

@final
class Cancellation:
    def cancel(self) -> None: ...

@final
class TensorSpec:
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str | None: ...
    @property
    def shape(self) -> tuple[int | None, ...] | None: ...

@final
class Signature:
    @property
    def name(self) -> str: ...
    @property
    def inputs(self) -> Mapping[str, TensorSpec]: ...
    @property
    def outputs(self) -> Mapping[str, TensorSpec]: ...
    def __call__(self, /, **inputs: ArrayLike) -> dict[str, NDArray[Any]]: ...
    def call(
        self, inputs: Mapping[str, ArrayLike], *, timeout: float | None = None, cancellation: Cancellation | None = None
    ) -> dict[str, NDArray[Any]]: ...

@final
class Model:
    @property
    def signatures(self) -> Mapping[str, Signature]: ...
    def new_session(self) -> Model: ...
    def reset(self) -> None: ...

def _command(words: Sequence[str]) -> int: ...
def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    interpret: bool = False,
    no_fallback: bool = False,
    fast_math: bool = False,
    tags: Sequence[str] | None = None,
    feeds: Sequence[str] | None = None,
    fetches: Sequence[str] | None = None,
    device: str | None = None,
    replicas: int = 1,
    tf32: bool = False,
) -> Model: ...
