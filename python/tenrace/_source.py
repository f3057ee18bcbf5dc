"""How models and signatures pickle. Pickles name `Source` and its methods, so those names must stay."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ._tenrace import Error, Model, Signature, load

# What calls have changed: the name of the type and the value of each variable, and of the parts of each table.
Changes = dict[str, tuple[str, NDArray[Any]]]


class Source:
    """Where a session was loaded from. Its model and signatures share one, so a pickle of several loads only once."""

    def __init__(self, path: str | os.PathLike[str], options: dict[str, Any]) -> None:
        self.path = os.fspath(path) if "://" in os.fspath(path) else str(Path(path).absolute())
        self.options = options
        self.loaded: Model | None = None

    def another(self) -> "Source":
        return Source(self.path, self.options)

    def reduce_model(self, changes: Changes) -> tuple[Any, ...]:
        return Source.model, (self, changes)

    def reduce_signature(self, name: str, changes: Changes) -> tuple[Any, ...]:
        return Source.signature, (self, name, changes)

    def model(self, changes: Changes | None = None) -> Model:
        if self.loaded is None:
            self.loaded = load(self.path, **self.options)
        if changes:
            self.loaded._apply(changes)
        return self.loaded

    def signature(self, name: str, changes: Changes | None = None) -> Signature:
        signatures = self.model(changes).signatures
        if name not in signatures:
            raise Error(f"{self.path} has no signature {name!r}; it has {', '.join(map(repr, signatures))}")
        return signatures[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.path, self.options)
