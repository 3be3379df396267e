"""Installs the peers, checks that they do sumout's work, times all, and prints the ratios."""

import argparse
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "benches/peers"
HOME = ROOT / "target/peers"
DATA = HOME / "workloads"

# The ratio to reach; then the arithmetic and the bytes of data that no step could avoid.
WORKLOADS: dict[str, tuple[float, float, float]] = {
    "schools": (5, 0, 0),
    "gmm": (12, 20_000 * (2 * 22 + 14), 20_000 * 4),
    "gmm_wide": (6, 200_000 * 16 * (8 * 8 + 14), 200_000 * 8 * 4),
    "hmm": (4, 229 * 129 * 16 * (51 * 4 + 16 * 6 + 14), 229 * 129 * 51 * 4),
    "lda": (8, 64_000 * (8 * 6 + 14), 64_000 * 4),
    "logistic": (2, 100_000 * (54 * 4 + 28), 100_000 * 55 * 4),
    "hierarchy": (10, 2_100_000 * 8 + 163_517 * 150, 2_100_000 * 12 + 163_517 * 28),
    "dmm": (2, 3200 * 6 * 279_808, 279_808 * 12),
}

Report = dict[str, Any]


def last_line(*command: object) -> Report:
    output = subprocess.run(
        [str(part) for part in command], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    )
    return json.loads(output.stdout.splitlines()[-1])


def install() -> Path:
    subprocess.run([sys.executable, "-m", "venv", HOME / "venv"], check=True)
    python = HOME / "venv/bin/python"
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", "-r", PEERS / "requirements.txt"], check=True
    )
    return python


def build(features: str) -> Path:
    command = [
        "cargo",
        "bench",
        "--bench",
        "elbo",
        "--no-run",
        "--features",
        features,
        "--message-format",
        "json",
    ]
    lines = subprocess.run(
        command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()
    return Path(
        next(
            message["executable"] for message in map(json.loads, lines) if message.get("executable")
        )
    )


def check(python: Path, elbo: Path, name: str) -> None:
    start = DATA / f"{name}.start.safetensors"
    theirs = last_line(python, PEERS / "check.py", name, start)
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
        f"{name}: loss {ours['loss']:.7g} here and {theirs['loss']:.7g} in Pyro; {found}",
        flush=True,
    )
    if not same:
        sys.exit(f"`{name}` does not do the same work as in Pyro")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--python", type=Path, help="an interpreter that has the peers already")
    parser.add_argument(
        "--device", default="cpu", help="for wgpu or cuda, with JAX installed for the same card"
    )
    parser.add_argument("--ndarray", action="store_true", help="time burn-ndarray too")
    parser.add_argument("--points", type=int, default=20_000, help="the size of `gmm`")
    args = parser.parse_args()

    python = args.python or install()
    features = [args.device.split(":")[0]] * (args.device != "cpu") + [
        "burn-ndarray"
    ] * args.ndarray
    elbo = build(",".join(features))
    subprocess.run([python, PEERS / "workloads.py", DATA, str(args.points)], check=True)
    for name in args.workloads if args.points == 20_000 else []:
        check(python, elbo, name)

    # A shared machine has slow spells, which would flatter the share of its limit.
    trials = [last_line(python, PEERS / "limits.py") for _ in range(8)]
    limits = {key: max(trial[key] for trial in trials) for key in ("flops", "bytes")}
    gigaflops = limits["flops"] / 1e9
    gigabytes = limits["bytes"] / 1e9
    print(f"\nThe machine: {gigaflops:.0f} GFLOP/s and {gigabytes:.0f} GB/s\n")
    print(
        "| Workload | Steps/s | Fastest peer | Ratio | Target | burn-ndarray "
        "| Of the limit | First step | Sooner | Peak | Leaner |"
    )
    print("|---" * 11 + "|")
    for name in args.workloads:
        engines = ["numpyro"] + ["jax"] * name.startswith("gmm") + ["pyro"] * (args.device == "cpu")
        peers = [
            last_line(python, PEERS / "bench.py", peer, name, "--points", args.points)
            for peer in engines
        ]
        ours = last_line(elbo, name, "--data", DATA, "--device", args.device, "--json")
        burn = (
            last_line(elbo, name, "--data", DATA, "--device", "ndarray", "--json")
            if args.ndarray
            else None
        )
        rate = ours["steps_per_second"]
        fastest = max(peers, key=lambda peer: peer["steps_per_second"])
        peer_rate = fastest["steps_per_second"]
        burn_rate = burn["steps_per_second"] if burn else None
        target, flops, size = WORKLOADS[name]
        share, bound = max(
            (rate * flops / limits["flops"], "arithmetic"),
            (rate * size / limits["bytes"], "memory"),
        )
        cells = [
            f"`{name}`",
            f"{rate:,.{int(rate < 100)}f}",
            f"{peer_rate:,.{int(peer_rate < 100)}f} ({fastest['engine']})",
            f"{rate / peer_rate:.1f}×",
            f"{target}×",
            f"{burn_rate:,.{2 * int(burn_rate < 100)}f}" if burn else "",
            f"{share:.0%} ({bound})" if flops else "",
            f"{ours['first_step_seconds'] * 1e3:.0f} ms",
            f"{peers[0]['first_step_seconds'] / ours['first_step_seconds']:,.0f}×",
            f"{ours['peak_rss_bytes'] / 1e6:.0f} MB",
            f"{min(peer['peak_rss_bytes'] for peer in peers) / ours['peak_rss_bytes']:.1f}×",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
