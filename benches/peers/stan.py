"""Runs NUTS on one posterior, here and in CmdStan, and prints a line of JSON for the two."""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import arviz
import numpy as np

PEERS = Path(__file__).resolve().parent
ROOT = PEERS.parent.parent
PROGRAMS = ROOT / "target/peers/stan"
POSTERIORDB = ROOT.parent / "shared/posteriordb"
DRAWS = 1000
# The rows of a transition matrix are one site here, and two in posteriordb.
ROWS = {"theta1": ("theta", 0), "theta2": ("theta", 1)}


@dataclass
class Sampled:
    """The seconds of warm-up and sampling, and each number's draws, with a row for each chain."""

    seconds: float
    draws: dict[str, np.ndarray]


def compiled(name: str, prefix: Path) -> Path:
    """The Stan program, built with its compiler's optimisations and without range checks."""
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    source = PEERS / f"stan/{name}.stan"
    copy = PROGRAMS / source.name
    if not copy.exists() or copy.read_text() != source.read_text():
        shutil.copyfile(source, copy)
    compiler = next((prefix / "bin").glob("*-c++"), "c++")
    flags = [f"CXX={compiler}", "STANCFLAGS=--O1", "STAN_NO_RANGE_CHECKS=true"]
    command = [prefix / "bin/make", "-C", prefix / "bin/cmdstan", *flags, PROGRAMS / name]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return PROGRAMS / name


def read_chain(file: Path) -> tuple[float, list[dict[str, str]]]:
    """The seconds that CmdStan reports, which leave out its start and its reading of data."""
    text = file.read_text()
    seconds = float(re.search(r"(\S+) seconds \(Total\)", text)[1])
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    return seconds, list(csv.DictReader(lines))


def in_stan(program: Path, posterior: dict, chains: int, seed: int) -> Sampled:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.json")
        data.write_text(json.dumps(posterior["data"]))
        files = [Path(folder, f"{chain}.csv") for chain in range(chains)]
        processes = []
        for chain, file in enumerate(files, 1):
            command = [program, f"id={chain}", "random", f"seed={seed}", "data", f"file={data}"]
            command += ["output", f"file={file}", "refresh=0", "sample", f"num_samples={DRAWS}"]
            processes.append(
                subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
        statuses = [process.wait() for process in processes]
        if any(statuses):
            raise SystemExit(f"{program} failed with the seed {seed}")
        seconds, tables = zip(*map(read_chain, files), strict=True)
    draws = {}
    for name in posterior["reference"]:
        column = name.replace("[", ".").removesuffix("]")
        draws[name] = np.array([[float(row[column]) for row in table] for table in tables])
    return Sampled(max(seconds), draws)


def in_sumout(bench: Path, name: str, posterior: dict, chains: int, seed: int) -> Sampled:
    command = [bench, name, "--json", f"--chains={chains}", f"--seed={seed}"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    draws = {}
    for number in posterior["reference"]:
        site, _, index = number.removesuffix("]").partition("[")
        rows = len(ROWS) if site in ROWS else 1
        site, row = ROWS.get(site, (site, 0))
        elements = np.reshape(report["sites"][site], (chains, DRAWS, rows, -1))
        draws[number] = elements[:, :, row, int(index or 1) - 1]
    return Sampled(report["seconds"], draws)


def scored(sampled: Sampled, reference: dict) -> dict[str, float]:
    """The least bulk ESS, and the worst errors of a mean and of a spread, in reference spreads."""
    ess = min(float(arviz.ess(chains, method="bulk")) for chains in sampled.draws.values())
    errors = []
    for name, chains in sampled.draws.items():
        spread = reference[name]["sd"]
        errors.append(abs(chains.mean() - reference[name]["mean"]) / spread)
        errors.append(abs(chains.std() - spread) / spread)
    return {
        "ess_per_second": ess / sampled.seconds,
        "ess": ess,
        "seconds": sampled.seconds,
        "error": float(np.max(errors)),
    }


def typical(runs: list[Sampled], reference: dict) -> dict[str, float]:
    """The scores of the run with the median rate, so that one stuck chain decides nothing."""
    scores = [scored(run, reference) for run in runs]
    return sorted(scores, key=lambda score: score["ess_per_second"])[len(scores) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posterior")
    parser.add_argument("--bench", type=Path, required=True, help="benches/nuts.rs, built")
    parser.add_argument("--cmdstan", type=Path, required=True, help="a conda environment with it")
    parser.add_argument("--chains", type=int, default=min(4, os.cpu_count()))
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()

    posterior = json.loads((POSTERIORDB / f"{args.posterior}.json").read_text())
    program = compiled(args.posterior, args.cmdstan.resolve())
    ours: list[Sampled] = []
    theirs: list[Sampled] = []
    for seed in range(1, args.seeds + 1):
        ours.append(in_sumout(args.bench, args.posterior, posterior, args.chains, seed))
        theirs.append(in_stan(program, posterior, args.chains, seed))
    reference = posterior["reference"]
    print(json.dumps({"sumout": typical(ours, reference), "stan": typical(theirs, reference)}))


if __name__ == "__main__":
    main()
