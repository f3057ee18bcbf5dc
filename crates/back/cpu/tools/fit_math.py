"""Fits the coefficients in src/emit/math/single.rs and prints them, lowest power first, with their errors."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def fit(name: str, function: Callable[[float], float], low: float, high: float, above: int, below: int = 0) -> None:
    """A near-minimax rational of degrees `above` over `below`, by Lawson's reweighted least squares."""
    x = low + (high - low) * (1 - np.cos(np.pi * (np.arange(4000) + 0.5) / 4000)) / 2
    y = np.array([function(float(point)) for point in x])
    scale = max(abs(low), abs(high))
    top, bottom = (np.vander(x / scale, degree + 1, increasing=True) for degree in (above, below))
    weights, denominator = np.ones_like(x), np.ones_like(x)
    for _ in range(200):
        rows = np.sqrt(weights) / (y * denominator)
        system = np.hstack([top, -y[:, None] * bottom[:, 1:]]) * rows[:, None]
        solution = np.linalg.lstsq(system, y * rows, rcond=None)[0]
        p, q = solution[: above + 1], np.concatenate([[1], solution[above + 1 :]])
        denominator = bottom @ q
        error = np.abs(top @ p / denominator / y - 1)
        weights = weights * error / (weights * error).mean()

    def show(coefficients: Array) -> str:
        return "[" + ", ".join(str(np.float32(c / scale**power)) for power, c in enumerate(coefficients)) + "]"

    print(f"{name}: {show(p)}{' / ' + show(q) if below else ''}  error {error.max():.1e}")


def series(term: Callable[[int], float]) -> Callable[[float], float]:
    """Sums a power series, where the closed form would cancel."""
    return lambda x: math.fsum(term(n) * x**n for n in range(60))


def scaled_erfc(t: float) -> float:
    x = 2 / t - 2
    return math.erfc(x) * math.exp(x * x) / t


if __name__ == "__main__":
    fit("(exp(r) - 1 - r) / r^2", series(lambda n: 1 / math.factorial(n + 2)), -0.35, 0.35, 4)
    fit("(log(1 + f) - f) / f^2", series(lambda n: (-1) ** (n + 1) / (n + 2)), 0.5**0.5 - 1, 2**0.5 - 1, 8)
    fit("(2 atanh(s) - 2 s) / s^3, in s^2", series(lambda n: 2 / (2 * n + 3)), 0, 0.0295, 3)
    fit("tanh(x) / x, in x^2", lambda u: math.tanh(u**0.5) / u**0.5, 0, 9.1**2, 4, 4)
    fit("erf(x) / x, in x^2", lambda u: math.erf(u**0.5) / u**0.5, 0, 3.92**2, 5, 5)
    fit("erfc(x) exp(x^2) / t, in t = 2 / (2 + x)", scaled_erfc, 1 / 6, 1, 9)
    fit("(sin(r) - r) / r^3, in r^2", series(lambda n: (-1) ** (n + 1) / math.factorial(2 * n + 3)), 0, 0.63, 2)
    fit("(cos(r) - 1) / r^2, in r^2", series(lambda n: (-1) ** (n + 1) / math.factorial(2 * n + 2)), 0, 0.63, 3)
    fit("atan(t) / t, in t^2", lambda u: math.atan(u**0.5) / u**0.5, 0, 1, 3, 3)
