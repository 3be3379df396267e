"""The data of the workloads that are mostly networks."""

import numpy as np
from numpy.random import Generator
from workloads import Data


def conv_vae(rng: Generator) -> Data:
    """Three discs in each image. On plain noise a network's units die, and sumout skips those."""
    across, down = rng.uniform(4, 24, (2, 3, 128, 1, 1))
    pixels = np.arange(28)
    return {"x": (np.hypot(pixels - across, pixels[:, None] - down) < 4).any(0)}
