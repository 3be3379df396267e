"""The checks of the released API that `tests/released_api` cannot make by itself.

The root package always enables `ndarray`, `plots` and `progress`, so an item that came to need one
more feature would still pass there. This compiles the same files against `sumout` with no feature
and with each alone, then checks the examples' flags. Like that test, it is only ever added to.

Usage: released_api.py [items] [flags]
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "tests" / "released_api"
# These run a fit or cargo, so `cargo test` is their place.
NOT_DECLARATIONS = {"main", "checks", "defaults", "features"}
# The features of devices add no items, so `features.rs` covers them.
FEATURE_SETS: list[set[str]] = [
    set(),
    {"ndarray"},
    {"nuts"},
    {"plots"},
    {"progress"},
    {"nuts", "progress"},
]

# `name` is a switch, `name=` takes a value, and `name=default` has that default.
COMMON_FLAGS = "seed=0 threads=0 device=cpu json"
FLAGS: dict[str, str] = {
    "bilstm": "steps=300 full-size",
    "dmm": "steps=300 full-size budget-mb=",
    "gmm": "points=20000 components=2 steps=100000 data= column= decimal-comma= checkpoint= plots=",
    "hierarchy": "method=advi rows=2100000 leaves= levels=5 steps=2000 tune=500 draws=300 chains=1"
    " out= keep-means loo",
    "hmm": "steps=500",
    "lda": "steps=3000",
    "regression": "steps=4000 checkpoint=",
    "vae": "steps=2000",
    "variable_batch": "steps=5000",
}


def run(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def artifacts(*arguments: str) -> dict[str, Path]:
    """Runs cargo, and returns the file that it made for each target."""
    output = run("cargo", *arguments, "--locked", "--message-format=json-render-diagnostics")
    messages = [json.loads(line) for line in output.splitlines()]
    return {
        message["target"]["name"]: Path(message["filenames"][0])
        for message in messages
        if message["reason"] == "compiler-artifact"
    }


def features_needed(file: Path) -> set[str]:
    """`with_nuts_and_progress.rs` needs `nuts` and `progress`."""
    if not file.stem.startswith("with_"):
        return set()
    return set(file.stem.removeprefix("with_").split("_and_"))


def check_items(features: set[str]) -> None:
    built = artifacts("check", "--package", "sumout", "--features", ",".join(sorted(features)))
    source = f'#![allow(dead_code)]\n#[macro_use] #[path = "{TESTS}/checks.rs"] mod checks;\n'
    for file in sorted(TESTS.glob("*.rs")):
        if file.stem not in NOT_DECLARATIONS and features_needed(file) <= features:
            source += f'#[path = "{file}"] mod {file.stem};\n'
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder) / "released.rs"
        root.write_text(source)
        command = ["rustc", str(root), "--edition=2024", "--crate-type=lib", "--emit=metadata"]
        command += ["--out-dir", folder, "-L", f"dependency={built['sumout'].parent}"]
        for crate in ["sumout", *(features & {"ndarray"})]:
            command += ["--extern", f"{crate}={built[crate]}"]
        run(*command)
    print(f"the items are there with the features {sorted(features)}", flush=True)


def check_flags(example: str, program: Path) -> None:
    usage = run(str(program), "-h")
    for flag in f"{FLAGS[example]} {COMMON_FLAGS}".split():
        name, takes_value, default = flag.partition("=")
        pattern = rf"--{name} <" if takes_value else rf"--{name}(  |$)"
        if default:
            pattern += rf".*\[default: {default}\]"
        assert re.search(pattern, usage, re.MULTILINE), f"{example} lacks --{flag}:\n{usage}"


def check_all_items() -> None:
    for feature_set in FEATURE_SETS:
        check_items(feature_set)


def check_all_flags() -> None:
    features = "sumout-workspace/nuts"
    programs = artifacts("build", "--workspace", "--examples", "--features", features)
    for example in FLAGS:
        check_flags(example, programs[example])
    print("the examples have their flags")


PARTS = {"items": check_all_items, "flags": check_all_flags}
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
