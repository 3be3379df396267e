"""Installs the peers, checks that they do sumout's work, times all, and prints the ratios."""

import argparse
import math
import sys
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent / "peers"))

from sets import CHECKED_BY, POINTS, POSTERIORS, SET_OF, SETS, WORK
from tables import (
    Timing,
    goal_rows,
    print_table,
    sampling_ratio,
    sampling_row,
    steps_row,
)
from tools import (
    DATA,
    PEERS,
    ROOT,
    Report,
    build,
    install_cmdstan,
    install_python_peers,
    last_line,
    lines_of,
)

ALL_SETS = SETS | {"nuts": POSTERIORS}
# The worst error of a sampler's means and spreads, in the reference's spreads.
SAMPLING_TOLERANCE = 0.25


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads and posteriors; by default, all")
    parser.add_argument("--set", action="append", default=[], choices=ALL_SETS, dest="sets")
    parser.add_argument("--runs", type=int, default=1, help="print the medians of this many runs")
    parser.add_argument("--seconds", type=float, default=3.0, help="how long to time each engine")
    parser.add_argument(
        "--no-pyro", action="store_true", help="check against Pyro, but not time it"
    )
    checks = parser.add_mutually_exclusive_group()
    checks.add_argument("--no-check", action="store_true", help="take the same work for granted")
    checks.add_argument("--only-check", action="store_true", help="time no steps")
    parser.add_argument("--python", type=Path, help="an interpreter that has the peers already")
    parser.add_argument("--cmdstan", type=Path, help="a conda environment that has CmdStan already")
    parser.add_argument(
        "--device", default="cpu", help="for wgpu or cuda, with JAX installed for the same card"
    )
    parser.add_argument("--ndarray", action="store_true", help="time burn-ndarray too")
    parser.add_argument("--points", type=int, default=POINTS, help="the size of `gmm`")
    args = parser.parse_args()

    known = [name for names in ALL_SETS.values() for name in names]
    if unknown := set(args.names) - set(known):
        parser.error(f"nothing is called {', '.join(unknown)}; there are {', '.join(known)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    chosen = args.names + [name for key in args.sets for name in ALL_SETS[key]] or known
    args.workloads = [name for name in SET_OF if name in chosen]
    args.posteriors = [name for name in POSTERIORS if name in chosen]
    return args


def check(python: Path, elbo: Path, name: str, peer: str) -> None:
    start = DATA / f"{name}.start.safetensors"
    theirs = last_line(python, PEERS / f"check_{peer.lower()}.py", name, start)
    ours = last_line(elbo, name, "--data", DATA, "--check", start)
    if theirs["is_point"]:
        same = all(
            math.isclose(ours[key], theirs[key], rel_tol=1e-4) for key in ("loss", "gradient_norm")
        )
        found = f"gradient norm {ours['gradient_norm']:.6g} and {theirs['gradient_norm']:.6g}"
    else:
        error = math.hypot(ours["standard_error"], theirs["standard_error"])
        same = abs(ours["loss"] - theirs["loss"]) <= 3 * error
        found = f"standard error {error:.3g}"
    print(
        f"{name}: loss {ours['loss']:.7g} here and {theirs['loss']:.7g} in {peer}; {found}",
        flush=True,
    )
    if not same:
        sys.exit(f"`{name}` does not do the same work as in {peer}")


def measure_limits(python: Path) -> Report:
    # A shared machine has slow spells, which would flatter the share of its limit.
    trials = [last_line(python, PEERS / "limits.py") for _ in range(8)]
    limits = {key: max(trial[key] for trial in trials) for key in ("flops", "bytes")}
    print(f"The machine: {limits['flops'] / 1e9:.0f} GFLOP/s and {limits['bytes'] / 1e9:.0f} GB/s")
    return limits


def time_steps(args: argparse.Namespace, elbo: Path, name: str) -> Timing:
    def ours(device: str) -> Report:
        return last_line(elbo, name, "--data", DATA, "--device", device, "--json", seconds)

    seconds = f"--seconds={args.seconds}"
    has_pyro = "Pyro" in CHECKED_BY[SET_OF[name]] and args.device == "cpu" and not args.no_pyro
    engines = ["numpyro"] + ["jax"] * (name in ("gmm", "gmm_wide")) + ["pyro"] * has_pyro
    peers = [
        last_line(args.python, PEERS / "bench.py", engine, name, "--points", args.points, seconds)
        for engine in engines
    ]
    timing = Timing(ours(args.device), peers, ours("ndarray") if args.ndarray else None)
    print(f"{name}: {timing.ratio:.2f}×", file=sys.stderr)
    return timing


def time_sampling(args: argparse.Namespace, nuts: Path, name: str) -> Report:
    report = last_line(
        args.python, PEERS / "stan.py", name, "--bench", nuts, "--cmdstan", args.cmdstan
    )
    for engine, scores in report.items():
        if not scores["error"] <= SAMPLING_TOLERANCE:
            sys.exit(f"{engine} is {scores['error']:.2f} spreads from the reference of `{name}`")
    errors = f"{report['sumout']['error']:.2f} here and {report['stan']['error']:.2f} in CmdStan"
    print(f"{name}: {sampling_ratio(report):.2f}×; worst error {errors}", file=sys.stderr)
    return report


def compare_steps(args: argparse.Namespace, elbo: Path) -> dict[str, float]:
    lines_of(args.python, PEERS / "workloads.py", DATA, *args.workloads, "--points", args.points)
    if args.points == POINTS and not args.no_check:
        for name in args.workloads:
            for peer in CHECKED_BY[SET_OF[name]]:
                check(args.python, elbo, name, peer)
    if args.only_check:
        return {}
    limits = measure_limits(args.python) if WORK.keys() & args.workloads else {}
    # A workload's runs lie far apart, so that one slow spell spoils only one of them.
    runs: dict[str, list[Timing]] = {name: [] for name in args.workloads}
    for name in args.workloads * args.runs:
        runs[name].append(time_steps(args, elbo, name))
    for names in SETS.values():
        print_table([steps_row(name, runs[name], limits) for name in names if name in runs])
    return {name: median(run.ratio for run in own) for name, own in runs.items()}


def compare_sampling(args: argparse.Namespace, nuts: Path) -> dict[str, float]:
    if not (ROOT.parent / "shared/posteriordb").is_dir():
        print("\nNUTS is left out, since there is no ../shared/posteriordb")
        return {}
    args.cmdstan = args.cmdstan or install_cmdstan()
    if not args.cmdstan:
        print("\nNUTS is left out, since it needs `micromamba` or --cmdstan")
        return {}
    runs: dict[str, list[Report]] = {name: [] for name in args.posteriors}
    for name in args.posteriors * args.runs:
        runs[name].append(time_sampling(args, nuts, name))
    print_table([sampling_row(name, own) for name, own in runs.items()])
    return {name: median(map(sampling_ratio, own)) for name, own in runs.items()}


def main() -> None:
    args = parse()
    args.python = args.python or install_python_peers()
    # One choice of features serves both benchmarks, so the library is built once.
    features = ["nuts"] + ["burn-ndarray"] * args.ndarray
    features += [args.device.split(":")[0]] * (args.device != "cpu")
    ratios: dict[str, float] = {}
    if args.workloads:
        ratios |= compare_steps(args, build("elbo", features))
    if args.posteriors and args.device == "cpu":
        ratios |= compare_sampling(args, build("nuts", features))
    print_table(goal_rows(ratios))


if __name__ == "__main__":
    main()
