"""The further workloads in NumPyro, with discrete sites summed out by hand."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import factor, sample
from numpyro.infer import SVI, Trace_ELBO
from numpyro.optim import Adam
from numpyro_parts import mean_field, sample_array


def tracker(y, seen):
    memory = sample("memory", dist.Beta(5, 2))
    shock = sample("shock", dist.LogNormal(-1, 1))
    noise = sample("noise", dist.LogNormal(0, 1))

    def step(state, today):
        mean, variance = state
        value, is_seen = today
        total = variance + noise**2
        gain = is_seen * variance / total
        corrected = mean + gain * (value - mean)
        return (memory * corrected, memory**2 * (1 - gain) * variance + shock**2), (mean, total)

    _, (means, totals) = jax.lax.scan(step, (0.0, 1.0), (y, seen))
    factor("y", (seen * dist.Normal(means, jnp.sqrt(totals)).log_prob(y)).sum())


def epidemic(y):
    contact = sample("contact", dist.LogNormal(-1, 0.2))
    onset = sample("onset", dist.LogNormal(-1, 0.2))
    recovery = sample("recovery", dist.LogNormal(-2, 0.2))

    def step(state, _):
        well, exposed, ill = state
        infected = 0.1 * contact * well * ill
        sickened = 0.1 * onset * exposed
        ill = ill + sickened - 0.1 * recovery * ill
        return (well - infected, exposed + infected - sickened, ill), ill

    _, ill = jax.lax.scan(step, (0.99, 0.005, 0.005), length=len(y))
    sample("y", dist.Poisson(1000 * ill + 1), obs=y)


def classifier(x, y):
    lower = sample_array("lower", dist.Normal(0, 0.3), 16, 24)
    offsets = sample_array("offsets", dist.Normal(0, 1), 24)
    upper = sample_array("upper", dist.Normal(0, 0.3), 24)
    sample("y", dist.Bernoulli(logits=jax.nn.relu(x @ lower + offsets) @ upper), obs=y)


def adstock(spend, y):
    decay = sample_array("decay", dist.Beta(2, 2), 6)
    half = sample_array("half", dist.LogNormal(0, 0.5), 6)
    effect = sample_array("effect", dist.HalfNormal(1), 6)
    noise = sample("noise", dist.LogNormal(0, 1))

    def step(stock, spent):
        stock = decay * stock + spent
        return stock, stock

    _, stock = jax.lax.scan(step, jnp.zeros(6), spend)
    sample("y", dist.Normal((stock / (stock + half)) @ effect, noise), obs=y)


def grades(x, y):
    w = sample_array("w", dist.Normal(0, 1), 8)
    lowest = sample("lowest", dist.Normal(-1.5, 1))
    gap = sample("gap", dist.LogNormal(0, 0.5))
    sample("y", dist.OrderedLogistic(x @ w, lowest + gap * jnp.arange(4)), obs=y)


def matches(host, guest, y):
    spread = sample("spread", dist.HalfNormal(1))
    advantage = sample("advantage", dist.Normal(0, 1))
    skill = spread * sample_array("skill", dist.Normal(0, 1), 400)
    sample("y", dist.Bernoulli(logits=advantage + skill[host] - skill[guest]), obs=y)


def outliers(x, y):
    w = sample_array("w", dist.Normal(0, 1), 5)
    noise = sample("noise", dist.LogNormal(0, 1))
    share = sample("share", dist.Beta(2, 10))
    ordinary = jnp.log1p(-share) + dist.Normal(x @ w, noise).log_prob(y)
    stray = jnp.log(share) + dist.Normal(0, 10).log_prob(y)
    factor("y", jnp.logaddexp(ordinary, stray).sum())


def claims(x, region, y):
    w = sample_array("w", dist.Normal(0, 0.5), 6)
    risk = sample_array("risk", dist.Normal(0, 0.5), 200)
    gate = sample("gate", dist.Beta(2, 2))
    sample("y", dist.ZeroInflatedPoisson(gate, jnp.exp(x @ w + risk[region])), obs=y)


def factors(y):
    scores = sample_array("scores", dist.Normal(0, 1), 1500, 5)
    loadings = sample_array("loadings", dist.Normal(0, 1), 40, 5)
    noise = sample_array("noise", dist.LogNormal(0, 0.5), 40)
    sample("y", dist.Normal(scores @ loadings.T, noise), obs=y)


def seasons(time, basis, y):
    bends = sample_array("bends", dist.Laplace(0, 0.5), 25)
    amplitudes = sample_array("amplitudes", dist.Normal(0, 1), 20)
    noise = sample("noise", dist.HalfNormal(1))
    since = jnp.maximum(time[:, None] - jnp.arange(25) / 25, 0)
    sample("y", dist.StudentT(4, (1 + since @ bends) * (1 + basis @ amplitudes), noise), obs=y)


def inference(name: str) -> SVI:
    model = globals()[name]
    return SVI(model, mean_field(model), Adam(1e-3), Trace_ELBO())
