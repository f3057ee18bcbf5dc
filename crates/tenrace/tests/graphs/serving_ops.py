"""Writes `serving_ops.pb` and TensorFlow's answers for it, as `make.py` does for its graphs: special functions,
pictures, sparse tensors, sets, quantised arithmetic and datasets."""

import io
import zlib

import numpy as np
import tensorflow as tf
from make import flat, record, varied
from PIL import Image

raw = tf.raw_ops
SPECIAL = "BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0"
SPECIAL += " BesselY1 Dawsn Expint FresnelCos FresnelSin Spence"


def spelled(text):
    return tf.io.decode_raw(text, tf.uint8)


def special_functions(n):
    x = varied(n, 6) + 1.5
    return {
        "one_operand": flat([getattr(raw, name)(x=x) for name in SPECIAL.split()]),
        "gammas": flat(
            [op(a=x[::-1], x=x) for op in (raw.Igamma, raw.Igammac, raw.IgammaGradA)],
            raw.Polygamma(a=2.0, x=x),
            raw.Zeta(x=x + 1, q=x[::-1]),
            raw.Betainc(a=x, b=x[::-1], x=x / 3.1),
        ),
        "next": (raw.NextAfter(x1=x, x2=1.5) - x) * 2.0**24,
    }


def pictures(n):
    image = varied(n, 2, 5, 6, 3) / 3 + 0.5
    pixels = tf.cast(varied(n, 16, 16, 3) * 80 + 120, tf.uint8)
    jpeg, webp = tf.io.encode_jpeg(pixels, chroma_downsampling=False), io.BytesIO()
    Image.fromarray(np.arange(36, dtype=np.uint8).reshape(3, 4, 3) * 7).save(webp, "WEBP", lossless=True)
    warp = {"images": image, "transforms": [[0.9, 0.2, -0.4, -0.1, 1.1, 0.3, 0.01, 0.02]], "output_shape": [4, 7]}
    glimpse = {"input": image, "size": [3, 2], "offsets": [[0.1, -0.3], [0.9, 0.5]], "noise": "zero"}
    glimpse |= {"uniform_noise": False}
    boxes = [[[0.1, 0.2, 0.8, 0.9], [0.0, 0.0, 0.5, 0.5]]] * 2
    # TensorFlow's fused convolutions are right only for the first image of a batch.
    padded = {"input": image[:1], "paddings": [[0, 0], [1, 1], [2, 0], [0, 0]], "filter": varied(n, 2, 2, 3, 2)}
    padded |= {"mode": "REFLECT", "strides": [1] * 4, "padding": "VALID"}
    return {
        "colours": flat(raw.AdjustHue(images=image, delta=0.3), raw.AdjustSaturation(images=image, scale=1.4)),
        "antialiased": flat([tf.image.resize(image, [3, 4], m, antialias=True) for m in ("gaussian", "mitchellcubic")]),
        "warps": flat(
            raw.ImageProjectiveTransformV2(interpolation="NEAREST", **warp),
            raw.ImageProjectiveTransformV3(interpolation="BILINEAR", fill_value=0.5, fill_mode="REFLECT", **warp),
        ),
        "glimpses": flat(raw.ExtractGlimpse(**glimpse), raw.ExtractGlimpseV2(**glimpse)),
        "boxes": flat(
            [raw.DrawBoundingBoxes(images=images, boxes=boxes) for images in (image, image[..., :1])],
            raw.DrawBoundingBoxesV2(images=image, boxes=boxes, colors=[[0.1, 0.2, 0.3, 1.0]]),
        ),
        "png": flat(tf.io.decode_png(tf.io.encode_png(pixels[:3]))),
        "jpeg": flat(
            spelled(jpeg),
            spelled(raw.EncodeJpegVariableQuality(images=pixels, quality=40)),
            raw.ExtractJpegShape(contents=jpeg),
            raw.DecodeAndCropJpeg(contents=jpeg, crop_window=[3, 2, 4, 5]),
        ),
        "webp": flat(raw.DecodeWebP(contents=webp.getvalue())),
        "sound": flat(spelled(raw.EncodeWav(audio=varied(n, 5, 2), sample_rate=8000))),
        "fused": flat(raw.FusedPadConv2D(**padded), raw.FusedResizeAndPadConv2D(size=[4, 4], **padded)),
        "patches": raw.ExtractVolumePatches(
            input=image[None], ksizes=[1, 2, 2, 2, 1], strides=[1, 1, 2, 3, 1], padding="SAME"
        ),
        "suppressed": raw.NonMaxSuppressionWithOverlaps(
            overlaps=image[0, :, :5, 0],
            scores=varied(n, 5),
            max_output_size=4,
            overlap_threshold=0.6,
            score_threshold=-1.0,
        ),
    }


