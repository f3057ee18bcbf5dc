"""Runs TensorFlow models by compiling them to machine code.

model = tenrace.load("examples/iris")
outputs = model([[5.1, 3.5, 1.4, 0.2]])
"""

from ._tenrace import Cancellation, Cancelled, Error, Model, Signature, TensorSpec, __version__, load
from ._tools import compile, convert, inspect, tune

__all__ = [
    "Cancellation",
    "Cancelled",
    "Error",
    "Model",
    "Signature",
    "TensorSpec",
    "__version__",
    "compile",
    "convert",
    "inspect",
    "load",
    "tune",
]
