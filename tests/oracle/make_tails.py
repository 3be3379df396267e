"""ln P(X <= x) and ln P(X > x), with their gradients, from textbook formulas in mpmath.

Every input is rounded to f32 first. A Python int is discrete and has no gradient.
The incomplete gamma and beta functions are their continued fractions, and each
ordinary point is checked against SciPy.
"""

import argparse
import itertools
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np
from mpmath import exp, log, loggamma, mpf, ncdf
from scipy import stats

DIGITS = 80
STEP = mpf(10) ** -20
ORDINARY_POINTS = 12

Tails = tuple[mpf, mpf]  # The probabilities themselves: mpmath does not underflow.


def from_below(p: mpf) -> Tails:
    return p, 1 - p


def from_above(q: mpf) -> Tails:
    return 1 - q, q


def from_hazard(h: mpf) -> Tails:
    return -mp.expm1(-h), exp(-h)


def fraction(first: mpf, terms: Iterator[tuple[mpf, mpf]]) -> mpf:
    """first + a1 / (b1 + a2 / (b2 + ..)), by the recurrence of its convergents."""
    top, last_top, bottom, last_bottom = first, mpf(1), mpf(1), mpf(0)
    while abs(top * last_bottom - last_top * bottom) > 8 * mp.eps * abs(top * last_bottom):
        a, b = next(terms)
        top, last_top = b * top + a * last_top, top
        bottom, last_bottom = b * bottom + a * last_bottom, bottom
    return top / bottom


def gamma(a: mpf, x: mpf) -> Tails:
    """DLMF 8.5.1 and 8.9.2."""
    kernel = exp(a * log(x) - x - loggamma(a))
    if x < a + 20:
        return from_below(kernel / a * mp.hyp1f1(1, a + 1, x, maxterms=10**6))
    terms = ((n * (a - n), x - a + 2 * n + 1) for n in itertools.count(1))
    return from_above(kernel / fraction(x - a + 1, terms))


def beta(a: mpf, b: mpf, x: mpf, y: mpf) -> Tails:
    """DLMF 8.17.22, where y is 1 - x."""
    if x * (b + 1) > y * (a + 1):
        return beta(b, a, y, x)[::-1]

    def terms() -> Iterator[tuple[mpf, mpf]]:
        for m in itertools.count():
            yield -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)), mpf(1)
            yield (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)), mpf(1)

    kernel = exp(a * log(x) + b * log(y) + loggamma(a + b) - loggamma(a) - loggamma(b))
    return from_below(kernel / a / fraction(mpf(1), terms()))


def normal(x: mpf, loc: mpf, scale: mpf) -> Tails:
    return ncdf((x - loc) / scale), ncdf((loc - x) / scale)


def symmetric(z: mpf, beyond: mpf) -> Tails:
    return from_below(beyond) if z < 0 else from_above(beyond)


def half_student(x: mpf, df: mpf, scale: mpf) -> Tails:
    square = (x / scale) ** 2
    return beta(mpf(0.5), df / 2, square / (df + square), df / (df + square))


def student(x: mpf, df: mpf, loc: mpf, scale: mpf) -> Tails:
    return symmetric(x - loc, half_student(x - loc, df, scale)[1] / 2)


def skew_normal(x: mpf, loc: mpf, scale: mpf, shape: mpf) -> Tails:
    """Phi(z) - 2 T(z, shape), with Owen's T, at enough digits for what cancels."""
    z = (x - loc) / scale
    with mp.extradps(int(z**2 * shape**2 / 4)):
        end = mp.atan(shape)
        owen = mp.quad(lambda t: exp(-((z / mp.cos(t)) ** 2) / 2), [0, end / 2, end]) / mp.pi
        return ncdf(z) - owen, ncdf(-z) + owen


