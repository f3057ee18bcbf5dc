"""Writes `gradient_ops.pb` and TensorFlow's answers for it, as `make.py` does for its graphs."""

import tensorflow as tf
from make import flat, record, varied

v1, raw = tf.compat.v1, tf.raw_ops


def gradient_ops(n):
    def floats(*shape):
        return varied(n, *shape)

    def distinct(*shape):
        """No two elements are equal, so that a maximum has one winner."""
        count = tf.reduce_prod(shape)
        return tf.reshape(tf.cast((tf.range(count) * 37 + n) % 251, tf.float32) / 100 - 1, shape)

    def slopes(y, *xs):
        """The gradients of a weighted sum of `y`."""
        ys = tf.nest.flatten(y)
        weights = [tf.reshape(tf.sin(tf.range(tf.cast(tf.size(y), tf.float32))), tf.shape(y)) for y in ys]
        return [tf.convert_to_tensor(slope) for slope in tf.gradients(ys, list(xs), weights)]

    def of(function, *xs):
        return flat(slopes(function(*xs), *xs))

    def twice(function, x):
        weights = tf.cos(function(x))
        return flat(slopes(tf.gradients(function(x), x, weights)[0], weights))

    x, y = floats(2, 3), tf.transpose(floats(3, 2)[::-1])
    image, volume, scale = distinct(2, 5, 6, 3), distinct(1, 3, 4, 5, 2), floats(3)
    window = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    block = {"ksize": [1, 2, 2, 3, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
    pooled, winners = raw.MaxPoolWithArgmax(input=image, **window)
    statistics = {"y_backprop": floats(2, 5, 6, 3), "x": image, "scale": scale, "epsilon": 0.01}
    statistics |= {"reserve_space_1": tf.reduce_mean(image, [0, 1, 2]), "reserve_space_2": scale**2 + 0.5}
    cell = {"cs_prev": floats(2, 4), "h_prev": -floats(2, 4), "w": floats(7, 16), "b": floats(16)}
    cell |= {"wci": floats(4), "wcf": -floats(4), "wco": floats(4) + 1}
    steps = {"x": floats(3, 2, 3), "seq_len_max": 3, **cell}
    gru = {"x": x, "h_prev": floats(2, 4), "w_ru": floats(7, 8), "w_c": floats(7, 4)}
    gru |= {"b_ru": floats(8), "b_c": floats(4)}
    gates = dict(zip(("r", "u", "c"), raw.GRUBlockCell(**gru)[:3], strict=True))

    def lstm(forward, backward, inputs, **options):
        results = forward(**inputs, **options)._asdict()
        if backward is raw.LSTMBlockCellGrad:
            del results["h"]
        arriving = {"cs_grad": tf.sin(results["cs"]), "h_grad": tf.cos(results["cs"])}
        # TensorFlow's kernel gives wrong answers if it may write over the peepholes' weights, so they are results too.
        return flat(backward(**inputs, **results, **arriving, **options), [cell[k] for k in ("wci", "wcf", "wco")])

    labels = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [1, 1, 2], [2, 2])
    boxes = tf.constant([[0.1, 0.2, 0.8, 0.9], [0.6, 0.1, 0.2, 0.7]]) + 0 * x[0, 0]
    rows = {"grad": floats(2, 3), "indices": [2, 0, 2], "segment_ids": [0, 0, 1]}
    segment_ops = ("Sum", "Mean", "SqrtN")
    sparse = tf.constant([[0, 1], [2, 0], [2, 2]], tf.int64)
    ragged = tf.RaggedTensor.from_row_splits(floats(4), [0, 1, 1, 4], validate=False)
    filled = raw.RaggedFillEmptyRows(value_rowids=[0, 2, 2], values=scale, nrows=4, default_value=7.0)
    pole = tf.constant([float("inf"), 2.0]) + 0 * x[0, 0]

    def unrolled(x):
        def step(i, h, outputs):
            return i + 1, tf.tanh(h * x[0] + 1), outputs.write(i, h)

        _, h, outputs = v1.while_loop(lambda i, *_: i < 3, step, [0, x[1], tf.TensorArray(tf.float32, 3)])
        return outputs.stack() * h

    def with_stack():
        stack = raw.StackV2(max_size=-1, elem_type=tf.float32)
        with tf.control_dependencies([raw.StackPushV2(handle=stack, elem=x)]):
            popped = raw.StackPopV2(handle=stack, elem_type=tf.float32)
        with tf.control_dependencies([popped]), tf.control_dependencies([raw.StackCloseV2(handle=stack)]):
            return tf.identity(popped)

    def with_shaped_gradients():
        array = tf.TensorArray(tf.float32, 2, element_shape=[3]).unstack(x)
        handle, flow = raw.TensorArrayGradWithShape(
            handle=array.handle, flow_in=array.flow, shape_to_prepend=[2], source="gradients"
        )
        flow = raw.TensorArrayWriteV3(handle=handle, index=1, value=y, flow_in=flow)
        return raw.TensorArrayGatherV3(handle=handle, indices=[0, 1], flow_in=flow, dtype=tf.float32)

    return {
        "activations": flat(
            [of(f, 5 * x) for f in (tf.nn.relu6, tf.nn.elu, tf.nn.leaky_relu, tf.nn.softplus, tf.nn.softsign)],
            [op(y=x, dy=y) for op in (raw.InvGrad, raw.ReciprocalGrad)],
        ),
        "elu": raw.EluGrad(gradients=y, outputs=x),
        "batch_norm_v3": flat(raw.FusedBatchNormGradV3(reserve_space_3=0.0, is_training=False, **statistics)[:3]) / 10,
        "at_poles": flat(
            [op(y=pole, dy=[0.0, 1.0]) for op in (raw.ReciprocalGrad, raw.RsqrtGrad)],
            raw.SqrtGrad(y=1 / pole, dy=[0.0, 1.0]),
        ),
        "convolution": of(lambda x, w: tf.nn.conv2d(x, w, 2, "SAME"), image, floats(3, 2, 3, 4)),
        "dilated": of(lambda x, w: tf.nn.conv2d(x, w, 1, "VALID"), image, floats(2, 2, 3, 2)),
        "volume": of(lambda x, w: tf.nn.conv3d(x, w, [1, 1, 2, 1, 1], "SAME"), volume, floats(2, 2, 2, 2, 3)),
        "depthwise": of(lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"), image, floats(3, 3, 3, 2)),
        "morphology": of(
            lambda x, w: tf.nn.dilation2d(x, w, [1] * 4, "SAME", "NHWC", [1] * 4), image, floats(2, 2, 3) / 7
        ),
        "averages": flat(
            of(lambda x: raw.AvgPool(value=x, **window), image), of(lambda x: raw.AvgPool3D(input=x, **block), volume)
        ),
        "maxima": flat(
            [of(lambda x, pool=pool: pool(input=x, **window), image) for pool in (raw.MaxPool, raw.MaxPoolV2)],
            of(lambda x: raw.MaxPool3D(input=x, **block), volume),
            winners,
            raw.MaxPoolGradWithArgmax(input=image, grad=tf.sin(pooled), argmax=winners, **window),
        ),
        "maxima_twice": flat(
            [twice(lambda x, pool=pool: pool(input=x, **window), image) for pool in (raw.MaxPool, raw.MaxPoolV2)],
            twice(lambda x: raw.MaxPool3D(input=x, **block), volume),
        ),
        "batch_norm": flat(
            [
                op(is_training=is_training, **statistics)[:3]
                for op in (raw.FusedBatchNormGrad, raw.FusedBatchNormGradV2)
                for is_training in (False, True)
            ]
        )
        / 10,
        "local_norm": of(lambda x: tf.nn.lrn(x, 1, 1.5, 0.7, 0.6), image),
        "resizes": flat(
            [of(lambda x, m=m: tf.image.resize(x, [7, 4], m), image) for m in ("bilinear", "bicubic", "nearest")],
            of(lambda x: tf.image.resize(x, [3, 4], "lanczos3", antialias=True), image),
        ),
        "crops": of(lambda x, boxes: tf.image.crop_and_resize(x, boxes, [1, 0], [2, 3]), image, boxes) / 10,
        "mirror": of(lambda x: tf.pad(x, [[1, 1], [2, 0]], "REFLECT"), x),
        "lstm_cell": lstm(raw.LSTMBlockCell, raw.LSTMBlockCellGrad, {"x": x, **cell}, use_peephole=True),
        "lstm": lstm(raw.BlockLSTM, raw.BlockLSTMGrad, steps, use_peephole=True),
        "lstm_v2": lstm(raw.BlockLSTMV2, raw.BlockLSTMGradV2, steps, use_peephole=False),
        "gru_cell": flat(raw.GRUBlockCellGrad(d_h=floats(2, 4), **gru, **gates)),
        "ctc": of(lambda x: v1.nn.ctc_loss(labels, x, [5, 3]), floats(5, 2, 4)),
        "quantised": flat(
            raw.FakeQuantWithMinMaxArgsGradient(gradients=y, inputs=x, min=-1, max=0.5),
            raw.FakeQuantWithMinMaxVarsGradient(gradients=y, inputs=x, min=-1.0, max=0.5),
            raw.FakeQuantWithMinMaxVarsPerChannelGradient(gradients=y, inputs=x, min=[-1.0, 0, -2], max=[1.0, 1, 0]),
            raw.QuantizeAndDequantizeV4Grad(gradients=y, input=x, input_min=-1.0, input_max=0.5),
        ),
        "segments": flat(
            [getattr(raw, f"SparseSegment{name}Grad")(output_dim0=4, **rows) for name in segment_ops],
            [getattr(raw, f"SparseSegment{name}GradV2")(dense_output_dim0=4, **rows) for name in segment_ops],
        ),
        "sparse": flat(
            raw.SparseAddGrad(backprop_val_grad=scale, a_indices=sparse[:2], b_indices=sparse[1:], sum_indices=sparse),
            raw.SparseFillEmptyRowsGrad(reverse_index_map=[0, 3], grad_values=floats(4)),
            raw.SparseSliceGrad(
                backprop_val_grad=floats(2), input_indices=sparse, input_start=[2, 0], output_indices=[[0, 0], [0, 2]]
            ),
        ),
        "ragged": flat(
            filled,
            raw.RaggedFillEmptyRowsGrad(reverse_index_map=filled.reverse_index_map, grad_values=floats(5)),
            raw.RaggedTensorToVariantGradient(
                encoded_ragged_grad=ragged._to_variant(batched_input=True),
                row_splits=ragged.row_splits,
                dense_values_shape=[4],
                Tvalues=tf.float32,
            ),
        ),
        "loop": of(unrolled, x),
        "stack": with_stack(),
        "shaped_gradients": with_shaped_gradients(),
    }


if __name__ == "__main__":
    v1.disable_control_flow_v2()
    record(gradient_ops, [0, 3], compiled=False)