def sparse_tensors(n):
    def named(tensor, prefix):
        return {
            f"{prefix}indices": tensor.indices,
            f"{prefix}values": tensor.values,
            f"{prefix}shape": tensor.dense_shape,
        }

    def parts(tensor):
        return flat(tensor.indices, tensor.values, tensor.dense_shape)

    a = tf.SparseTensor([[0, 1], [0, 2], [1, 0], [1, 3]], varied(n, 4), [2, 4])
    b = tf.SparseTensor([[0, 2], [1, 1]], varied(n + 5, 2), [2, 4])
    ids, others = a.with_values([n, 1, 4, 4]), b.with_values([1, 4])
    dense, table = varied(n + 1, 2, 4), tf.stack([[1, 3, n], [4, 4, 2]])
    reduced, counting = (
        {"reduction_axes": [1], **named(a, "input_")},
        {"weights": tf.zeros([0]), "binary_output": False},
    )
    return {
        "with_dense": flat(
            [
                op(dense=dense, **named(a, "sp_"))
                for op in (raw.SparseDenseCwiseAdd, raw.SparseDenseCwiseDiv, raw.SparseDenseCwiseMul)
            ],
            raw.SparseTensorDenseAdd(b=dense, **named(a, "a_")),
        ),
        "with_sparse": flat(
            [op(**named(a, "a_"), **named(b, "b_")) for op in (raw.SparseSparseMaximum, raw.SparseSparseMinimum)]
        ),
        "reduced": flat(
            [op(**reduced) for op in (raw.SparseReduceMax, raw.SparseReduceMaxSparse, raw.SparseReduceSumSparse)],
            raw.SparseSoftmax(**named(a, "sp_")),
        ),
        "split": flat(raw.SparseSplit(split_dim=1, num_split=3, **named(a, ""))),
        "serialised": flat(
            raw.DeserializeSparse(serialized_sparse=raw.SerializeSparse(**named(a, "sparse_")), dtype=tf.float32),
            parts(tf.io.deserialize_many_sparse(raw.SerializeManySparse(**named(a, "sparse_")), tf.float32)),
        ),
        "sets": flat(
            [parts(tf.sets.union(table, table[::-1])), parts(tf.sets.difference(table, others))],
            parts(tf.sets.intersection(ids, others)),
            tf.sets.size(ids),
        ),
        "counts": flat(
            raw.DenseCountSparseOutput(values=table, **counting),
            raw.RaggedCountSparseOutput(splits=[0, 1, 4], values=ids.values, **counting),
            raw.SparseCountSparseOutput(indices=a.indices, values=ids.values, dense_shape=[2, 4], **counting),
        ),
        "edits": tf.edit_distance(ids, others),
    }


def quantised(n):
    def levels(x):
        return flat(tf.bitcast(x, {tf.qint8: tf.int8, tf.quint8: tf.uint8, tf.qint32: tf.int32}[x.dtype]))

    def grid(prefix, scale, zero):
        return {f"{prefix}scales": scale, f"{prefix}zero_points": zero}

    def limits(*prefixes, bits=8):
        low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        return {f"{p}quantization_{end}_val": at for p in prefixes for end, at in (("min", low), ("max", high))}

    def rounded(x, dtype=tf.qint8, bits=8):
        return raw.UniformQuantize(input=x, Tout=dtype, **grid("", 0.03, 2), **limits("", bits=bits))

    x, image, filters = varied(n, 2, 3), varied(n, 1, 2, 4, 4), rounded(varied(n, 3, 2, 2, 2))
    weights, wide = rounded(varied(n, 3, 2)), rounded(x, tf.qint32, 32)
    both = grid("lhs_", 0.03, 2) | grid("rhs_", 0.03, 2) | grid("output_", 0.0009, 1)
    product = both | limits("lhs_", "rhs_") | limits("output_", bits=32) | {"Tout": tf.qint32}
    hybrid = grid("rhs_", 0.03, 2) | limits("rhs_") | {"Tout": tf.float32}
    old = raw.QuantizeV2(input=x, min_range=-1.0, max_range=1.2, T=tf.quint8)
    return {
        "by_range": flat(levels(old.output), raw.Dequantize(input=old[0], min_range=old[1], max_range=old[2])),
        "uniform": flat(
            raw.UniformDequantize(input=weights, Tout=tf.float32, **grid("", 0.03, 2), **limits("")),
            levels(
                raw.UniformRequantize(
                    input=wide,
                    Tout=tf.qint8,
                    **grid("input_", 0.03, 2) | grid("output_", 0.07, -3),
                    **limits("input_", bits=32) | limits("output_"),
                )
            ),
        ),
        "elementwise": flat(
            levels(raw.UniformQuantizedAdd(lhs=wide, rhs=wide, **both, **limits("lhs_", "rhs_", "output_", bits=32))),
            levels(
                raw.UniformQuantizedClipByValue(
                    operand=wide,
                    min=rounded(-0.5, tf.qint32, 32),
                    max=rounded(0.4, tf.qint32, 32),
                    **grid("", 0.03, 2),
                    **limits("", bits=32),
                )
            ),
        ),
        "products": flat(
            levels(raw.UniformQuantizedDot(lhs=rounded(x), rhs=weights, **product)),
            levels(raw.UniformQuantizedConvolution(lhs=rounded(image), rhs=filters, padding="SAME", **product)),
        ),
        "hybrid": flat(
            raw.UniformQuantizedDotHybrid(lhs=x, rhs=weights, **hybrid),
            raw.UniformQuantizedConvolutionHybrid(lhs=image, rhs=filters, padding="VALID", **hybrid),
        ),
    }


