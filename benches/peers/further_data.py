"""The data of the further workloads."""

import numpy as np
from numpy.random import Generator
from workloads import Data


def coins(rng: Generator, logits: np.ndarray) -> np.ndarray:
    return rng.logistic(size=logits.shape) < logits


def noisy_walks(rng: Generator, *shape: int) -> Data:
    return {"y": rng.normal(rng.normal(0, 0.3, shape).cumsum(-1), 1.0)}


def kalman(rng: Generator) -> Data:
    return noisy_walks(rng, 5000)


def predators(rng: Generator) -> Data:
    time = 0.02 * np.arange(1000)
    return {
        "hares": rng.normal(0.5 * np.cos(time), 0.2),
        "lynxes": rng.normal(0.5 * np.sin(time), 0.2),
    }


def network(rng: Generator) -> Data:
    x = rng.normal(size=(2000, 10))
    return {"x": x, "y": rng.normal(np.sin(x[:, 0]) + x[:, 1] * x[:, 2], 0.3)}


def smoothing(rng: Generator) -> Data:
    return noisy_walks(rng, 200, 150)


def abilities(rng: Generator) -> Data:
    return {"y": coins(rng, rng.normal(size=(2000, 1)) - rng.normal(size=50))}


def choices(rng: Generator) -> Data:
    x = rng.normal(size=(10_000, 20))
    utilities = x @ rng.normal(0, 0.3, (20, 10)) + rng.gumbel(size=(10_000, 10))
    return {"x": x, "y": utilities.argmax(1)}


def survival(rng: Generator) -> Data:
    x = rng.normal(0, 0.3, (20_000, 10))
    lives = (rng.exponential(size=20_000) / np.exp(x @ rng.normal(size=10))) ** (1 / 1.5)
    watched = rng.uniform(0.5, 2, 20_000)
    return {"x": x, "days": np.minimum(lives, watched), "died": lives < watched}


def ratings(rng: Generator) -> Data:
    viewer = rng.integers(2000, size=100_000)
    film = rng.integers(500, size=100_000)
    mean = (rng.normal(size=(2000, 8))[viewer] * rng.normal(0, 0.4, (500, 8))[film]).sum(1)
    return {"viewer": viewer, "film": film, "y": rng.normal(mean, 0.5)}


def symptoms(rng: Generator) -> Data:
    return {"y": coins(rng, rng.normal(0, 1.5, (5, 20))[rng.integers(5, size=10_000)])}


def occupancy(rng: Generator) -> Data:
    trees = rng.normal(size=5000)
    gusts = rng.normal(size=(5000, 6))
    is_there = coins(rng, trees)[:, None]
    return {"trees": trees, "gusts": gusts, "y": coins(rng, np.where(is_there, -gusts, -4.6))}
