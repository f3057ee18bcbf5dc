"""What `Model.variables` is."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from numpy.typing import NDArray


class Variables(Mapping[str, NDArray[Any]]):
    """The values that a model's variables had at one moment. Each is copied when it is looked up."""

    def __init__(self, values: dict[str, Callable[[], NDArray[Any]]]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> NDArray[Any]:
        array = self._values[name]()
        # Writing to a copy would seem to change the model.
        array.flags.writeable = False
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<tenrace variables {', '.join(self)}>"
