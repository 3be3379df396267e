"""The further workloads in NumPyro, with discrete sites summed out by hand."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.nn import log_sigmoid, logsumexp
from numpyro import factor, sample
from numpyro.infer import SVI, Trace_ELBO
from numpyro.optim import Adam
from numpyro_parts import linear, mean_field, point, sample_array


def kalman(y):
    drift = sample("drift", dist.LogNormal(-1, 1))
    noise = sample("noise", dist.LogNormal(0, 1))

    def step(state, seen):
        level, variance = state
        prior = variance + drift**2
        total = prior + noise**2
        gain = prior / total
        return (level + gain * (seen - level), (1 - gain) * prior), (level, total)

    _, (levels, totals) = jax.lax.scan(step, (0.0, 10.0), y)
    sample("y", dist.Normal(levels, jnp.sqrt(totals)), obs=y)


def predators(hares, lynxes):
    names = ["birth", "hunting", "death", "feeding"]
    birth, hunting, death, feeding = (sample(name, dist.LogNormal(0, 0.3)) for name in names)
    noise = sample("noise", dist.LogNormal(-1, 1))

    def slopes(prey, hunters):
        return birth - hunting * jnp.exp(hunters), feeding * jnp.exp(prey) - death

    def step(state, _):
        first = slopes(*state)
        second = slopes(state[0] + 0.01 * first[0], state[1] + 0.01 * first[1])
        state = state[0] + 0.02 * second[0], state[1] + 0.02 * second[1]
        return state, state

    _, path = jax.lax.scan(step, (0.5, 0.0), length=len(hares))
    sample("hares", dist.Normal(path[0], noise), obs=hares)
    sample("lynxes", dist.Normal(path[1], noise), obs=lynxes)


def network(x, y):
    noise = sample("noise", dist.LogNormal(0, 1))
    hidden = jnp.tanh(linear("upper", jnp.tanh(linear("lower", x, 32)), 32))
    sample("y", dist.Normal(linear("mean", hidden, 1)[:, 0], noise), obs=y)


def smoothing(y):
    pull = sample_array("pull", dist.Beta(2, 2), 200)
    turn = sample_array("turn", dist.Beta(2, 8), 200)
    noise = sample_array("noise", dist.LogNormal(0, 1), 200)

    def step(state, seen):
        level, trend = state
        expected = level + 0.9 * trend
        surprise = pull * (seen - expected)
        return (expected + surprise, 0.9 * trend + turn * surprise), expected

    _, expected = jax.lax.scan(step, (jnp.zeros(200), jnp.zeros(200)), y.T)
    sample("y", dist.Normal(expected, noise), obs=y.T)


def abilities(y):
    ability = sample_array("ability", dist.Normal(0, 1), 2000)
    difficulty = sample_array("difficulty", dist.Normal(0, 2), 50)
    sharpness = sample_array("sharpness", dist.LogNormal(0, 0.5), 50)
    sample("y", dist.Bernoulli(logits=sharpness * (ability[:, None] - difficulty)), obs=y)


def choices(x, y):
    w = sample_array("w", dist.Normal(0, 1), 20, 10)
    sample("y", dist.Categorical(logits=x @ w), obs=y)


def survival(x, days, died):
    w = sample_array("w", dist.Normal(0, 1), 10)
    shape = sample("shape", dist.LogNormal(0, 0.5))
    log_exposure = shape * jnp.log(days) + x @ w
    log_hazard = jnp.log(shape) + log_exposure - jnp.log(days)
    factor("outcome", (died * log_hazard - jnp.exp(log_exposure)).sum())


def ratings(viewer, film, y):
    tastes = sample_array("tastes", dist.Normal(0, 1), 2000, 8)
    traits = sample_array("traits", dist.Normal(0, 1), 500, 8)
    noise = sample("noise", dist.LogNormal(0, 1))
    sample("y", dist.Normal((tastes[viewer] * traits[film]).sum(1), noise), obs=y)


def symptoms(y):
    shares = sample("shares", dist.Dirichlet(jnp.full(5, 2.0)))
    chances = sample_array("chances", dist.Beta(2, 2), 5, 20)
    # One matrix product serves the signs that are present and those that are not.
    offsets = jnp.log(shares) + jnp.log1p(-chances).sum(1)
    log_odds = jnp.log(chances) - jnp.log1p(-chances)
    factor("y", logsumexp(offsets[:, None] + log_odds @ y.T, 0).sum())


def occupancy(trees, gusts, y):
    names = ["base", "cover", "sight", "wind"]
    base, cover, sight, wind = (sample(name, dist.Normal(0, 1.5)) for name in names)
    logits = base + cover * trees
    there = log_sigmoid(logits) + dist.Bernoulli(logits=sight + wind * gusts).log_prob(y).sum(1)
    absent = log_sigmoid(-logits) + dist.Bernoulli(logits=-4.6).log_prob(y).sum(1)
    factor("y", jnp.logaddexp(there, absent).sum())


def inference(name: str) -> SVI:
    model = globals()[name]
    guide = point(model) if name == "symptoms" else mean_field(model)
    return SVI(model, guide, Adam(1e-3), Trace_ELBO())
