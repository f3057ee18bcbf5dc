"""Points on the three arms of a spiral, and the arm that each is on."""

import numpy as np
from numpy.typing import NDArray


def sample(random: np.random.Generator, count: int, turn: float) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """The whole spiral is turned by `turn` radians."""
    arms, radii = random.integers(0, 3, count), random.uniform(0.15, 1, count)
    angles = turn + 2 * np.pi * arms / 3 + 3 * radii + random.normal(0, 0.15, count)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)
    return points.astype(np.float32), arms.astype(np.int32)