def truncated_normal(x: mpf, loc: mpf, scale: mpf, low: mpf, high: mpf) -> Tails:
    at_low, at_x, at_high = (ncdf((loc - point) / scale) for point in (low, x, high))
    return (at_low - at_x) / (at_low - at_high), (at_x - at_high) / (at_low - at_high)


def poisson(k: int, rate: mpf) -> Tails:
    return gamma(mpf(k + 1), rate)[::-1]


def negative_binomial(k: int, mean: mpf, concentration: mpf) -> Tails:
    total = mean + concentration
    return beta(concentration, mpf(k + 1), concentration / total, mean / total)


def scipy_negative_binomial(mean: float, concentration: float) -> Any:
    return stats.nbinom(concentration, concentration / (mean + concentration))


@dataclass(frozen=True)
class Family:
    name: str
    parameters: str
    tails: Callable[..., Tails]  # Takes the value, then the parameters.
    peer: Callable[..., Any]  # Builds a SciPy distribution from the parameters.
    draw_parameters: Callable[[], tuple[float, ...]]
    edges: list[tuple[float, ...]]  # The value, then the parameters.


def families(rng: np.random.Generator) -> Iterator[Family]:
    def real() -> float:
        return float(rng.uniform(-3, 3))

    def positive() -> float:
        return float(np.exp(rng.uniform(-1.5, 3.5)))

    def unit() -> float:
        return float(rng.uniform(0.05, 0.95))

    def located() -> tuple[float, float]:
        return real(), positive()

    def at(*values: float) -> list[tuple[float, ...]]:
        return [(z, 0.0, 1.0) for z in values]

    yield Family("Normal", "loc scale", normal, stats.norm, located, at(0.0, -40.0, 300.0))
    yield Family("Cauchy", "loc scale",
                 lambda x, m, s: symmetric(x - m, mp.atan2(s, abs(x - m)) / mp.pi),
                 stats.cauchy, located, at(0.0, 1.0, -1e12, 1e-9))
    yield Family("Laplace", "loc scale",
                 lambda x, m, s: symmetric(x - m, exp(-abs(x - m) / s) / 2),
                 stats.laplace, located, at(0.0, -500.0))
    yield Family("Logistic", "loc scale",
                 lambda x, m, s: (1 / (1 + exp((m - x) / s)), 1 / (1 + exp((x - m) / s))),
                 stats.logistic, located, at(0.0, -500.0, 900.0))
    yield Family("Gumbel", "loc scale", lambda x, m, s: from_hazard(exp((m - x) / s))[::-1],
                 stats.gumbel_r, located, at(-10.0, 30.0, 900.0))
    yield Family("StudentT", "df loc scale", student, stats.t, lambda: (positive(), *located()),
                 [(z, df, 0.0, 1.0) for df in (0.05, 1.0, 7.0, 1e6)
                  for z in (0.0, 1e-6, -1.4, 30.0, -1e9)])
    yield Family("SkewNormal", "loc scale shape", skew_normal,
                 lambda m, s, a: stats.skewnorm(a, m, s), lambda: (*located(), 2 * real()),
                 [(0.0, 0.0, 1.0, 2.0), (1.0, 0.0, 1.0, 0.0), (-6.0, 0.0, 1.0, 3.0),
                  (-9.0, 0.0, 1.0, -2.0), (0.004, 0.0, 1.0, 300.0), (-0.01, 0.0, 1.0, 300.0)])
    yield Family("HalfNormal", "scale",
                 lambda x, s: (mp.erf(x / s / mp.sqrt(2)), mp.erfc(x / s / mp.sqrt(2))),
                 lambda s: stats.halfnorm(0, s), lambda: (positive(),),
                 [(1e-12, 1.0), (0.024, 1.0), (0.026, 1.0), (0.49, 1.0), (60.0, 1.0)])
    yield Family("HalfCauchy", "scale", lambda x, s: from_below(2 * mp.atan2(x, s) / mp.pi),
                 lambda s: stats.halfcauchy(0, s), lambda: (positive(),), [(1e-9, 1.0), (1e9, 1.0)])
    yield Family("HalfStudentT", "df scale", half_student,
                 lambda df, s: stats.truncate(stats.make_distribution(stats.t)(df=df) * s, lb=0),
                 lambda: (1 + positive(), positive()), [(1e-9, 3.0, 1.0), (1e9, 3.0, 1.0)])
    yield Family("Exponential", "rate", lambda x, r: from_hazard(r * x),
                 lambda r: stats.expon(0, 1 / r), lambda: (positive(),), [(1e-15, 2.0), (1e6, 2.0)])
    yield Family("LogNormal", "loc scale", lambda x, m, s: normal(log(x), m, s),
                 lambda m, s: stats.lognorm(s, 0, math.exp(m)), lambda: (real(), unit()),
                 at(1e-12, 1e12))
    yield Family("Gamma", "concentration rate", lambda x, a, r: gamma(a, r * x),
                 lambda a, r: stats.gamma(a, 0, 1 / r), lambda: (positive(), positive()),
                 [(x, a, 1.0) for a in (1e-6, 0.12, 0.13, 1.0, 1.3, 40.0)
                  for x in (1e-20, 0.4, 1.0, 1.001, 39.0, 1e5)]
                 + [(1e6 + d, 1e6, 1.0) for d in (-9e5, -8e3, -300, 0, 1500, 4e4, 1e9)])
    yield Family("InverseGamma", "concentration rate", lambda x, a, r: gamma(a, r / x)[::-1],
                 lambda a, r: stats.invgamma(a, 0, r), lambda: (1 + positive(), positive()),
                 [(1e-4, 3.0, 1.0), (1e9, 3.0, 1.0)])
    yield Family("Chi2", "df", lambda x, df: gamma(df / 2, x / 2), stats.chi2,
                 lambda: (positive(),), [(900.0, 1.0)])
    yield Family("Weibull", "scale concentration", lambda x, s, k: from_hazard((x / s) ** k),
                 lambda s, k: stats.weibull_min(k, 0, s), lambda: (positive(), 3 * unit()),
                 [(1e-9, 2.0, 9.0), (30.0, 2.0, 4.0)])
    yield Family("Pareto", "scale alpha", lambda x, s, a: from_above((s / x) ** a),
                 lambda s, a: stats.pareto(a, 0, s), lambda: (positive(), 1 + 3 * unit()),
                 [(2.00001, 2.0, 3.0), (1e12, 2.0, 30.0)])
    yield Family("Beta", "concentration1 concentration0", lambda x, a, b: beta(a, b, x, 1 - x),
                 stats.beta, lambda: (0.5 + positive(), 0.5 + positive()),
                 [(x, a, b) for a, b in ((1e-6, 2.0), (1e-3, 1e-3), (0.1, 300.0), (1.1, 2.1),
                                         (5e3, 0.01), (1.0, 1.0))
                  for x in (1e-15, 0.004, 0.5, 0.51, 0.9999)]
                 + [(x, 1e6, 3e6) for x in (0.01, 0.2499, 0.25, 0.252, 0.9)])
    yield Family("Uniform", "low high", lambda x, a, b: ((x - a) / (b - a), (b - x) / (b - a)),
                 lambda a, b: stats.uniform(a, b - a), lambda: (real(), 3 + positive()),
                 [(1e-12, 0.0, 1.0)])
    yield Family("TruncatedNormal.two_sided", "loc scale low high", truncated_normal,
                 lambda m, s, a, b: stats.truncnorm((a - m) / s, (b - m) / s, m, s),
                 lambda: (real(), 1 + unit(), -unit(), 1 + unit()),
                 [(9.1, 0.0, 1.0, 9.0, 11.0), (1.000001, 0.0, 1.0, 1.0, 2.0)])
    yield Family("Poisson", "rate", poisson, stats.poisson, lambda: (positive(),),
                 [(0, 1e-9), (0, 900.0), (70, 0.5), (998_000, 1e6), (1_030_000, 1e6)])
    yield Family("Geometric", "probs", lambda k, p: from_above((1 - p) ** (k + 1)),
                 lambda p: stats.geom(p, -1), lambda: (unit() / 2,), [(3, 1e-9), (5000, 0.5)])
    yield Family("NegativeBinomial", "mean concentration", negative_binomial,
                 scipy_negative_binomial, lambda: (positive(), positive()),
                 [(k, mean, r) for k in (0, 7, 3000) for mean in (1e-6, 5.0, 2e3)
                  for r in (1e-4, 1e6)])
    yield Family("Binomial.probs", "total_count probs",
                 lambda k, n, p: beta(mpf(n - k), mpf(k + 1), 1 - p, p), stats.binom,
                 lambda: (int(rng.integers(30, 90)), unit() / 2),
                 [(0, 50, 1e-9), (0, 900, 0.9), (249_500, 10**6, 0.25), (260_000, 10**6, 0.25)])
    yield Family("Binomial.logits", "total_count logits",
                 lambda k, n, u: beta(mpf(n - k), mpf(k + 1), 1 / (1 + exp(u)), 1 / (1 + exp(-u))),
                 lambda n, u: stats.binom(n, 1 / (1 + math.exp(-u))), lambda: (60, real() / 2),
                 [(3, 9, -200.0), (3, 9, 200.0)])
    yield Family("DiscreteUniform", "low high",
                 lambda k, a, b: from_below(mpf(k - a + 1) / (b - a + 1)),
                 lambda a, b: stats.randint(a, b + 1), lambda: (int(3 * real()), 900), [])


