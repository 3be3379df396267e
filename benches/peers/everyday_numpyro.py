"""The everyday workloads in NumPyro, with discrete sites summed out by hand."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.nn import logsumexp, softplus
from jax.scipy.linalg import solve_triangular
from numpyro import factor, plate, sample
from numpyro.infer import SVI, Trace_ELBO
from numpyro.optim import Adam
from numpyro_parts import forward, full_normal, linear, mean_field, point, sample_array


def kernel(a, b, length):
    return jnp.exp(-0.5 * ((a[:, None] - b) / length) ** 2)


def gp(x, y):
    length = sample("length", dist.LogNormal(0, 1))
    noise = sample("noise", dist.LogNormal(0, 1))
    covariance = kernel(x, x, length) + (noise**2 + 0.01) * jnp.eye(len(x))
    sample("y", dist.MultivariateNormal(0.0, covariance), obs=y)


def sparse_gp(x, y, inducing):
    length = sample("length", dist.LogNormal(0, 1))
    noise = sample("noise", dist.LogNormal(0, 1))
    white = sample_array("white", dist.Normal(0, 1), 64)
    root = jnp.linalg.cholesky(kernel(inducing, inducing, length) + 0.01 * jnp.eye(64))
    # A product with the small inverse is faster than a solve for every row.
    weights = solve_triangular(root, jnp.eye(64), lower=True) @ kernel(inducing, x, length)
    variance = noise**2 + 1.01 - (weights**2).sum(0)
    sample("y", dist.Normal(white @ weights, jnp.sqrt(variance)), obs=y)


def gmm_full(x):
    weights = sample("weights", dist.Dirichlet(jnp.ones(8)))
    locs = sample_array("locs", dist.Normal(0, 10), 8, 10)
    scales = sample_array("scales", dist.LogNormal(0, 1), 8, 10)
    roots = scales[..., None] * sample_array("correlations", dist.LKJCholesky(10, 2.0), 8)
    # Inverting the small factors leaves one matrix product for all the points.
    inverses = solve_triangular(roots, jnp.broadcast_to(jnp.eye(10), roots.shape), lower=True)
    white = inverses @ x.T - inverses @ locs[..., None]
    log_volumes = jnp.log(jnp.diagonal(roots, axis1=1, axis2=2)).sum(1) + 5 * jnp.log(2 * jnp.pi)
    log_joint = (jnp.log(weights) - log_volumes)[:, None] - 0.5 * (white**2).sum(1)
    factor("x", logsumexp(log_joint, 0).sum())


def dynamics():
    moves = sample_array("moves", dist.Normal(0, 0.3), 4, 4)
    drifts = sample_array("drifts", dist.LogNormal(0, 1), 4)
    return moves, drifts, sample("noise", dist.LogNormal(0, 1))


def state_space(loadings, seen, y):
    moves, drifts, noise = dynamics()
    state = sample("state", dist.GaussianStateSpace(len(y), moves, scale_tril=jnp.diag(drifts)))
    factor("y", (seen[:, None] * dist.Normal(state @ loadings.T, noise).log_prob(y)).sum())


def kalman(loadings, seen, y):
    moves, drifts, noise = dynamics()

    # Taking the series one by one needs no solve, and sums of products fuse where `@` does not.
    def step(state, row):
        mean, covariance = state
        is_seen, values = row
        mean = (moves * mean).sum(1)
        halfway = (moves[:, :, None] * covariance).sum(1)
        covariance = (halfway[:, None, :] * moves).sum(2) + jnp.diag(drifts**2)
        innovations = []
        for loading, value in zip(loadings, values, strict=True):
            column = (covariance * loading).sum(1)
            variance = (column * loading).sum() + noise**2
            error = value - (mean * loading).sum()
            gain = is_seen * column / variance
            mean = mean + gain * error
            covariance = covariance - gain[:, None] * column
            innovations.append((error, variance))
        return (mean, covariance), innovations

    _, innovations = jax.lax.scan(step, (jnp.zeros(4), jnp.zeros((4, 4))), (seen, y))
    terms = [dist.Normal(0, jnp.sqrt(variance)).log_prob(error) for error, variance in innovations]
    factor("y", (seen * sum(terms)).sum())


def hmm_long(y):
    moves = sample_array("moves", dist.Dirichlet(jnp.full(4, 2.0)), 4)
    locs = sample_array("locs", dist.Normal(0, 5), 4)
    scales = sample_array("scales", dist.LogNormal(0, 1), 4)
    factor("y", forward(moves, dist.Normal(locs, scales).log_prob(y[:, None])))


def raters(item, rater, y):
    confusion = sample_array("confusion", dist.Dirichlet(1.5 + 2 * jnp.eye(5)), 50, 5)
    shares = sample("shares", dist.Dirichlet(jnp.ones(5)))
    by_item = jax.ops.segment_sum(jnp.log(confusion)[rater, :, y], item, 5000)
    factor("y", logsumexp(by_item + jnp.log(shares), 1).sum())


def garch(y):
    mu = sample("mu", dist.Normal(0, 1))
    floor = sample("floor", dist.LogNormal(0, 1))
    reaction = sample("reaction", dist.Uniform(0, 1))
    memory = sample("memory", dist.Uniform(0, 1))
    yesterday = jnp.concatenate([jnp.zeros(1), y[:-1]])
    persistence = memory * (1 - reaction)

    def step(variance, shock):
        variance = shock + persistence * variance
        return variance, variance

    shocks = floor + reaction * (yesterday - mu) ** 2
    _, variances = jax.lax.scan(step, 1.0, shocks, unroll=4)
    sample("y", dist.Normal(mu, jnp.sqrt(variances)), obs=y)


def volatility(y):
    step = sample("step", dist.Exponential(50))
    nu = sample("nu", dist.Exponential(0.1))
    walk = sample("walk", dist.GaussianRandomWalk(step, len(y)))
    sample("y", dist.StudentT(nu, 0, jnp.exp(walk)), obs=y)


def vae(x):
    with plate("rows", len(x)):
        z = sample("z", dist.Normal(jnp.zeros(50), 1).to_event(1))
        logits = linear("logits", softplus(linear("decoder", z, 400)), 784)
        sample("x", dist.Bernoulli(logits=logits).to_event(1), obs=x)


def vae_guide(x):
    features = softplus(linear("encoder", x, 400))
    loc = linear("loc", features, 50)
    scale = jnp.exp(linear("log_scale", features, 50))
    with plate("rows", len(x)):
        sample("z", dist.Normal(loc, scale).to_event(1))


def poisson_nmf(y):
    scores = sample_array("scores", dist.Gamma(1, 1), 1000, 10)
    loadings = sample_array("loadings", dist.Gamma(1, 3), 500, 10)
    sample("y", dist.Poisson(scores @ loadings.T), obs=y)


def beta_binomial(trials, y):
    alpha = sample("alpha", dist.LogNormal(0, 1))
    beta = sample("beta", dist.LogNormal(0, 1))
    sample("y", dist.BetaBinomial(alpha, beta, trials), obs=y)


def hmm_states(y):
    moves = sample_array("moves", dist.Dirichlet(jnp.full(128, 1.1)), 128)
    emit = sample_array("emit", dist.Dirichlet(jnp.full(200, 1.1)), 128)
    factor("y", forward(moves, jnp.log(emit).T[y.T]))


def negbin(x, group, y):
    w = sample_array("w", dist.Normal(0, 1), 20)
    effects = sample_array("effects", dist.Normal(0, 1), 500)
    concentration = sample("concentration", dist.LogNormal(0, 1))
    sample("y", dist.NegativeBinomial2(jnp.exp(x @ w + effects[group]), concentration), obs=y)


def full_rank(x, y):
    w = sample_array("w", dist.Normal(0, 1), 300)
    noise = sample("noise", dist.LogNormal(0, 1))
    sample("y", dist.Normal(x @ w, noise), obs=y)


def radon(county, x, y):
    mu = sample("mu", dist.Normal(0, 5))
    tau = sample("tau", dist.HalfNormal(1))
    eta = sample_array("eta", dist.Normal(0, 1), 85)
    slope = sample("slope", dist.Normal(0, 5))
    noise = sample("noise", dist.HalfNormal(1))
    sample("y", dist.Normal((mu + tau * eta)[county] + slope * x, noise), obs=y)


# The others have a mean-field guide.
GUIDES = {
    "gp": point,
    "gmm_full": point,
    "kalman": point,
    "hmm_long": point,
    "raters": point,
    "vae": lambda _: vae_guide,
    "hmm_states": point,
    "full_rank": full_normal,
}


def inference(name: str) -> SVI:
    model = globals()[name]
    guide = GUIDES.get(name, mean_field)(model)
    return SVI(model, guide, Adam(1e-3), Trace_ELBO())
