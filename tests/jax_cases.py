"""Functions for JAX to export. Each has the shapes of its arguments, in which `b` and `t` are sizes that may stay open."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

CASES = {}
ODD = np.array([0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, np.inf, -np.inf, np.nan, 1e-30, 3e9, -3e9, 255.9], np.float32)


def case(*shapes):
    """A shape is float32 unless it starts with `i`: then it is int32, from -2 to 7."""
    return lambda function: CASES.setdefault(function.__name__, (function, shapes))


@case("b, t")
def functions(x):
    positive, unit = jnp.abs(x) + 1.5, jnp.tanh(x) * 0.9
    return (
        *[f(x) for f in (lax.erf, lax.erfc, jnp.tan, jnp.square, jnp.cbrt, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.expm1)],
        *[f(positive) for f in (lax.lgamma, lax.digamma, jnp.arccosh, lax.rsqrt, jnp.log1p, jnp.log2)],
        *[f(unit) for f in (lax.erf_inv, jnp.arcsin, jnp.arccos, jnp.arctanh, jnp.arctan)],
        *[f(x) for f in (jax.nn.gelu, jax.nn.softplus, jax.nn.log_softmax, jax.nn.sigmoid)],
    )


@case(ODD)
def awkward_floats(x):
    casts = [x.astype(dtype) for dtype in ("int8", "uint8", "int16", "int32", "uint32", "bool")]
    bits = [lax.sign(x), lax.round(x), jnp.round(x), lax.nextafter(x, x[::-1]), lax.reduce_precision(x, 5, 3)]
    signs = [lax.bitcast_convert_type(jnp.where(jnp.isnan(y), 0, y), "int32") for y in bits]
    return (*casts, *bits, *signs, jnp.sort(x), jnp.argsort(x), *lax.top_k(x, 9), jnp.argmax(x), jnp.isfinite(x))


@case("i b, t", "i b, t")
def integers(x, y):
    counts = y * 9
    shifts = [f(x, counts) for f in (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)]
    return (*shifts, lax.clz(x), lax.population_count(x), lax.div(x, y), lax.rem(x, y), x // y, x**3, jnp.clip(x, 1, y))


@case("b, t", "i 5")
def indexing(x, i):
    return (
        x[i],
        x[:, i],
        x[::-1, 1:],
        x.at[i].get(mode="fill", fill_value=7),
        jnp.take_along_axis(x, jnp.argsort(x, 1), 1),
        x.at[i].add(1.0),
        x.at[:, i].max(0.5),
        x.at[i].apply(jnp.sin),
        jnp.pad(x, ((0, x.shape[1]), (1, 1))),
        lax.pad(x, 1.0, ((-1, 2, 1), (0, 0, 2))),
        lax.dynamic_slice(x, (i[0], i[1]), (1, x.shape[1])),
        lax.dynamic_update_slice(x, x[:1, :2], (i[2], i[3])),
        jax.vmap(lambda row, j: row[j])(x, jnp.arange(x.shape[0]) % 3),
        jnp.tile(x, (2, 1)).reshape(-1),
        jnp.tril(x),
    )


@case("b, t")
def reductions(x):
    return (
        *[f(x, 1) for f in (jnp.sum, jnp.prod, jnp.max, jnp.argmax, jnp.argmin, jnp.var, jnp.cumsum, lax.cummax)],
        lax.cumsum(x, 0, reverse=True),
        lax.cumlogsumexp(x, 1),
        jnp.any(x > 1, 0),
        lax.reduce(x, 2.0, lax.max, (0, 1)),
        jnp.sort(x, 0),
        jnp.argsort(x.round(), 1, descending=True),
        *lax.sort((x.round(), -x), num_keys=2),
    )


@case("b, 40")
def top_k(x):
    return (*lax.top_k(x, 3), *lax.approx_max_k(x, 4), *lax.approx_min_k(x.T, 2, reduction_dimension=0))


@case("b, t")
def top_k_of_an_open_size(x):
    wide = jnp.concatenate([x, x * 2], 1)
    return (*lax.top_k(wide, x.shape[1]), *lax.approx_max_k(wide, x.shape[1]))


@case("b, t, 6, 4", "3, 2, 4, 6")
def convolutions(x, w):
    def conv(x, w, strides=(1, 1), padding="SAME", layout=("NHWC", "HWIO", "NHWC"), **more):
        return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layout, **more)

    return (
        conv(x, w),
        conv(x, w, (2, 1), rhs_dilation=(1, 2)),
        conv(x, w[:, :, :2], feature_group_count=2),
        conv(x, w, padding=((2, -1), (0, 1)), lhs_dilation=(2, 1)),
        conv(x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1), layout=("NCHW", "OIHW", "NCHW")),
        lax.conv_transpose(x, w, (2, 2), "SAME"),
        lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
        lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "VALID", window_dilation=(1, 1, 2, 1)),
    )


@case("4, 7, 6, 4", "3, 2, 1, 8")
def gradients(x, w):
    def loss(x, w):
        y = lax.conv_general_dilated(x, w, (1, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC"), feature_group_count=4)
        return jnp.sum(lax.reduce_window(y, -jnp.inf, lax.max, (1, 3, 2, 1), (1, 2, 1, 1), "SAME") ** 2)

    return (*jax.grad(loss, (0, 1))(x, w), jax.jvp(loss, (x, w), (x, w))[1])


@case("b, t, 2, 8")
def attention(x):
    half = x.astype("float16")
    return (
        jax.nn.dot_product_attention(x, x * 0.5, -x, is_causal=True),
        jnp.einsum("bthd,bshd->hts", half, half, preferred_element_type="float32"),
        jnp.einsum("bthd,bthd->d", x.round().astype("int8"), x.round().astype("int8"), preferred_element_type="int32"),
        lax.dot(x[0, :, 0], x[0, :, 1].T, precision="F32_F32_F32"),
    )


@case("b, t", "i 3")
def control(x, i):
    def step(state, row):
        return jnp.tanh(state + row), state

    halved = lax.while_loop(lambda y: jnp.abs(y).max() > 0.1, lambda y: y * 0.5, x)
    return (
        *lax.scan(step, x[0], x),
        halved,
        lax.cond(i[0] > 2, jnp.sin, jnp.cos, x),
        lax.switch(i[1], [jnp.sin, jnp.cos, jnp.tanh], x),
        lax.fori_loop(0, i[2], lambda k, y: y + k, x),
        lax.optimization_barrier(x),
        jax.checkpoint(jnp.exp)(x),
    )


@case("b, t", "i 1")
def random_numbers(x, seed):
    key = jax.random.key(seed[0])
    return (jax.random.normal(key, x.shape), jax.random.categorical(key, x), jax.random.bits(key, x.shape))


@case("b, t", "i 4")
def random_bits(x, seed):
    algorithms = [lax.RandomAlgorithm.RNG_DEFAULT, lax.RandomAlgorithm.RNG_PHILOX, lax.RandomAlgorithm.RNG_THREE_FRY]
    kinds = [(x.shape, "uint32"), ((3, 5), "uint16"), ((3, 4, 2), "uint32"), ((), "uint8")]
    key = (seed + (x[0, 0] > 0)).astype("uint32")
    return [part for how in algorithms for kind in kinds for part in lax.rng_bit_generator(key, *kind, algorithm=how)]


@case("b, 4, 6, 8")
def transforms(x):
    spectrum = jnp.fft.rfftn(x, axes=(1, 2, 3))
    return (spectrum, jnp.fft.irfft(spectrum), jnp.fft.ifft2(spectrum), jnp.abs(spectrum), jnp.maximum(spectrum, 1j))
