"""Writes the graphs beside this file, and TensorFlow's answers for them. Needs TensorFlow 2.

Each graph has one input, the int32 scalar `n`. An answer is keyed `NODE N`.
"""

import contextlib
import itertools
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.compiler.xla import xla_data_pb2 as axes
from tensorflow.python.framework import op_def_library
from tensorflow.python.ops import control_flow_ops

HERE = Path(__file__).parent
v1, raw = tf.compat.v1, tf.raw_ops


def varied(n, *shape):
    """Floats from -1.37 to 1.49 that depend on `n`, so that nothing is folded before it runs."""
    steps = (tf.reshape(tf.range(np.prod(shape), dtype=tf.int32), shape) * 7 + n) % 23
    return tf.cast(steps, tf.float32) * 0.13 - 1.37


def flat(*parts):
    """All the elements of `parts`, as one vector of floats."""
    return tf.concat([tf.reshape(tf.cast(part, tf.float32), [-1]) for part in tf.nest.flatten(parts)], 0)


def counter(name, resource):
    """A variable, and the op that sets it to 0."""
    variable = v1.get_variable(name, initializer=0, use_resource=resource)
    return variable, variable.assign(0)


def state_in_loop(n, resource):
    total, reset = counter(f"total_{resource}", resource)

    def body(i):
        added = v1.cond(i % 2 > 0, lambda: tf.identity(total.assign_add(i)), lambda: tf.identity(total.assign_add(10)))
        with tf.control_dependencies([added]):
            return i + 1

    with tf.control_dependencies([reset]):
        end = v1.while_loop(lambda i: i < n, body, [tf.identity(0)], parallel_iterations=1)
    with tf.control_dependencies([end]):
        return total.read_value()


def shared_head(n, stateful):
    """The body uses what the condition computed."""
    (tests, reset), seen = counter(f"tests_{stateful}", True), []

    def condition(i, total):
        seen.append(tf.identity(tests.assign_add(1 + 0 * i)) if stateful else i * i)
        return seen[0] < n

    with tf.control_dependencies([reset]):
        return v1.while_loop(condition, lambda i, total: (i + 1, total + seen[0]), [tf.identity(0), 0])[1]


