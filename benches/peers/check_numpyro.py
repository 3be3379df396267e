"""Saves NumPyro's parameters under sumout's names, and prints its loss there.

Run it as `python check_numpyro.py garch FILE`.
"""

import json
import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from networks_numpyro import in_our_layout
from numpyro.distributions import biject_to, constraints
from numpyro.infer.autoguide import AutoDelta, AutoMultivariateNormal
from numpyro_models import Run
from safetensors.numpy import save_file
from sets import SET_OF
from workloads import load

DRAWS = 100
# Some steps first, since a wrong term could hide behind the zeros of a start.
STEPS = 30

Parameters = dict[str, jax.Array]


def unit_rows(raw: jax.Array) -> jax.Array:
    unscaled = jnp.tril(raw, -1) + jnp.eye(raw.shape[-1])
    return unscaled / jnp.linalg.norm(unscaled, axis=-1, keepdims=True)


def our_map(support: constraints.Constraint, value: jax.Array) -> tuple[Callable, jax.Array]:
    """The map by which sumout reaches `support`, and the numbers that it takes to `value`."""
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    if support is constraints.simplex:
        return jax.nn.softmax, jnp.log(value)
    if support is constraints.corr_cholesky:
        return unit_rows, value / jnp.diagonal(value, axis1=-2, axis2=-1)[..., None]
    transform = biject_to(support)
    return transform, transform.inv(value)


def gradient_norm(guide: AutoDelta, loss: Callable, parameters: Parameters) -> float:
    """The norm of the gradient, in the unconstrained numbers that sumout moves."""
    squares = 0.0
    for name, slope in jax.jit(jax.grad(loss))(parameters, jax.random.key(0)).items():
        site = guide.prototype_trace[name.removesuffix("_auto_loc")]
        constrain, raw = our_map(site["fn"].support, parameters[name])
        (raw_slope,) = jax.vjp(constrain, raw)[1](slope)
        squares += np.square(np.asarray(raw_slope, float)).sum()
    return float(squares**0.5)


def blocks(guide: AutoMultivariateNormal, parameters: Parameters) -> Parameters:
    """A full normal, as sumout holds it: a block of the Cholesky factor for each pair of sites."""
    loc = parameters["auto_loc"]
    scale = jnp.diagonal(parameters["auto_scale_tril"])
    relative = jnp.tril(parameters["auto_scale_tril"] / scale[:, None], -1)
    places = guide._unpack_latent(jnp.arange(len(loc)))
    ours: Parameters = {}
    for site, rows in places.items():
        ours[f"{site}.loc"] = loc[rows]
        ours[f"{site}.scale"] = scale[rows]
        for source, columns in places.items():
            if columns.min() < rows.max():
                ours[f"{site}.on.{source}"] = relative[rows][..., columns]
    return ours


def our_parameters(workload: str, guide: Callable, parameters: Parameters) -> Parameters:
    if SET_OF[workload] == "networks":
        return {name: in_our_layout(name, value) for name, value in parameters.items()}
    if isinstance(guide, AutoMultivariateNormal):
        return blocks(guide, parameters)
    if isinstance(guide, AutoDelta):
        return {name.removesuffix("_auto_loc"): value for name, value in parameters.items()}
    return {
        name.replace("_auto_", "."): value.T if name.endswith(".weight") else value
        for name, value in parameters.items()
    }


def main(workload: str, file: str) -> None:
    run = Run(workload, load(workload))
    run.take(STEPS)
    svi = run.svi
    parameters = svi.get_params(run.state)
    ours = our_parameters(workload, svi.guide, parameters)
    save_file({name: np.array(value, order="C") for name, value in ours.items()}, file)

    @jax.jit
    def loss(parameters: Parameters, key: jax.Array) -> jax.Array:
        return svi.loss.loss(key, parameters, svi.model, svi.guide, **run.arrays)

    is_point = isinstance(svi.guide, AutoDelta)
    keys = jax.random.split(jax.random.key(1), 1 if is_point else DRAWS)
    losses = np.array([float(loss(parameters, key)) for key in keys])
    report = {"is_point": is_point, "loss": losses.mean()}
    if is_point:
        report["gradient_norm"] = gradient_norm(svi.guide, loss, parameters)
    else:
        report["standard_error"] = losses.std(ddof=1) / DRAWS**0.5
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
