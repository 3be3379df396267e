"""The data of the everyday workloads. Indices are integers, and counts are not."""

import numpy as np
from numpy.random import Generator
from workloads import Data


def noisy_sine(rng: Generator, rows: int) -> Data:
    x = rng.uniform(0, 10, rows)
    return {"x": x, "y": rng.normal(np.sin(x), 0.3)}


def gp(rng: Generator) -> Data:
    return noisy_sine(rng, 400)


def sparse_gp(rng: Generator) -> Data:
    return noisy_sine(rng, 5000) | {"inducing": np.linspace(0, 10, 64)}


def gmm_full(rng: Generator) -> Data:
    centres = rng.normal(0, 3, (8, 10))
    return {"x": rng.normal(centres[rng.integers(8, size=20_000)], 1.0)}


def kalman(rng: Generator) -> Data:
    loadings = rng.normal(size=(2, 4))
    states = rng.normal(size=(5000, 4))
    for step in range(1, 5000):
        states[step] += 0.8 * states[step - 1]
    return {
        "loadings": loadings,
        "seen": rng.random(5000) < 0.9,
        "y": rng.normal(states @ loadings.T, 1.0),
    }


state_space = kalman


def hmm_long(rng: Generator) -> Data:
    states = np.cumsum(rng.random(50_000) < 0.02) % 4
    return {"y": rng.normal(2.0 * states, 1.0)}


def raters(rng: Generator) -> Data:
    return {
        "item": rng.integers(5000, size=50_000),
        "rater": rng.integers(50, size=50_000),
        "y": rng.integers(5, size=50_000),
    }


def garch(rng: Generator) -> Data:
    return {"y": rng.normal(size=2000)}


def volatility(rng: Generator) -> Data:
    walk = rng.normal(0, 0.02, 3000).cumsum()
    return {"y": rng.normal(0, np.exp(walk))}


def vae(rng: Generator) -> Data:
    return {"x": rng.random((256, 784)) < 0.2}


def poisson_nmf(rng: Generator) -> Data:
    rate = rng.gamma(1, 1, (1000, 10)) @ rng.gamma(1, 0.3, (10, 500))
    return {"y": rng.poisson(rate).astype(float)}


def beta_binomial(rng: Generator) -> Data:
    successes = rng.binomial(40, rng.beta(3, 7, 20_000))
    return {"trials": np.full(20_000, 40.0), "y": successes.astype(float)}


def hmm_states(rng: Generator) -> Data:
    return {"y": rng.integers(200, size=(32, 100))}


def negbin(rng: Generator) -> Data:
    x = rng.normal(0, 0.2, (50_000, 20))
    mean = np.exp(1 + x @ rng.normal(size=20))
    counts = rng.negative_binomial(3, 3 / (3 + mean))
    return {"x": x, "group": rng.integers(500, size=50_000), "y": counts.astype(float)}


def full_rank(rng: Generator) -> Data:
    return {"x": rng.normal(0, 1 / 17, (500, 300)), "y": rng.normal(size=500)}


def radon(rng: Generator) -> Data:
    return {
        "county": rng.integers(85, size=919),
        "x": rng.random(919) < 0.2,
        "y": rng.normal(1, 1, 919),
    }
