"""Prints src/emit/math/coefficients.rs: polynomials for float64, each a Chebyshev fit made with 60 digits."""

from collections.abc import Callable
from itertools import pairwise

from mpmath import atan, atanh, chebyfit, cos, erf, erfc, exp, floor, log, mp, mpf, pi, sin, sqrt

mp.dps = 60


def show(name: str, what: str, numbers: list[mpf]) -> None:
    print(f"\n/// {what}\npub const {name}: [f64; {len(numbers)}] = [{', '.join(repr(float(n)) for n in numbers)}];")


def fit(name: str, what: str, function: Callable[[mpf], mpf], low: float, high: float, terms: int) -> None:
    # The closed forms divide by zero at 0, so they are taken just beside it.
    coefficients, error = chebyfit(lambda x: function(x + mpf(10) ** -24), [low, high], terms, error=True)
    show(name, f"{what}, within {float(error):.0e}.", coefficients[::-1])


def scaled_erfc(u: mpf) -> mpf:
    t = (u + 1) / 2
    x = 4 / t - 4
    return erfc(x) * exp(x * x) / t


def pieces(number: mpf, count: int) -> list[mpf]:
    """`number` as a sum of `count` float64, each of which has the next 48 of its bits after the point."""
    prefixes = [floor(number * 2 ** (48 * n)) / 2 ** (48 * n) for n in range(count + 1)]
    return [longer - shorter for shorter, longer in pairwise(prefixes)]


if __name__ == "__main__":
    print("//! Polynomials for float64, lowest power first. `tools/fit_double.py` prints this file.")
    print("\n// A fit may land on a constant that has a name.\n#![allow(clippy::approx_constant)]")
    half_ln2 = float(log(2)) * 0.501
    fit("EXP", "`(exp(r) - 1 - r) / r^2`", lambda r: (exp(r) - 1 - r) / r**2, -half_ln2, half_ln2, 11)
    fit("ATANH", "`(2 atanh(s) - 2 s) / s^3` in `s^2`", lambda u: 2 * (atanh(sqrt(u)) / sqrt(u) - 1) / u, 0, 0.0295, 8)
    fit("ERF", "`erf(x) / x` in `x^2`, up to 1", lambda u: erf(sqrt(u)) / sqrt(u), 0, 1, 12)
    fit("ERFC", "`erfc(x) exp(x^2) / t` in `2 t - 1`, where `t = 4 / (4 + x)`", scaled_erfc, -0.75, 1, 22)
    fit("SINE", "`(sin(r) - r) / r^3` in `r^2`", lambda u: (sin(sqrt(u)) / sqrt(u) - 1) / u, 0, 0.63, 7)
    fit("COSINE", "`(cos(r) - 1) / r^2` in `r^2`", lambda u: (cos(sqrt(u)) - 1) / u, 0, 0.63, 7)
    fit("ATAN", "`(atan(t) - t) / t^3` in `t^2`", lambda u: (atan(sqrt(u)) / sqrt(u) - 1) / u, 0, 0.1716, 12)
    mp.dps = 400
    show("TWO_OVER_PI", "`2^200 * 2 / π`, as a sum of pieces of 48 bits.", [2**200 * n for n in pieces(2 / pi, 24)])
