"""A Kalman filter and a mixed model from statsmodels, on small seeded data.

Each case has its data, a `position`, and the `log_likelihood` there with its `gradient` by central
differences. Scales appear in a position by their logarithms.

* `structural`: a level, a slope, a season of four steps and one regressor. The state before the
  first step is normal around 0, with a variance of 9 for each number. The position is the scales of
  the noise, level, slope and season, and then the coefficient.
* `two_series`: x' = A x + noise of covariance Q, from x = 0, and y = H x + noise, with gaps in either
  series or in both. The position is A by rows, and then the scale of the noise of y.
* `mixed`: correlated intercepts and slopes for schools, and an intercept for each class within one.
  The position is the two fixed effects, the lower Cholesky factor of the schools' covariance by
  rows, the classes' scale, and the logarithm of the noise. Factor and scale are in units of the
  noise, which is at its maximum given the rest, as statsmodels has it.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.typing import NDArray
from statsmodels.regression.mixed_linear_model import MixedLMParams, MixedLMResults
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

Array = NDArray[np.float64]
Case = dict[str, Any]

AHEAD = 6


def scored(log_likelihood: Callable[[Array], float], position: Array) -> Case:
    def slope(step: Array) -> float:
        a, b, c, d = (log_likelihood(position + times * step) for times in (-2, -1, 1, 2))
        return (a - 8 * b + 8 * c - d) / 12e-3

    gradient = [slope(step) for step in 1e-3 * np.eye(len(position))]
    return {"position": position, "log_likelihood": log_likelihood(position), "gradient": gradient}


def structural(rng: np.random.Generator) -> Case:
    steps = 60
    x = rng.normal(size=steps + AHEAD).round(2)
    y = np.cumsum(rng.normal(0.1, 0.4, steps)) + np.resize([1.0, -0.5, -1.5, 1.0], steps)
    y = (y + 0.7 * x[:steps] + rng.normal(0.0, 0.5, steps)).round(2)
    y[[0, 17, 18, 19, 20, 41, steps - 1]] = np.nan

    def smooth(position: Array) -> Any:
        model = sm.tsa.UnobservedComponents(y, "local linear trend", seasonal=4, exog=x[:steps])
        parameters = np.append(np.exp(2 * position[:4]), position[4])
        model.update(parameters)
        moves, mixing = model["transition"], model["selection"]
        first = 9.0 * moves @ moves.T + mixing @ model["state_cov"] @ mixing.T
        model.initialize_known(np.zeros(5), first)
        model.loglikelihood_burn = 0
        return model.smooth(parameters)

    position = np.array([-0.6, -1.0, -3.0, -1.5, 0.6])
    result = smooth(position)
    forecast = result.get_forecast(AHEAD, exog=x[steps:])
    return scored(lambda at: smooth(at).llf, position) | {
        "x": x[:steps],
        "y": y,
        "level_mean": result.smoothed_state[0],
        "level_variance": result.smoothed_state_cov[0, 0],
        "season_mean": result.smoothed_state[2],
        "future_x": x[steps:],
        "forecast_mean": forecast.predicted_mean,
        "forecast_variance": forecast.var_pred_mean,
    }


def two_series(rng: np.random.Generator) -> Case:
    y = np.cumsum(rng.normal(size=(40, 2)), axis=0).round(2)
    y[rng.random(y.shape) < 0.25] = np.nan
    loadings = rng.normal(size=(2, 3)).round(2)
    root = rng.normal(size=(3, 3)).round(1)
    covariance = root @ root.T + 0.5 * np.eye(3)

    def smooth(position: Array) -> Any:
        model = KalmanSmoother(2, 3, tolerance=0.0)
        model.bind(y)
        model["design"] = loadings
        model["obs_cov"] = np.exp(2 * position[9]) * np.eye(2)
        model["transition"] = position[:9].reshape(3, 3)
        model["selection"] = np.eye(3)
        model["state_cov"] = covariance
        model.initialize_known(np.zeros(3), covariance)
        return model.smooth()

    position = np.append(0.6 * np.eye(3) + rng.normal(0.0, 0.25, (3, 3)).round(2), -0.4)
    result = smooth(position)
    return scored(lambda at: smooth(at).llf, position) | {
        "y": y,
        "loadings": loadings,
        "covariance": covariance,
        "state_mean": result.smoothed_state.T,
        "state_variance": np.diagonal(result.smoothed_state_cov),
    }


def mixed(rng: np.random.Generator) -> Case:
    parent = np.repeat(np.arange(8), 3)
    own = np.concatenate([np.arange(24), rng.integers(24, size=126)])
    school = parent[own]
    x = rng.normal(size=len(own)).round(2)
    y = 1.0 + rng.normal(size=8)[school] + rng.normal(-0.5, 0.6, 8)[school] * x
    y = (y + rng.normal(0.0, 0.5, 24)[own] + rng.normal(0.0, 0.8, len(own))).round(2)
    table = pd.DataFrame({"x": x, "y": y, "school": school, "own": own})
    model = sm.MixedLM.from_formula(
        "y ~ x", table, groups="school", re_formula="~x", vc_formula={"own": "0 + C(own)"}
    )
    model.reml, model.cov_pen, model.fe_pen = False, None, None

    def parameters(position: Array) -> MixedLMParams:
        factor = np.array([[position[2], 0.0], position[3:5]])
        return MixedLMParams.from_components(position[:2], factor @ factor.T, vcomp=position[5:] ** 2)

    position = np.array([0.8, -0.3, 1.1, 0.4, 0.7, 0.6])
    case = scored(lambda at: model.loglike(parameters(at), profile_fe=False), position)
    at = parameters(position)
    variance = model.get_scale(at.fe_params, at.cov_re, at.vcomp)
    result = MixedLMResults(model, at.get_packed(use_sqrt=False, has_fe=True), None)
    result.fe_params, result.scale = at.fe_params, variance
    result.cov_re, result.vcomp = variance * at.cov_re, variance * at.vcomp
    result.k_fe, result.k_re, result.k_vc = 2, 2, 1
    return case | {
        "position": np.append(position, 0.5 * np.log(variance)),
        "gradient": [*case["gradient"], 0.0],
        "x": x,
        "y": y,
        "class": own,
        "parent": parent,
        "school_mean": [own.to_numpy()[:2] for own in result.random_effects.values()],
        "school_variance": [np.diag(own)[:2] for own in result.random_effects_cov.values()],
    }


def plain(case: Case) -> Case:
    """With lists for arrays, and null for a gap."""
    return {name: np.where(np.isnan(x), None, x).tolist() for name, x in case.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write reference values for normal integrals.")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    document = {make.__name__: plain(make(rng)) for make in (structural, two_series, mixed)}
    args.out.write_text(json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n")


if __name__ == "__main__":
    main()
