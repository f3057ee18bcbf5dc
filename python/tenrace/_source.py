"""How models and signatures pickle. Pickles name `Source` and its methods, so those names must stay."""

import os
from pathlib import Path
from typing import Any

from ._tenrace import Error, Model, Signature, load


class Source:
    """Where a session was loaded from. Its model and signatures share one, so a pickle of several loads only once."""

    def __init__(self, path: str | os.PathLike[str], options: dict[str, Any]) -> None:
        self.path = str(Path(path).absolute())
        self.options = options
        self.loaded: Model | None = None

    def another(self) -> "Source":
        return Source(self.path, self.options)

    def reduce_model(self) -> tuple[Any, ...]:
        return Source.model, (self,)

    def reduce_signature(self, name: str) -> tuple[Any, ...]:
        return Source.signature, (self, name)

    def model(self) -> Model:
        if self.loaded is None:
            self.loaded = load(self.path, **self.options)
        return self.loaded

    def signature(self, name: str) -> Signature:
        signatures = self.model().signatures
        if name not in signatures:
            raise Error(f"{self.path} has no signature {name!r}; it has {', '.join(map(repr, signatures))}")
        return signatures[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.path, self.options)
