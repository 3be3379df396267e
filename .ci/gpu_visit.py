#!/usr/bin/env python3
"""Tests and times sumout on this machine's GPU, most important first, and writes one report.

It is the `run` of a folder that `.ci/gpu-bundle` has made. Each part ends within eight minutes, and
a failure stops nothing. A later run of some parts keeps what the report says of the others.
"""

import argparse
import importlib.util
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PART_SECONDS = 450
BUDGET_MB = 512
# The workloads that can fill a card, each with its options, and the ratio that they aim at.
LARGE: dict[str, list[str]] = {
    "gmm": ["--points", "10000000"],
    **{name: [] for name in ("gmm_wide", "logistic", "hierarchy", "dmm")},
}
TARGET = 3.0
OTHERS = ["schools", "hmm", "lda", "hmm_long", "kalman", "vae", "conv_vae", "gp"]

Report = dict[str, Any]


@dataclass
class Part:
    """One part of the visit, with what it has found so far."""

    device: str
    programs: Path
    deadline: float
    lines: list[str] = field(default_factory=list)
    has_failed: bool = False

    def fail(self, cause: str) -> None:
        self.has_failed = True
        self.lines += ["", "FAILED:", "```text", cause[-4000:].strip(), "```", ""]

    def call(
        self, *command: object, seconds: float = math.inf
    ) -> tuple[str | None, str]:
        """Returns why a command has failed, if it has, and all that it has printed."""
        seconds = min(seconds, self.deadline - time.monotonic())
        if seconds <= 0:
            return "the part had no time left for it", ""
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        try:
            output, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return f"it was stopped after {seconds:.0f} s", process.communicate()[0]
        return (
            f"it ended with status {process.returncode}" if process.returncode else None
        ), output

    def test(self, program: str, *arguments: str) -> None:
        cause, output = self.call(
            self.programs / program, "--include-ignored", *arguments
        )
        result = next(
            (line for line in output.splitlines() if line.startswith("test result")), ""
        )
        self.lines.append(f"- `{' '.join([program, *arguments])}`: {cause or result}")
        if cause or " 0 passed" in result:
            self.fail(output)

    def measure(self, *command: object, seconds: float = math.inf) -> Report | str:
        """The line of JSON that a command prints, or why there is none."""
        cause, output = self.call(*command, seconds=seconds)
        lines = [line for line in output.splitlines() if line.startswith("{")]
        if cause or not lines:
            return f"{cause or 'it printed no result'}\n{output}"
        return json.loads(lines[-1])

    def time_ours(self, name: str, options: list[str], device: str) -> Report | str:
        elbo = self.programs / "elbo"
        return self.measure(
            elbo, name, *options, "--device", device, "--json", "--seconds", 2
        )

    def time_peer(self, name: str, options: list[str]) -> Report | str:
        """NumPyro's figures, or else Pyro's. A peer that fails is no failure of ours."""
        found = "no peer is installed"
        for peer in filter(importlib.util.find_spec, ["numpyro", "pyro"]):
            card = ["--torch-device", "cuda"] if self.device.startswith("cuda") else []
            command = [
                sys.executable,
                HERE / "peers/bench.py",
                peer,
                name,
                *options,
                *card,
            ]
            found = self.measure(*command, "--seconds", 2, seconds=60)
            if not isinstance(found, str):
                break
        return found

    def compare(self, workloads: dict[str, list[str]], target: float | None) -> None:
        # Ours come first, so that a slow peer cannot take their time.
        ours = {
            name: self.time_ours(name, own, self.device)
            for name, own in workloads.items()
        }
        self.lines += [
            "| Workload | Steps a second | First step | Peer | Ratio |",
            "|---" * 5 + "|",
        ]
        for name, own in ours.items():
            if isinstance(own, str):
                continue
            rate = own["steps_per_second"]
            theirs = self.time_peer(name, workloads[name])
            if isinstance(theirs, str):
                beside = f"{theirs.splitlines()[0]} |"
            else:
                ratio = rate / theirs["steps_per_second"]
                missed = f", short of {target:g}" if target and ratio < target else ""
                peer = f"{theirs['engine']} on {theirs['platform']}"
                beside = (
                    f"{theirs['steps_per_second']:.4g}, {peer} | {ratio:.2f}{missed}"
                )
            self.lines.append(
                f"| {name} | {rate:.4g} | {own['first_step_seconds']:.1f} s | {beside} |"
            )
        for name, own in ours.items():
            if isinstance(own, str):
                self.fail(f"{name}: {own}")


def conformance(part: Part) -> None:
    part.test("conformance")


def oracle(part: Part) -> None:
    part.test("oracle", "--skip", "enumeration")


def enumeration(part: Part) -> None:
    part.test("oracle", "enumeration")


def memory(part: Part) -> None:
    """Flat memory over 100,000 steps, and all else that a GPU promises."""
    part.test("gpu")