def datasets(n):
    Dataset, x = tf.data.Dataset, varied(n, 6, 2)
    rows = Dataset.zip(Dataset.from_tensor_slices(x), Dataset.range(9)).filter(lambda _, i: i % 3 > 0)
    rows = rows.map(lambda row, i: row * tf.cast(i, tf.float32)).map(tf.abs, num_parallel_calls=2)
    growing = Dataset.range(1, tf.cast(n, tf.int64) + 3).map(tf.range).padded_batch(9)
    again = Dataset.from_tensors(x).unbatch().take(4).prefetch(1).with_options(tf.data.Options())
    pairs = Dataset.range(4).map(lambda key: (key * 2, key + 10))
    table = raw.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name="from_dataset")
    with tf.control_dependencies([raw.InitializeTableFromDataset(table_handle=table, dataset=pairs._variant_tensor)]):
        found = raw.LookupTableFindV2(table_handle=table, keys=tf.cast([n, 4], tf.int64), default_value=np.int64(-1))
    return {
        "batched": rows.batch(9).get_single_element(),
        "padded": flat(growing.get_single_element()),
        "summed": again.reduce(tf.zeros([2]), tf.add),
        "table": flat(found),
    }


@tf.function(jit_compile=True)
def threefry(n):
    return tf.random.stateless_uniform([5], [n, 2], alg="threefry")


def others(n):
    x, logits = varied(n, 3, 4), varied(n, 5, 2, 4)
    example = tf.train.SequenceExample()
    example.context.feature["id"].int64_list.value.append(7)
    for step in (1.5, 2.5):
        example.feature_lists.feature_list["steps"].feature.add().float_list.value.append(step)
    parsed = raw.ParseSequenceExample(
        serialized=[example.SerializeToString()],
        debug_name=tf.constant([], tf.string),
        context_sparse_keys=[],
        context_dense_keys=["id"],
        feature_list_sparse_keys=[],
        feature_list_dense_keys=["steps"],
        context_dense_defaults=[tf.zeros([], tf.int64)],
        feature_list_dense_missing_assumed_empty=[],
        Ncontext_dense=1,
        Nfeature_list_dense=1,
        feature_list_dense_types=[tf.float32],
        context_dense_shapes=[[]],
        feature_list_dense_shapes=[[]],
    )
    lists = tf.stack([raw.TensorListFromTensor(tensor=part, element_shape=[4]) for part in (x, -x)])
    lists = raw.TensorListPushBackBatch(input_handles=lists, tensor=x[:2])
    lists = raw.TensorListConcatLists(input_a=lists, input_b=lists, element_dtype=tf.float32)
    return {
        "beams": flat(raw.CTCBeamSearchDecoder(inputs=logits, sequence_length=[5, 3], beam_width=3, top_paths=2)),
        "convolved": raw.Conv(input=logits[None], filter=varied(n, 2, 2, 4, 3), strides=[1] * 4, padding="SAME"),
        "checked": raw.CheckNumericsV2(tensor=x, message="x"),
        "axes": raw.DataFormatDimMap(x=[n, -1, 2]),
        "order": flat(raw.NthElement(input=x, n=1, reverse=True), tf.histogram_fixed_width(x, [-1.0, 1.0], nbins=5)),
        "updated": flat(
            [op(x=x * k, i=[2, 0], v=x[:2]) for k, op in ((2, raw.InplaceAdd), (3, raw.InplaceSub))],
            raw.ScatterNdNonAliasingAdd(input=x * 4, indices=[[1], [1]], updates=x[:2]),
        ),
        "bytes": flat(
            spelled(tf.io.serialize_tensor(x)),
            tf.fingerprint(x),
            spelled(raw.DecodeCompressed(bytes=zlib.compress(b"abcabc"), compression_type="ZLIB")),
        ),
        "sequence": flat(parsed.context_dense_values, parsed.feature_list_dense_values),
        "lists": raw.TensorListStack(input_handle=lists[1], element_shape=[4], element_dtype=tf.float32),
        "threefry": threefry(n),
    }


def serving_ops(n):
    groups = (special_functions, pictures, sparse_tensors, quantised, datasets, others)
    return {f"{group.__name__}/{name}": tensor for group in groups for name, tensor in group(n).items()}


if __name__ == "__main__":
    record(serving_ops, [0, 3], compiled=False)
