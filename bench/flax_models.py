"""The Flax models of `kinds.py`, with seeded weights."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, ids: jax.Array) -> jax.Array:
        x = nn.Embed(8000, 256)(ids) + self.param("places", nn.initializers.normal(), (ids.shape[1], 256))
        for _ in range(4):
            x += nn.MultiHeadDotProductAttention(num_heads=4)(nn.LayerNorm()(x))
            x += nn.Dense(256)(nn.gelu(nn.Dense(1024)(nn.LayerNorm()(x))))
        return nn.Dense(10)(nn.LayerNorm()(x).mean(1))


class Residual(nn.Module):
    """ResNet-18."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def layer(x: jax.Array, width: int, size: int, stride: int) -> jax.Array:
            return nn.BatchNorm(use_running_average=True)(nn.Conv(width, (size, size), stride, use_bias=False)(x))

        x = nn.max_pool(nn.relu(layer(x, 64, 7, 2)), (3, 3), (2, 2), "SAME")
        for width in (64, 64, 128, 128, 256, 256, 512, 512):
            stride = width // x.shape[-1]
            shortcut = x if stride == 1 else layer(x, width, 1, stride)
            x = nn.relu(shortcut + layer(nn.relu(layer(x, width, 3, stride)), width, 3, 1))
        return nn.Dense(1000)(x.mean((1, 2)))


NAMES = ["flax_transformer", "flax_cnn"]


def initialised(name: str) -> tuple[nn.Module, Any, np.ndarray]:
    """The model, its variables, and an input."""
    rng = np.random.default_rng(0)
    ids, picture = rng.integers(0, 8000, (1, 128), np.int32), rng.standard_normal((1, 224, 224, 3), np.float32)
    model, x = (Transformer(), ids) if name == "flax_transformer" else (Residual(), picture)
    return model, jax.jit(model.init)(jax.random.key(0), x), x
