#!/usr/bin/env python3
"""The baseline of serve_race.py: TensorFlow behind grpcio, answering TensorFlow Serving's Predict.

It is not TensorFlow Serving. It runs a session's callable on the request's own thread, which is TensorFlow's cheapest
call. The race starts one process a core on a shared port, so that Python's lock does not hold it to one core.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

FIELDS = {tf.float32: "float_val", tf.float64: "double_val", tf.int32: "int_val", tf.int64: "int64_val"}


class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, model: str) -> None:
        config = config_pb2.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
        self.session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        signature = tf.compat.v1.saved_model.load(self.session, ["serve"], model).signature_def["serving_default"]
        self.inputs, self.outputs = sorted(signature.inputs), sorted(signature.outputs)
        self.types = [tf.as_dtype(signature.outputs[name].dtype) for name in self.outputs]
        feeds = [signature.inputs[name].name for name in self.inputs]
        fetches = [signature.outputs[name].name for name in self.outputs]
        self.call = self.session._make_callable_from_options(config_pb2.CallableOptions(feed=feeds, fetch=fetches))

    def Predict(self, request: Any, context: Any) -> Any:
        values = self.call(*(tf.make_ndarray(request.inputs[name]) for name in self.inputs))
        reply = predict_pb2.PredictResponse()
        spec = reply.model_spec
        spec.name, spec.signature_name, spec.version.value = request.model_spec.name, "serving_default", 1
        for name, dtype, value in zip(self.outputs, self.types, values, strict=True):
            tensor = reply.outputs[name]
            tensor.dtype = dtype.as_datatype_enum
            for size in value.shape:
                tensor.tensor_shape.dim.add(size=size)
            getattr(tensor, FIELDS[dtype]).extend(value.ravel().tolist())
        return reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("port", type=int)
    parser.add_argument("threads", type=int)
    args = parser.parse_args()
    server = grpc.server(ThreadPoolExecutor(args.threads), options=[("grpc.so_reuseport", 1)])
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(args.model), server)
    server.add_insecure_port(f"127.0.0.1:{args.port}")
    server.start()
    print("listening", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
