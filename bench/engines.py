"""How each engine loads and calls a case, the way its own users would. `race.py` runs this file as a worker.

A loader returns a function from named numpy arrays to numpy arrays.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from cases import about, arrays, difference, model_of, peak_mb

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", ORT_DISABLE_TELEMETRY="1")

Engine = Callable[[dict[str, np.ndarray]], Iterable[np.ndarray]]


def tenrace(case: Path, threads: int, precision: str | None = None) -> Engine:
    import tenrace

    call = tenrace.load(model_of(case), threads=threads, precision=precision).signatures["serving_default"]
    return lambda inputs: call(**inputs).values()


def tensorflow(case: Path, threads: int, jit: bool = False) -> Engine:
    import tensorflow as tf

    for library in about(case).get("op_libraries", []):
        importlib.import_module(library)
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    loaded = tf.saved_model.load(str(case / "model"))
    call = tf.function(lambda inputs: loaded.signatures["serving_default"](**inputs), jit_compile=jit)
    return lambda inputs: [value.numpy() for value in call(inputs).values()]


def xla(case: Path, threads: int) -> Engine:
    return tensorflow(case, threads, jit=True)


def litert(case: Path, threads: int, converted: str = "model.tflite") -> Engine:
    from ai_edge_litert.interpreter import Interpreter

    file = next(path for path in (case / "model.tflite", case / "peers" / converted) if path.exists())
    engine = Interpreter(str(file), num_threads=threads)
    runner = engine.get_signature_runner()
    feeds = {name: detail["index"] for name, detail in runner.get_input_details().items()}
    results = [detail["index"] for detail in runner.get_output_details().values()]
    del runner  # invoking by index is the faster way, and refuses to run beside a live runner
    engine.allocate_tensors()

    def call(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        for name, index in feeds.items():
            engine.set_tensor(index, inputs[name])
        engine.invoke()
        return [engine.get_tensor(index) for index in results]

    return call


def onnxruntime(case: Path, threads: int, converted: str = "model.onnx") -> Engine:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(str(case / "peers" / converted), options)
    return lambda inputs: session.run(None, inputs)


def openvino(case: Path, threads: int, precision: str = "f32") -> Engine:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it would try to report usage
    import openvino as ov

    file = case / "peers/model.onnx" if (case / "model").exists() else model_of(case)
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "ENABLE_HYPER_THREADING": True,
    }
    request = ov.Core().compile_model(str(file), "CPU", config).create_infer_request()
    return lambda inputs: request.infer(
        inputs if len(inputs) > 1 else list(inputs.values()), share_inputs=True
    ).values()


def flax(case: Path, threads: int, weights: str) -> Engine:
    """`weights` is "arguments", or "constants" for XLA to fold. JAX uses all the cores that the process has."""
    import jax
    from flax_models import initialised

    model, variables, _ = initialised(case.name)
    call = jax.jit(model.apply if weights == "arguments" else lambda _, x: model.apply(variables, x))
    return lambda inputs: [np.asarray(call(variables if weights == "arguments" else None, inputs["x"]))]


# Those of the zoo and the field.
ENGINES: dict[str, Callable[..., Engine]] = {
    load.__name__: load for load in (tenrace, tensorflow, xla, litert, onnxruntime, openvino)
}


def error(got: list[np.ndarray], want: np.ndarray) -> float:
    """The root mean square of the difference over that of the answer, for the nearest output of its shape."""
    alike = [each for each in got if each.shape == want.shape]
    return min((float(np.linalg.norm(each - want) / np.linalg.norm(want)) for each in alike), default=np.inf)


def serve(engine: str, case: Path, threads: int) -> None:
    """Answers once when loaded, then times one round for each number of seconds read from standard input.

    What follows a colon in `engine` is the third argument of its loader.
    """
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    inputs = arrays(case / "inputs.npz")
    name, *variant = engine.split(":", 1)
    call = (ENGINES | {"flax": flax})[name](case, threads, *variant)
    got = [np.asarray(value) for value in call(inputs)]
    atol = about(case).get("atol", 0)
    expected = arrays(case / "expect.npz").values()
    right = all(any(not difference(g, want, atol) for g in got) for want in expected)
    worst = max((error(got, want) for want in expected if want.dtype.kind == "f"), default=0)
    print(json.dumps({"right": right, "error": worst}), file=replies, flush=True)
    for line in sys.stdin:
        times: list[float] = []
        end = time.perf_counter() + float(line)
        while len(times) < 4 or time.perf_counter() < end:
            start = time.perf_counter()
            call(inputs)
            times.append(time.perf_counter() - start)
        print(json.dumps({"ms": 1e3 * float(np.median(times[1:])), "mb": peak_mb()}), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
