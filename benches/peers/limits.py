"""The machine's arithmetic and memory bandwidth, as NumPy's BLAS reaches them on every core."""

import json
import timeit

import numpy as np

square, tall = np.ones((2048, 2048), np.float32), np.ones((1 << 15, 1 << 12), np.float32)
product = min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
sweep = min(timeit.repeat(lambda: tall @ tall[0], number=1, repeat=5))
print(json.dumps({"flops": 2 * len(square) ** 3 / product, "bytes": tall.nbytes / sweep}))
