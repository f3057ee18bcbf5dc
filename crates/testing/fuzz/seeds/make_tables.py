"""Writes the seeds of the target `tables`."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

HERE = Path(__file__).parent / "tables"
table = pa.table(
    {"id": [7, 8], "x": [[1.5, 2.0], [3.0, 4.0]], "name": pa.array(["a", "b"]).dictionary_encode(), "n": [1, 2]}
)
for codec in ("none", "snappy"):
    pq.write_table(table, HERE / f"{codec}.parquet", compression=codec, store_schema=codec == "snappy")
for name, start in {"file": pa.ipc.new_file, "stream": pa.ipc.new_stream}.items():
    with start(HERE / f"{name}.arrow", table.schema) as writer:
        writer.write(table)

integer = {"int64_list": {"value": [7]}}
features = {
    "id": integer,
    "n": integer,
    "x": {"float_list": {"value": [1, 2]}},
    "name": {"bytes_list": {"value": [b"a"]}},
}
example = tf.train.Example(features={"feature": features}).SerializeToString(deterministic=True)
(HERE / "example.pb").write_bytes(example)
for name, compression in {"plain": "", "gzip": "GZIP"}.items():
    with tf.io.TFRecordWriter(str(HERE / f"{name}.tfrecord"), compression) as records:
        records.write(example)
        records.write(example)

request = {"inputs": {"flowers": tf.make_tensor_proto([[5.1, 3.5, 1.4, 0.2]])}}
response = {"outputs": {"setosa": tf.make_tensor_proto([0.999583])}}
(HERE / "log.pb").write_bytes(PredictionLog(predict_log={"request": request, "response": response}).SerializeToString())
