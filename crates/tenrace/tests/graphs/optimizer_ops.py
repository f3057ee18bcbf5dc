"""Writes `optimizer_ops.pb` and TensorFlow's answers for it, as `make.py` does for its graphs."""

import re

import tensorflow as tf
from make import flat, record, varied
from tensorflow.python.framework import op_def_registry

v1, raw = tf.compat.v1, tf.raw_ops

NAMES = [name for name in dir(raw) if re.fullmatch(r"(Resource)?(Sparse)?Apply[A-Z]\w+", name)]
# Every other setting is 0.6.
SETTINGS = {"lr": 0.1, "alpha": 0.2, "l1": 0.05, "l2": 0.02, "l2_shrinkage": 0.03, "lr_power": -0.5, "epsilon": 0.01}
SETTINGS |= {"global_step": 3, "indices": [2, 0], "beta2": 0.9}


def two_steps(name, n):
    """All the variables of an optimiser, after it has run twice."""
    operands, variables = {}, []
    for port in op_def_registry.get(name).input_arg:
        if port.is_ref or port.type == tf.resource.as_datatype_enum:
            variable = v1.get_variable(f"{name}_{port.name}", [3, 2], use_resource=not port.is_ref)
            start = varied(n + len(variables), 3, 2)
            # What the others hold is under a root.
            start = {"var": start, "mg": start / 9}.get(port.name, start**2 + 0.5)
            variables.append((variable, variable.assign(start)))
            operands[port.name] = variable if port.is_ref else variable.handle
        elif port.name in ("grad", "delta"):
            operands[port.name] = varied(n + 9, 2 if "Sparse" in name else 3, 2)
        else:
            operands[port.name] = SETTINGS.get(port.name, 0.6)
    before = [assigned for _, assigned in variables]
    for _ in range(2):
        with tf.control_dependencies(before):
            before = [getattr(raw, name)(**operands)]
    with tf.control_dependencies(before):
        return flat([variable.read_value() for variable, _ in variables])


def optimizer_ops(n):
    return {name: two_steps(name, n) for name in NAMES}


if __name__ == "__main__":
    record(optimizer_ops, [1], compiled=False)
