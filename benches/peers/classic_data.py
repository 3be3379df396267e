"""The data of the classic workloads."""

import numpy as np
from sets import POINTS
from workloads import Data

F32, I32 = np.float32, np.int32
LEVELS = (3, 151, 576, 4587, 158199)


def schools(_: np.random.Generator) -> Data:
    return {
        "y": np.array([28, 8, -3, 7, -1, 1, 18, 12], F32),
        "sigma": np.array([15, 10, 16, 11, 9, 11, 10, 18], F32),
    }


def gmm(rng: np.random.Generator, points: int = POINTS) -> Data:
    second = rng.random(points) < 0.6
    return {"x": rng.normal(np.where(second, 11.0, 0.5), 0.8).astype(F32)}


def gmm_wide(rng: np.random.Generator) -> Data:
    centres = rng.normal(0, 3, (16, 8))
    return {"x": rng.normal(centres[rng.integers(16, size=200_000)], 1.0).astype(F32)}


def hmm(rng: np.random.Generator) -> Data:
    sequences, steps, states, notes = 229, 129, 16, 51
    cumulative = rng.dirichlet(np.full(states, 0.2), states).cumsum(1)
    emit = rng.beta(0.2, 2.0, (states, notes))
    state = np.zeros(sequences, int)
    y = np.zeros((sequences, steps, notes), F32)
    for t in range(steps):
        state = (rng.random((sequences, 1)) > cumulative[state, :-1]).sum(1)
        y[:, t] = rng.random((sequences, notes)) < emit[state]
    lengths = np.clip(rng.gamma(6, 10, sequences), 25, steps).astype(I32)
    lengths[0] = steps
    return {"y": y, "lengths": lengths}


def lda(rng: np.random.Generator) -> Data:
    topics = rng.dirichlet(np.full(1024, 0.05), 8)
    mixes = rng.dirichlet(np.full(8, 0.3), 1000) @ topics
    return {"words": np.stack([rng.choice(1024, 64, p=p) for p in mixes]).astype(I32)}


def logistic(rng: np.random.Generator) -> Data:
    x = rng.normal(size=(100_000, 54))
    y = rng.random(len(x)) < 1 / (1 + np.exp(-x @ rng.normal(0, 0.3, 54)))
    return {"x": x.astype(F32), "y": y.astype(F32)}


def hierarchy(rng: np.random.Generator) -> Data:
    b = np.array([-0.5, 0.3, 1.0])
    data: Data = {}
    for level, size in enumerate(LEVELS[1:], 1):
        parent = rng.integers(len(b), size=size)
        b = np.clip(rng.normal(b[parent], 0.3), -2.9, 2.9)
        data[f"parent{level}"] = parent.astype(I32)
    leaf = rng.integers(len(b), size=2_100_000)
    x = rng.normal(size=len(leaf))
    y = rng.normal(b[leaf] * x, 0.5)
    return data | {"leaf": leaf.astype(I32), "x": x.astype(F32), "y": y.astype(F32)}


def dmm(rng: np.random.Generator) -> Data:
    x = np.sin(0.2 * rng.normal(size=(32, 100, 13)).cumsum(1)) + rng.normal(0, 0.1, (32, 100, 13))
    lengths = rng.integers(20, 101, 32)
    lengths[0] = 100
    return {"x": x.astype(F32), "lengths": lengths.astype(I32)}