def full_size(part: Part) -> None:
    started = time.monotonic()
    options = [
        "--full-size",
        "--budget-mb",
        BUDGET_MB,
        "--steps",
        3,
        "--device",
        part.device,
    ]
    found = part.measure(part.programs / "dmm", *options, "--json")
    if isinstance(found, str):
        return part.fail(found)
    part.lines.append(
        f"- three steps in {time.monotonic() - started:.0f} s: `{json.dumps(found)}`"
    )
    if found["planned_peak_bytes"] > BUDGET_MB * 1e6 or found["loss"] is None:
        part.fail("it is over its budget, or its loss is not finite")


def large(part: Part) -> None:
    part.compare(LARGE, TARGET)


def models(part: Part) -> None:
    part.test("hard_use", "on_a_gpu")


def others(part: Part) -> None:
    part.compare({name: [] for name in OTHERS}, None)


def unfused(part: Part) -> None:
    """Burn's own backend, as a yardstick and as a second opinion on the first loss."""
    if not part.device.startswith("cuda"):
        part.lines.append("Only CUDA has this part.")
        return
    devices = [part.device, f"burn-{part.device}"]
    found = [
        part.measure(part.programs / "dmm", "--steps", 1, "--device", own, "--json")
        for own in devices
    ]
    found += [part.time_ours("gmm_wide", [], own) for own in devices]
    if causes := [own for own in found if isinstance(own, str)]:
        return part.fail("\n".join(causes))
    ours, theirs = (own["first_loss"] for own in found[:2])
    gain = found[2]["steps_per_second"] / found[3]["steps_per_second"]
    part.lines.append(f"- `dmm` starts at {ours}, and on Burn at {theirs}")
    part.lines.append(f"- fusion makes `gmm_wide` {gain:.1f} times as fast")
    if not abs(ours - theirs) <= 1e-3 * abs(theirs):
        part.fail("the two losses differ")


PARTS: dict[str, Callable[[Part], None]] = {
    run.__name__: run
    for run in (
        conformance,
        oracle,
        enumeration,
        memory,
        full_size,
        large,
        models,
        others,
        unfused,
    )
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"of {', '.join(PARTS)}; by default, all"
    )
    parser.add_argument(
        "--skip", action="append", default=[], help="a part to leave out"
    )
    parser.add_argument("--device", default=(HERE / "device").read_text().strip())
    parser.add_argument(
        "--out", type=Path, default=HERE, help="the folder for report.md"
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=PART_SECONDS,
        help="the most that one part may take",
    )
    args = parser.parse_args()
    if unknown := [name for name in args.parts + args.skip if name not in PARTS]:
        parser.error(
            f"no part is called {', '.join(unknown)}; there are {', '.join(PARTS)}"
        )
    return args


def describe_machine() -> str:
    if not shutil.which("nvidia-smi"):
        return f"{os.cpu_count()} cores"
    query = [
        "nvidia-smi",
        "--query-gpu=name,driver_version,memory.total",
        "--format=csv,noheader",
    ]
    cards = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return f"{os.cpu_count()} cores; {cards.strip()}"


def record(folder: Path, name: str, section: str) -> None:
    """Adds a part to the report, in place of any earlier run of it."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = folder / "report.json"
    sections = (json.loads(kept.read_text()) if kept.exists() else {}) | {name: section}
    kept.write_text(json.dumps(sections))
    each = [sections.get(own, f"## {own}: not run") for own in PARTS]
    (folder / "report.md").write_text(
        "\n\n".join([f"# sumout on {describe_machine()}", *each, ""])
    )


def main() -> None:
    args = parse()
    os.environ |= {
        "SUMOUT_TEST_DEVICE": args.device,
        "ORACLE_DIR": str(HERE / "oracle"),
    }
    # A machine without CUDA's toolkit may have NVRTC among Python's packages.
    found = [
        str(own.parent)
        for path in sys.path
        for own in Path(path).glob("nvidia/*/lib/libnvrtc.so*")
    ]
    libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *found[:1]])
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(libraries)

    failed = []
    with tempfile.TemporaryDirectory() as programs:
        with tarfile.open(HERE / "programs.tar.xz") as archive:
            archive.extractall(programs)
        for name in [own for own in args.parts or PARTS if own not in args.skip]:
            started = time.monotonic()
            part = Part(args.device, Path(programs), started + args.seconds)
            try:
                PARTS[name](part)
            except (OSError, ValueError, KeyError, TypeError) as error:
                part.fail(repr(error))
            verdict = "FAILED" if part.has_failed else "passed"
            title = f"## {name}: {verdict} on {args.device} in {time.monotonic() - started:.0f} s"
            section = "\n".join([title, "", *part.lines])
            print(section, end="\n\n", flush=True)
            record(args.out, name, section)
            failed += [name] * part.has_failed
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
