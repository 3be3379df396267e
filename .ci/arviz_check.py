"""Runs the book's Python on the store that `hierarchy` wrote, and checks what ArviZ sees."""

import json
from pathlib import Path
from typing import Any

chapter = (Path(__file__).parent.parent / "book/src/sampling.md").read_text()
scope: dict[str, Any] = {}
exec(chapter.split("```python")[1].split("```")[0], scope)  # noqa: S102

run = scope["run"]
ours = json.loads(Path("run.json").read_text())
assert run.posterior["b1"].dims == ("chain", "draw", "level1")
assert dict(run.sample_stats["diverging"].sizes) == {"chain": 2, "draw": 50}
assert run.sample_stats["diverging"].dtype == bool
assert run.sample_stats["tree_depth"].min() >= 1
assert abs(ours["eps"] - 0.5) < 0.02
assert abs(float(run.posterior["eps"].mean()) - ours["eps"]) < 1e-6
summary = scope["arviz"].summary(run.posterior.to_dataset(), var_names=["eps"])
assert abs(float(summary["mean"].iloc[0]) - ours["eps"]) < 0.01
