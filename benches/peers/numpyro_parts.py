"""Pieces of NumPyro models and guides, which `check_numpyro.py` can put in sumout's terms."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import autoguide, init_to_median


def point(model: Callable) -> autoguide.AutoGuide:
    return autoguide.AutoDelta(model, init_loc_fn=init_to_median)


def mean_field(model: Callable) -> autoguide.AutoGuide:
    return autoguide.AutoNormal(model, init_loc_fn=init_to_median)


def full_normal(model: Callable) -> autoguide.AutoGuide:
    return autoguide.AutoMultivariateNormal(model, init_loc_fn=init_to_median)


def sample_array(name: str, each: dist.Distribution, *shape: int) -> jax.Array:
    return numpyro.sample(name, each.expand(shape).to_event(len(shape)))


def linear(name: str, x: jax.Array, outputs: int) -> jax.Array:
    """A layer like sumout's `Linear`, but for a weight that has a row for each input."""
    inputs = x.shape[-1]

    def start(key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, (inputs, outputs), minval=-1) / inputs**0.5

    weight = numpyro.param(f"{name}.weight", start)
    return x @ weight + numpyro.param(f"{name}.bias", jnp.zeros(outputs))


def forward(moves: jax.Array, log_emissions: jax.Array) -> jax.Array:
    """The log evidence of Markov chains that leave state 0, with time first and states last.

    It carries weights and not their logarithms, and leaves what it can outside the loop.
    """
    top = jax.lax.stop_gradient(log_emissions.max(-1, keepdims=True))

    def step(weights, emission):
        weights = weights @ moves * emission
        total = weights.sum(-1, keepdims=True)
        return weights / total, total

    start = jnp.zeros(log_emissions.shape[1:]).at[..., 0].set(1)
    _, totals = jax.lax.scan(step, start, jnp.exp(log_emissions - top))
    return (jnp.log(totals) + top).sum()