def evaluate(family: Family, tag: str, *inputs: float) -> dict[str, Any]:
    inputs = tuple(x if isinstance(x, int) else float(np.float32(x)) for x in inputs)
    exact = [x if isinstance(x, int) else mpf(x) for x in inputs]
    names = ["value", *family.parameters.split()]
    tails = family.tails(*exact)
    smaller = int(tails[1] <= tails[0])

    def slope(at: int) -> float:
        step = STEP * (abs(exact[at]) or 1)
        low, high = ([*exact[:at], exact[at] + h, *exact[at + 1 :]] for h in (-step, step))
        return float(log(family.tails(*high)[smaller] / family.tails(*low)[smaller]) / (2 * step))

    return {
        "tag": tag,
        "params": dict(zip(names[1:], inputs[1:], strict=True)),
        "value": inputs[0],
        "side": ["below", "above"][smaller],
        "log_tail": float(log(tails[smaller])),
        "grad": {name: slope(at) for at, name in enumerate(names) if isinstance(inputs[at], float)},
    }


def points(family: Family, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    for _ in range(ORDINARY_POINTS):
        drawn = family.draw_parameters()
        parameters = [x if isinstance(x, int) else float(np.float32(x)) for x in drawn]
        peer = family.peer(*parameters)
        value = float((peer.ppf if hasattr(peer, "ppf") else peer.icdf)(rng.uniform(0.01, 0.99)))
        is_discrete = isinstance(getattr(peer, "dist", None), stats.rv_discrete)
        point = evaluate(family, "ordinary", int(value) if is_discrete else value, *parameters)
        below = float(peer.cdf(point["value"]))
        expected = below if point["side"] == "below" else 1 - below
        assert math.isclose(math.exp(point["log_tail"]), expected, rel_tol=1e-8), (family, point)
        yield point
    for edge in family.edges:
        yield evaluate(family, "edge", *edge)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write reference values for CDFs.")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    mp.mp.dps = DIGITS
    rng = np.random.default_rng(args.seed)
    document = {family.name: list(points(family, rng)) for family in families(rng)}
    text = json.dumps(document, separators=(",", ":"), allow_nan=False)
    args.out.write_text(text.replace('{"tag"', '\n{"tag"') + "\n")  # One point a line.


if __name__ == "__main__":
    main()
