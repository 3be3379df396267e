"""Has ArviZ, of either major version, read the stores in the folder that this runs in.

`stores_for_python`, in tests/kept, writes three of them, and the example `hierarchy` a fourth.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import xarray

matplotlib.use("Agg")

chapter = (Path(__file__).parent.parent / "book/src/arviz.md").read_text()
scope: dict[str, Any] = {}
exec(chapter.split("```python")[1].split("```")[0], scope)  # noqa: S102
arviz = scope["arviz"]
load = scope["load"]
IS_OLD = arviz.__version__.startswith("0.")
GROUPS = ["log_likelihood", "posterior_predictive", "prior", "prior_predictive"]
GROUPS += ["observed_data", "constant_data"]


def check_store(name: str, ours: list[float]) -> None:
    run = load(f"{name}.zarr")
    assert all(len(run[group].data_vars) > 0 for group in GROUPS)
    assert list(run["posterior"].data_vars) == ["slope", "level", "noise", "busy"]
    assert list(run["prior"]["shops"].values) == ["west", "Köln", "east"]
    assert "level[Köln]" in arviz.summary(run).index

    loo = arviz.loo(run, var_name="y", reff=1.0)
    theirs = [loo.elpd_loo, loo.se, loo.p_loo] if IS_OLD else [loo.elpd, loo.se, loo.p]
    if not IS_OLD:
        # Its variance of the units is over n - 1, where ours and that of 0.23 are over n.
        theirs[1] *= np.sqrt(1 - 1 / loo.n_data_points)
    assert np.allclose(theirs, ours, rtol=1e-3), (name, theirs, ours)

    arviz.plot_trace(run)
    for site in ("y", "calls"):
        if IS_OLD:
            arviz.plot_ppc(run, var_names=site, num_pp_samples=10)
        else:
            arviz.plot_ppc_dist(run, var_names=site, num_samples=10)
    with tempfile.TemporaryDirectory() as folder:
        run.to_netcdf(f"{folder}/run.nc")
        again = arviz.from_netcdf(f"{folder}/run.nc")
        assert np.array_equal(again["posterior"]["level"], run["posterior"]["level"])


def check_streamed_draws() -> None:
    run = xarray.open_datatree("hierarchy.zarr", engine="zarr")
    ours = json.loads(Path("hierarchy.json").read_text())
    assert run.posterior["b1"].dims == ("chain", "draw", "level1")
    assert dict(run.sample_stats["diverging"].sizes) == {"chain": 2, "draw": 50}
    assert run.sample_stats["diverging"].dtype == bool
    assert run.sample_stats["tree_depth"].min() >= 1
    assert abs(ours["eps"] - 0.5) < 0.02
    assert abs(float(run.posterior["eps"].mean()) - ours["eps"]) < 1e-6
    with tempfile.TemporaryDirectory() as folder:
        run.to_netcdf(f"{folder}/run.nc")


scores = json.loads(Path("loo.json").read_text())
for store, score in scores.items():
    check_store(store, score)
ranking = arviz.compare({name: load(f"{name}.zarr") for name in ("tight", "run")}, var_name="y")
assert list(ranking.index) == ["run", "tight"], ranking
check_streamed_draws()
print(f"ArviZ {arviz.__version__} reads every store")
