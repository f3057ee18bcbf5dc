"""`model(x)` and `model.predict(x)`: from the arguments that Keras or TensorFlow takes to a signature's inputs, and back.

The importer describes each nested value as a *tree*: `{"tensor": KEY}`, `{"composite": [KEY, ...]}`, `{"list": [...]}`,
`{"tuple": [...]}`, `{"dict": {...}}` or `{"constant": VALUE}`. The keys are those of the signature.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ._arrays import as_array, as_lists, from_table, is_table, joined, parts_of, value_names
from ._tenrace import Error, Signature, TensorSpec

Tree = dict[str, Any]
BATCH_SIZE = 256


def names_in(tree: Tree) -> list[str]:
    """The name of each tensor, and one for each composite one."""
    [(kind, content)] = tree.items()
    if kind in ("tensor", "composite"):
        return [content if kind == "tensor" else content[0].rpartition(".")[0]]
    items = [] if kind == "constant" else content.values() if kind == "dict" else content
    return [name for item in items for name in names_in(item)]


def spelled(tree: Tree) -> str:
    [(kind, content)] = tree.items()
    if kind == "dict":
        return "{" + ", ".join(f"{key!r}: {spelled(item)}" for key, item in content.items()) + "}"
    if kind in ("list", "tuple"):
        return ("[{}]" if kind == "list" else "({})").format(", ".join(map(spelled, content)))
    return repr(content) if kind == "constant" else names_in(tree)[0]


class Function:
    """A signature, with the parameters and the result that it has in Python."""

    def __init__(self, signature: Signature, parameters: dict[str, Tree], result: Tree) -> None:
        self.signature, self.specs, self.parameters, self.result = signature, signature.inputs, parameters, result

    def __str__(self) -> str:
        shown = {name: spelled(tree) for name, tree in self.parameters.items()}
        parameters = (text if names_in(self.parameters[name]) else f"{name}={text}" for name, text in shown.items())
        return f"model({', '.join(parameters)}) -> {spelled(self.result)}"

    def misfit(self, problem: str) -> Error:
        expected = "".join(f"\n  {name}: {type_text(spec)}" for name, spec in self.specs.items())
        return Error(f"{problem}; the call is {self}{expected}")

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The value for each name."""
        given = dict(zip(self.parameters, args, strict=False))
        if len(args) > len(self.parameters) or given.keys() & kwargs.keys():
            raise self.misfit("there are too many arguments")
        inputs: dict[str, Any] = {}
        by_name = {}
        for name, value in (given | dict(kwargs)).items():
            if name in self.parameters:
                self._bind(name, self.parameters[name], value, inputs)
            elif name in ("training", "mask"):
                self._bind(name, {"constant": None}, value, inputs)
            else:
                by_name[name] = value
        return inputs | by_name

    def _bind(self, place: str, tree: Tree, value: Any, inputs: dict[str, Any]) -> None:
        [(kind, content)], names = tree.items(), names_in(tree)
        if kind == "constant":
            is_unset = content in (None, False) and (value is None or value is False)
            if not is_unset and (np.ndim(value) or value != content):
                raise self.misfit(f"{place} must be {content!r} here")
        elif is_table(value):
            keys = [key for name in names for key in parts_of(name, self.specs)]
            inputs |= from_table({key: self.specs[key] for key in keys}, value)
        elif kind == "dict" and isinstance(value, Mapping) and content.keys() <= value.keys():
            for key, item in content.items():
                self._bind(f"{place}[{key!r}]", item, value[key], inputs)
        elif isinstance(value, Mapping) and (kind != "composite" or names[0] in value):
            inputs |= {key: item for key, item in value.items() if key in names or key in self.specs}
        elif kind in ("list", "tuple") and isinstance(value, list | tuple) and len(value) == len(content):
            for index, item in enumerate(content):
                self._bind(f"{place}[{index}]", item, value[index], inputs)
        elif len(names) == 1:
            inputs[names[0]] = self._as_keras_takes(names[0], value)
        else:
            raise self.misfit(f"{place} must be {spelled(tree)}")

    def _as_keras_takes(self, name: str, value: Any) -> Any:
        """Keras takes a list of one array for that array, and adds a last axis of size 1."""
        shape = self.specs[name].shape if parts_of(name, self.specs) == [name] else None
        if shape is None:
            return value
        if isinstance(value, list | tuple) and len(value) == 1 and getattr(value[0], "ndim", None) == len(shape):
            value = value[0]
        if len(shape) > 1 and shape[-1] == 1:
            value = as_array(value, "object" if self.specs[name].dtype == "string" else None)
            return value[..., None] if value.ndim == len(shape) - 1 else value
        return value

    def fits(self, inputs: Mapping[str, Any]) -> bool:
        """Whether the arrays have the declared shapes, and kinds of element."""

        def admits(name: str) -> bool:
            spec, array = self.specs[name], as_array(inputs[name])
            shape = array.shape if spec.shape is None else spec.shape
            has_shape = len(shape) == array.ndim and all(
                a in (None, b) for a, b in zip(shape, array.shape, strict=True)
            )
            kinds = "OSU" if spec.dtype == "string" else "f" if "float" in (spec.dtype or "") else "biuc"
            return has_shape and array.dtype.kind in kinds

        return all(admits(name) for name in inputs if parts_of(name, self.specs) == [name])


