"""The data of the further workloads."""

import numpy as np
from numpy.random import Generator
from workloads import Data


def coins(rng: Generator, logits: np.ndarray) -> np.ndarray:
    return rng.logistic(size=logits.shape) < logits


def tracker(rng: Generator) -> Data:
    state = np.convolve(rng.normal(0, 0.4, 3000), 0.8 ** np.arange(60))[:3000]
    return {"y": rng.normal(state, 1.0), "seen": rng.random(3000) < 0.9}


def epidemic(rng: Generator) -> Data:
    return {"y": rng.poisson(200 * np.exp(-((np.arange(800) / 150 - 2.5) ** 2)) + 3)}


def classifier(rng: Generator) -> Data:
    x = rng.normal(size=(4000, 16))
    return {"x": x, "y": coins(rng, 2 * x[:, 0] * x[:, 1] + x[:, 2])}


def adstock(rng: Generator) -> Data:
    spend = rng.random((1500, 6))
    return {"spend": spend, "y": rng.normal(np.sqrt(spend) @ rng.random(6), 0.3)}


def grades(rng: Generator) -> Data:
    x = rng.normal(size=(20_000, 8))
    merit = x @ rng.normal(0, 0.5, 8) + rng.logistic(size=20_000)
    return {"x": x, "y": np.digitize(merit, [-1.5, -0.5, 0.5, 1.5])}


def matches(rng: Generator) -> Data:
    host, guest = rng.integers(400, size=(2, 50_000))
    skill = rng.normal(size=400)
    return {"host": host, "guest": guest, "y": coins(rng, 0.2 + skill[host] - skill[guest])}


def outliers(rng: Generator) -> Data:
    x = rng.normal(size=(30_000, 5))
    ordinary = rng.normal(x @ rng.normal(size=5), 1.0)
    return {"x": x, "y": np.where(rng.random(30_000) < 0.1, rng.normal(0, 10, 30_000), ordinary)}


def claims(rng: Generator) -> Data:
    x = rng.normal(0, 0.5, (30_000, 6))
    region = rng.integers(200, size=30_000)
    counts = rng.poisson(np.exp(x @ rng.normal(0, 0.5, 6) + rng.normal(0, 0.5, 200)[region]))
    return {"x": x, "region": region, "y": counts * (rng.random(30_000) < 0.6)}


def factors(rng: Generator) -> Data:
    return {"y": rng.normal(rng.normal(size=(1500, 5)) @ rng.normal(size=(5, 40)), 1.0)}


def seasons(rng: Generator) -> Data:
    time = np.arange(3000) / 3000
    angles = np.outer(2 * np.pi * np.arange(3000) / 365.25, np.arange(1, 11))
    basis = np.hstack([np.sin(angles), np.cos(angles)])
    mean = (1 + time) * (1 + basis @ rng.normal(0, 0.1, 20))
    return {"time": time, "basis": basis, "y": mean + 0.2 * rng.standard_t(4, 3000)}
