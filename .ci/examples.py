"""Runs every example briefly, and checks that a device agrees with the CPU, and plans it for an H100.

Usage: examples.py [--release] DEVICE
"""

import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

*FLAGS, DEVICE = sys.argv[1:]
FEATURES = f"sumout-workspace/nuts,sumout-workspace/burn,sumout-workspace/{DEVICE.split(':')[0]}"
EXAMPLES: dict[str, list[str]] = {
    **{name: [] for name in ("hmm", "dmm", "bilstm", "variable_batch", "lda", "vae")},
    **{name: [] for name in ("regression", "forecast", "survival", "single_cell", "lotka_volterra")},
    "conv_vae": ["--batch", "4"],
    "gmm": ["--points", "500"],
    "hierarchy": ["--rows", "3000", "--levels", "3", "--draws", "20"],
}
COMPARED = ("first_loss", "loss", "scale", "eps", "elpd_waic")


def last_line(example: str, *arguments: str) -> str:
    command = [f"target/{'release' if FLAGS else 'debug'}/examples/{example}", *arguments]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return output.splitlines()[-1]


def run(example: str, steps: int, *arguments: str) -> dict[str, Any]:
    return json.loads(last_line(example, "--json", "--steps", str(steps), *arguments))


def check(example: str, small: list[str]) -> None:
    if not small:
        longer = run(example, 100)
        assert longer["loss"] < longer["first_loss"], (example, longer)
        assert longer["planned_peak_bytes"] > 0, (example, longer)
    cpu = run(example, 4, *small, "--device", "cpu")
    other = run(example, 4, *small, "--device", DEVICE)
    keys = [key for key in COMPARED if key in cpu]
    assert keys, (example, cpu)
    for key in keys:
        assert math.isclose(cpu[key], other[key], rel_tol=1e-3), (example, key, cpu, other)
    if example != "gmm":
        for precision in ([], ["--f64"]):
            assert " launches of " in last_line(example, "--launches", *small, *precision), example
    print(f"{example} agrees on {DEVICE}", flush=True)


build = ["cargo", "build", *FLAGS, "--workspace", "--examples", "--features", FEATURES]
subprocess.run(build, check=True)
# Compiling kernels keeps only one core busy for much of the time.
with ThreadPoolExecutor(2) as pool:
    list(pool.map(check, EXAMPLES, EXAMPLES.values()))

locs = run("gmm", 2000)["locs"]
assert abs(locs[0] - 0.5) < 0.05 and abs(locs[1] - 11) < 0.05, locs