def type_text(spec: TensorSpec) -> str:
    """As in `float32[?, 4]`."""
    sizes = ["..."] if spec.shape is None else ["?" if size is None else str(size) for size in spec.shape]
    return f"{spec.dtype or 'unknown'}[{', '.join(sizes)}]"


def _packed(tree: Tree, value_of: Any) -> Any:
    """The nested result, with what `value_of` gives for each tensor and composite."""
    [(kind, content)] = tree.items()
    if kind == "dict":
        return {key: _packed(item, value_of) for key, item in content.items()}
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(_packed(item, value_of) for item in content)
    return content if kind == "constant" else value_of(content)


def _value(outputs: Mapping[str, Any], keys: str | list[str]) -> Any:
    return outputs[keys] if isinstance(keys, str) else joined({key: outputs[key] for key in keys})


def _of_signature(signature: Signature) -> Function:
    """A signature by itself takes its one input, or a dictionary, and gives its one output, or a dictionary."""

    def tree(specs: Any, names: list[str]) -> Tree:
        leaves = {name: {"tensor": name} if name in specs else {"composite": parts_of(name, specs)} for name in names}
        return leaves[names[0]] if len(names) == 1 else {"dict": leaves}

    inputs, outputs = signature.inputs, signature.outputs
    # Outputs named `y` and `y_1` are two, whatever their types.
    results = list(dict.fromkeys(name for key in outputs for name in value_names({key: outputs[key]})))
    names = value_names(inputs)
    # A lone input keeps its name. The parameter for several gets one that none of them can be given by.
    parameters = {names[0] if len(names) == 1 else "the inputs": tree(inputs, names)} if names else {}
    return Function(signature, parameters, tree(outputs, results))


class Caller:
    def __init__(self, signatures: Mapping[str, Signature], described: list[tuple[Signature, str]]) -> None:
        self._signatures, self._described = signatures, described

    @cached_property
    def functions(self) -> list[Function]:
        """One for each kind of call that was traced, or else that of the default signature, if there is one."""
        if self._described:
            callings = [(signature, json.loads(text)) for signature, text in self._described]
            return [Function(signature, dict(it["parameters"]), it["result"]) for signature, it in callings]
        defaults = [
            it for name, it in self._signatures.items() if name == "serving_default" or len(self._signatures) == 1
        ]
        return list(map(_of_signature, defaults))

    def _choose(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Function, dict[str, Any]]:
        if not self.functions:
            raise Error(f"the model has no default signature; call one of model.signatures: {list(self._signatures)}")
        bound, errors = [], []
        for function in self.functions:
            try:
                bound.append((function, function.bind(args, kwargs)))
            except Error as error:
                errors.append(error)
        if not bound:
            raise errors[0]
        return next((it for it in bound if len(bound) == 1 or it[0].fits(it[1])), bound[0])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function, inputs = self._choose(args, kwargs)
        outputs = function.signature.call(inputs)
        return _packed(function.result, lambda keys: _value(outputs, keys))

    def predict(self, x: Any, batch_size: int | None) -> Any:
        if batch_size is not None and batch_size < 1:
            raise ValueError("batch_size must be at least 1")
        function, inputs = self._choose([x], {})
        specs = function.specs
        for name, value in inputs.items():
            parts = parts_of(name, specs)
            is_text = name in specs and specs[name].dtype == "string"
            is_ragged = len(parts) > 1 and not inputs.keys() & set(parts[1:])
            inputs[name] = as_lists(value) if is_ragged else as_array(value, "object" if is_text else None)
        counts = {
            name: len(value) if isinstance(value, list | tuple) or value.ndim else None
            for name, value in inputs.items()
        }
        [count, *others] = set(counts.values()) or {None}
        if others or count is None:
            raise function.misfit(f"predict needs as many rows of each input, and there are {counts}")

        fixed = (spec.shape[0] for spec in specs.values() if spec.shape and spec.shape[0])
        step = batch_size or next(fixed, BATCH_SIZE)
        starts = range(0, max(count, 1), step)
        batches = [
            function.signature.call({name: it[start : start + step] for name, it in inputs.items()}) for start in starts
        ]

        def whole(keys: str | list[str]) -> Any:
            try:
                return np.concatenate([_value(outputs, keys) for outputs in batches])
            except ValueError as error:
                raise Error(f"the output {keys!r} has no rows to join ({error}); call the model itself") from None

        return _packed(function.result, whole)
