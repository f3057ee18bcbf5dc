"""Writes `jax_ops.pb` and TensorFlow's answers for it, as `make.py` does for its graphs. Needs JAX too."""

import jax
import jax.numpy as jnp
import tensorflow as tf
from jax import lax
from jax.experimental import jax2tf
from make import HERE, flat, record, varied

# Locations would name the files of this machine.
jax.config.update("jax_traceback_in_locations_limit", 0)


def assorted(x):
    places = jnp.argsort(x[0])
    looped = lax.scan(lambda state, row: (jnp.tanh(state + row), state), x[0], x)
    image = lax.conv_general_dilated(x[None, None], x[None, None, :2, :2], (1, 2), "SAME")
    pooled = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2), (1, 2), "VALID")
    chosen = lax.cond(x[0, 0] > 0, jnp.sin, lax.erf, x)
    return x[:, places] @ x.T, x.at[:, places % 2].add(1.0), lax.top_k(x, 2), looped, image, pooled, chosen


def jax_ops(n):
    cube = tf.complex(varied(n, 2, 3, 4), 1.0)
    spectra = [tf.signal.fft3d(cube), tf.signal.ifft3d(cube), tf.signal.rfft3d(tf.math.real(cube))]
    return {
        "fixed": flat(jax2tf.convert(assorted, with_gradient=False)(varied(n, 3, 4))),
        "open": jax2tf.convert(jax.nn.softmax, polymorphic_shapes=["b, 4"], with_gradient=False)(varied(n, 5, 4)[n:]),
        "spectra": flat([tf.abs(each) / 24 for each in spectra], tf.signal.irfft3d(cube)),
    }


if __name__ == "__main__":
    record(jax_ops, [0, 3], compiled=False)
    # The fuzzer starts from this.
    exported = jax.export.export(jax.jit(assorted))(jnp.zeros((3, 4)))
    (HERE / "assorted.mlirbc").write_bytes(exported.mlir_module_serialized)