def collatz_steps(start):
    def step(x, count):
        return v1.cond(x % 2 > 0, lambda: 3 * x + 1, lambda: x // 2), count + 1

    return v1.while_loop(lambda x, _: x > 1, step, [start, 0])[1]


def tf1_flow(n):
    x = tf.cast(n, tf.float32)
    branch = v1.cond(n > 1, lambda: tf.exp(x) * x, lambda: tf.sin(x) * x)
    twice = n > 2
    low, high = raw.Switch(data=n, pred=twice)
    even, odd = raw.Switch(data=high, pred=n % 2 > 0)
    partial = raw.Merge(inputs=[low + 100, odd + 200])[0]
    numbered = op_def_library.apply_op("_SwitchN", name="switch_n", data=n, output_index=n, num_outs=3)
    with tf.control_dependencies([high.op, tf.identity(even)]):
        trigger = raw.ControlTrigger()
    with tf.control_dependencies([trigger]):
        triggered = n + 1
    entered = [control_flow_ops._Enter(value, "once", is_constant=False) for value in (n, tf.constant(5))]
    tf.identity(odd, "sometimes_dead")
    tf.add(low, high, "always_dead")
    shapes = [tf.TensorShape([]), tf.TensorShape([None])]
    return {
        "cases": v1.case([(n < 1, lambda: n - 5), (n < 4, lambda: n * n)], lambda: tf.constant(7)),
        "one_predicate": v1.cond(twice, lambda: n + 1, lambda: n) * v1.cond(twice, lambda: -n, lambda: n + 3),
        "guarded": v1.cond(n > 0, lambda: 12 // n, lambda: n),
        "gradient": tf.gradients(branch * branch, x)[0],
        "flat_merge": tf.stack(list(raw.Merge(inputs=[odd * 3, low, even * 2]))),
        "partial_merge": raw.Merge(inputs=[partial * 2, even])[0],
        "numbered": raw.Merge(inputs=[output * 10**place + 1 for place, output in enumerate(numbered)])[0],
        "triggered": triggered,
        "frame_without_loop": raw.Exit(data=entered[0] * entered[1]),
        "nested": v1.while_loop(lambda i, _: i < n, lambda i, total: (i + 1, total + collatz_steps(i)), [0, 0])[1],
        "loop_in_branch": v1.cond(n > 2, lambda: collatz_steps(n), lambda: -n),
        "loop_in_condition": v1.while_loop(lambda i: collatz_steps(i) < n, lambda i: i + 1, [1]),
        "growing": v1.while_loop(
            lambda i, _: i < n, lambda i, v: (i + 1, tf.concat([v, [i]], 0)), [0, tf.constant([9])], shapes
        )[1],
        "scanned": tf.scan(lambda total, item: total * 2 + item, tf.range(n + 1)),
        "resource_in_loop": state_in_loop(n, True),
        "reference_in_loop": state_in_loop(n, False),
        "pure_head": shared_head(n, False),
        "stateful_head": shared_head(n, True),
    }


def scalar_function(function, *dtypes):
    return tf.function(function).get_concrete_function(*(tf.TensorSpec([], dtype) for dtype in dtypes))


def xla_ops(n):
    def numbers(*shape):
        return (tf.reshape(tf.range(np.prod(shape), dtype=tf.int32), shape) * 7 + n) % 11 - 5

    def floats(*shape):
        return tf.cast(numbers(*shape), tf.float32)

    def best(a, i, b, j):
        first = (a > b) | (tf.equal(a, b) & (i < j))
        return tf.where(first, a, b), tf.where(first, i, j)

    add, xor = (
        scalar_function(lambda a, b, f=f: f(a, b), tf.int32, tf.int32) for f in (tf.add, tf.bitwise.bitwise_xor)
    )
    largest = scalar_function(lambda a, b: tf.maximum(a, b), tf.float32, tf.float32)
    replace = scalar_function(lambda a, b: b, tf.int32, tf.int32)
    best_of = scalar_function(best, tf.int32, tf.int32, tf.int32, tf.int32)
    windows = [[2, 3], [1, 2], [2, 1], [1, 2], [[1, 0], [-1, 2]]]
    dot = axes.DotDimensionNumbers(
        lhs_contracting_dimensions=[0],
        rhs_contracting_dimensions=[2],
        lhs_batch_dimensions=[2],
        rhs_batch_dimensions=[0],
    ).SerializeToString()
    conv = axes.ConvolutionDimensionNumbers(
        input_feature_dimension=1, input_spatial_dimensions=[3, 2],
        kernel_input_feature_dimension=1, kernel_spatial_dimensions=[2, 3],
        output_batch_dimension=2, output_feature_dimension=3, output_spatial_dimensions=[1, 0],
    ).SerializeToString()  # fmt: skip
    sliding = [floats(2, 4, 5, 4), floats(6, 2, 2, 3), [2, 1], [[1, 0], [-1, 2]], [2, 1], [1, 2], 2, conv, ""]

    def gather(x, indices, sizes, **fields):
        return xla.xla_gather(x, indices, sizes, axes.GatherDimensionNumbers(**fields).SerializeToString(), False)

    def scatter(x, indices, updates, function, **fields):
        numbers = axes.ScatterDimensionNumbers(**fields).SerializeToString()
        return xla.xla_scatter(x, indices, updates, function, numbers, False)

    batched = {"operand_batching_dims": [0], "start_indices_batching_dims": [0], "index_vector_dim": 2}
    return {
        "slice": xla.xla_dynamic_slice(numbers(4, 5), [n - 1, 1], [2, 3]),
        "update": xla.xla_dynamic_update_slice(numbers(4, 5), 9 * numbers(2, 2), [1, n - 1]),
        "pad": xla.xla_sharding(xla.xla_pad(numbers(3, 4), n, [1, -2], [-1, 2], [1, 1])),
        "dot": xla.xla_dot(floats(3, 4, 2), floats(2, 5, 3), dot, ""),
        "wide_dot": xla.xla_dot_v2(
            *(tf.cast(20 * x, tf.int8) for x in (numbers(3, 4, 2), numbers(2, 5, 3))), dot, "", tf.int32
        ),
        "top": flat(tf.raw_ops.ApproxTopK(input=floats(2, 9), k=3)),
        "conv": xla.xla_conv(*sliding),
        "conv_v2": xla.xla_conv_v2(*sliding, tf.float32),
        "sum": xla.xla_reduce(numbers(3, 4, 5), 0, [2, 0], add),
        "parity": xla.xla_reduce(numbers(3, 4, 7), 0, [2, 0], xor),
        "variadic": xla.xla_variadic_reduce([numbers(3, 4)], [0], [1], add)[0],
        "empty": xla.xla_reduce(numbers(2, 0), 0, [1], xor),
        "argmax": tf.stack(xla.xla_variadic_reduce_v2([numbers(2, 13), [list(range(13))] * 2], [-99, 0], [1], best_of)),
        "pool": xla.xla_reduce_window(floats(4, 7), -np.inf, *windows, largest),
        "window_parity": xla.xla_reduce_window(numbers(4, 7), 0, *windows, xor),
        "rows": gather(
            numbers(6, 3),
            numbers(2, 2),
            [1, 3],
            offset_dims=[1],
            collapsed_slice_dims=[0],
            start_index_map=[0],
            index_vector_dim=2,
        ),
        "patches": gather(numbers(5, 4, 6), numbers(2, 3), [2, 3, 4], offset_dims=[0, 2, 3], start_index_map=[2, 0]),
        "batched": gather(numbers(3, 6), numbers(3, 2, 1), [1, 2], offset_dims=[2], start_index_map=[1], **batched),
        "added": scatter(
            numbers(5, 2, 6),
            numbers(4, 2) // 2 + 1,
            numbers(2, 4, 3),
            add,
            update_window_dims=[0, 2],
            inserted_window_dims=[0],
            scatter_dims_to_operand_dims=[2, 0],
            index_vector_dim=1,
        ),
        "sorted": flat(
            xla.xla_variadic_sort(
                [numbers(2, 5), 3 * numbers(2, 5)[::-1]],
                dimension=1,
                comparator=scalar_function(lambda a, b, _c, _d: a > b, *[tf.int32] * 4),
                is_stable=True,
            )
        ),
        "replaced": scatter(
            numbers(5, 2),
            [n, -1],
            9 * numbers(2, 2),
            replace,
            update_window_dims=[1],
            inserted_window_dims=[0],
            scatter_dims_to_operand_dims=[0],
            index_vector_dim=1,
        ),
    }


def record(build, inputs, compiled, may_fail=False, checked=True):
    """With `may_fail`, a call that TensorFlow refuses has no answer. Unless it is `checked`, assertions are left out."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        n = v1.placeholder(tf.int32, [], name="n")
        outputs = {name: tf.identity(tensor, f"out/{name}") for name, tensor in build(n).items()}
        run = tf.function(build, jit_compile=True, autograph=False)(n) if compiled else outputs
        answers = {}
        for (name, tensor), at in itertools.product(run.items(), inputs):
            with contextlib.suppress(*([tf.errors.InvalidArgumentError] if may_fail else [])):
                answers[f"out/{name} {at}"] = session.run(tensor, {n: at})
    keep = [tensor.op.name for tensor in outputs.values()] + [
        op.name for op in graph.get_operations() if op.name.endswith("_dead")
    ]
    definition = graph.as_graph_def()
    if not checked:
        checks = [f for f in definition.library.function if "assert" in f.signature.name.lower()]
        for function in checks:
            definition.library.function.remove(function)
        for node in definition.node:
            node.input[:] = [name for name in node.input if not (name.startswith("^") and "assert" in name.lower())]
    definition = v1.graph_util.extract_sub_graph(definition, keep)
    unneeded = [f for f in definition.library.function if f.signature.name.startswith(f"__inference_{build.__name__}")]
    for function in unneeded:
        definition.library.function.remove(function)
    (HERE / f"{build.__name__}.pb").write_bytes(definition.SerializeToString(deterministic=True))
    np.savez_compressed(HERE / f"{build.__name__}.npz", **answers)


if __name__ == "__main__":
    record(xla_ops, [0, 5], compiled=True)
    v1.disable_control_flow_v2()
    record(tf1_flow, [0, 1, 4, 7], compiled=False)
