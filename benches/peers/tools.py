"""Installs, builds and calls the programs that `compare.py` compares."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

PEERS = Path(__file__).resolve().parent
ROOT = PEERS.parent.parent
HOME = ROOT / "target/peers"
DATA = HOME / "workloads"

Report = dict[str, Any]


def lines_of(*command: object) -> list[str]:
    parts = [str(part) for part in command]
    output = subprocess.run(parts, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    return output.stdout.splitlines()


def last_line(*command: object) -> Report:
    return json.loads(lines_of(*command)[-1])


def install_python_peers() -> Path:
    python = HOME / "venv/bin/python"
    lines_of(sys.executable, "-m", "venv", HOME / "venv")
    lines_of(python, "-m", "pip", "install", "--quiet", "-r", PEERS / "requirements.txt")
    return python


def install_cmdstan() -> Path | None:
    """A conda environment with CmdStan, unless there is no `micromamba` to make one."""
    prefix = HOME / "cmdstan"
    if not (prefix / "bin/cmdstan").is_dir():
        if not shutil.which("micromamba"):
            return None
        lines_of("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "cmdstan=2.39")
    return prefix


def build(bench: str, features: list[str]) -> Path:
    command = ["cargo", "bench", "--bench", bench, "--no-run", "--features", ",".join(features)]
    messages = map(json.loads, lines_of(*command, "--message-format", "json"))
    return Path(next(message["executable"] for message in messages if message.get("executable")))
