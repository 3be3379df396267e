"""Checks that the examples give one answer under mpirun, and that only one rank prints it."""

import json
import subprocess

import numpy as np

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]
MPIRUN += ["--mca", "mpi_yield_when_idle", "1", "--timeout", "600"]
EXAMPLES: dict[str, tuple[list[str], list[str]]] = {
    "gmm": (["--points", "2001", "--steps", "2000"], ["loss", "scale", "locs", "weights"]),
    "hierarchy": (
        ["--rows", "5003", "--steps", "300", "--draws", "50"],
        ["eps", "leaf_correlation", "elpd_waic", "p_waic"],
    ),
}

for example, (flags, keys) in EXAMPLES.items():
    outputs: list[list[str]] = []
    for start in ([], [*MPIRUN, "-n", "2"], [*MPIRUN, "-n", "3"]):
        command = [*start, f"target/debug/examples/{example}", *flags, "--json"]
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
        outputs.append(done.stdout.splitlines())
    one, *others = (json.loads(lines[-1]) for lines in outputs)
    for other, key in ((other, key) for other in others for key in keys):
        assert np.allclose(other[key], one[key], rtol=1e-4, atol=0), (example, key, one, other)
    assert all(len(lines) == len(outputs[0]) for lines in outputs), outputs
    print(f"{example} agrees on one, two and three ranks", flush=True)
