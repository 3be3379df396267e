"""The classic workloads in NumPyro."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from classic_data import LEVELS
from numpyro import plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.handlers import block, mask, seed
from numpyro.infer import SVI, Trace_ELBO, TraceEnum_ELBO, init_to_uniform
from numpyro.infer.autoguide import AutoDelta, AutoNormal

ENUMERATE = {"enumerate": "parallel"}


def schools(y, sigma):
    mu = sample("mu", dist.Normal(0, 5))
    tau = sample("tau", dist.HalfCauchy(5))
    with plate("schools", 8):
        sample("y", dist.Normal(mu + tau * sample("eta", dist.Normal(0, 1)), sigma), obs=y)


def gmm(x):
    weights = sample("weights", dist.Dirichlet(jnp.full(2, 0.5)))
    scale = sample("scale", dist.LogNormal(0, 2))
    with plate("components", 2):
        locs = sample("locs", dist.Normal(0, 10))
    with plate("points", len(x)):
        z = sample("z", dist.Categorical(weights), infer=ENUMERATE)
        sample("x", dist.Normal(locs[z], scale), obs=x)


def gmm_wide(x):
    weights = sample("weights", dist.Dirichlet(jnp.full(16, 0.5)))
    with plate("components", 16):
        locs = sample("locs", dist.Normal(jnp.zeros(8), 10).to_event(1))
        scales = sample("scales", dist.LogNormal(jnp.zeros(8), 1).to_event(1))
    with plate("points", len(x)):
        z = sample("z", dist.Categorical(weights), infer=ENUMERATE)
        sample("x", dist.Normal(locs[z], scales[z]).to_event(1), obs=x)


def hmm(y, lengths):
    """The forward algorithm by hand, which is faster here than enumeration inside `scan`."""
    move = sample("move", dist.Dirichlet(0.9 * jnp.eye(16) + 0.1).to_event(1))
    emit = sample("emit", dist.Beta(jnp.full((16, 51), 1.0), 9.0).to_event(2))
    log_emit = jnp.swapaxes(y @ jnp.log(emit).T + (1 - y) @ jnp.log1p(-emit).T, 0, 1)

    def forward(alpha, step):
        t, log_y = step
        top = jax.lax.stop_gradient(alpha.max(1, keepdims=True))
        moved = jnp.log(jnp.exp(alpha - top) @ move) + top + log_y
        return jnp.where((t < lengths)[:, None], moved, alpha), None

    first = jnp.log(move[0]) + log_emit[0]
    alpha, _ = jax.lax.scan(forward, first, (jnp.arange(1, len(log_emit)), log_emit[1:]))
    numpyro.factor("y", jax.nn.logsumexp(alpha, 1).sum())


def lda(words):
    with plate("topics", 8):
        topics = sample("topic", dist.Dirichlet(jnp.full(1024, 1.1)))
    with plate("documents", 1000, dim=-2):
        mix = sample("mix", dist.Dirichlet(jnp.full(8, 1.1)))
        with plate("positions", 64, dim=-1):
            z = sample("z", dist.Categorical(mix), infer=ENUMERATE)
            numpyro.factor("words", jnp.log(topics)[z, words])


def lda_guide(words):
    """Point estimates through a softmax: with `AutoDelta` the loss here is infinite in f32."""
    start = 0.1 * jax.random.normal(jax.random.key(0), (8, 1024))
    with plate("topics", 8):
        sample(
            "topic", dist.Delta(jax.nn.softmax(numpyro.param("topic.logits", start)), event_dim=1)
        )
    with plate("documents", 1000, dim=-2):
        logits = numpyro.param("mix.logits", jnp.zeros((1000, 1, 8)))
        sample("mix", dist.Delta(jax.nn.softmax(logits), event_dim=1))


def logistic(x, y):
    w = sample("w", dist.Normal(jnp.zeros(54), 1).to_event(1))
    with plate("rows", len(x)):
        sample("y", dist.Bernoulli(logits=x @ w), obs=y)


def hierarchy(leaf, x, y, **parents):
    b = jnp.zeros(LEVELS[0])
    for level, size in enumerate(LEVELS):
        loc = b[parents[f"parent{level}"]] if level else b
        with plate(f"level{level}", size):
            b = sample(f"b{level}", dist.TruncatedNormal(loc, 0.3, low=-3.0, high=3.0))
    eps = sample("eps", dist.HalfCauchy(1))
    with plate("rows", len(x)):
        sample("y", dist.Normal(b[leaf] * x, eps), obs=y)


def linear(name, inputs, outputs):
    start = jax.random.normal(jax.random.key(inputs + outputs), (inputs, outputs)) / inputs**0.5
    w, b = numpyro.param(f"{name}.w", start), numpyro.param(f"{name}.b", jnp.zeros(outputs))
    return lambda v: v @ w + b


def normal(v):
    loc, raw = jnp.split(v, 2, -1)
    return dist.Normal(loc, jax.nn.softplus(raw) + 1e-3).to_event(1)


def dmm(x, lengths):
    from_z, from_h = linear("gru.z", 32, 768), linear("gru.h", 256, 768)
    prior1, prior2 = linear("prior1", 256, 128), linear("prior2", 128, 64)
    emit1, emit2 = linear("emit1", 32, 64), linear("emit2", 64, 26)

    def step(carry, now):
        (z, h), (t, x_t) = carry, now
        (zr, zu, zn), (hr, hu, hn) = jnp.split(from_z(z), 3, -1), jnp.split(from_h(h), 3, -1)
        keep = jax.nn.sigmoid(zu + hu)
        h = keep * h + (1 - keep) * jnp.tanh(zn + jax.nn.sigmoid(zr + hr) * hn)
        with plate("batch", len(x)), mask(mask=t < lengths):
            z = sample("z", normal(prior2(jax.nn.relu(prior1(h)))))
            sample("x", normal(emit2(jax.nn.relu(emit1(z)))), obs=x_t)
        return (z, h), None

    start = jnp.zeros((len(x), 32)), jnp.zeros((len(x), 256))
    scan(step, start, (jnp.arange(x.shape[1]), jnp.swapaxes(x, 0, 1)))


def dmm_guide(x, lengths):
    q1, q2 = linear("q1", 45, 128), linear("q2", 128, 64)

    def step(z, now):
        t, x_t = now
        with plate("batch", len(x)), mask(mask=t < lengths):
            return sample("z", normal(q2(jnp.tanh(q1(jnp.concatenate([z, x_t], -1)))))), None

    scan(step, jnp.zeros((len(x), 32)), (jnp.arange(x.shape[1]), jnp.swapaxes(x, 0, 1)))


def inference(name: str) -> SVI:
    model = globals()[name]
    if name == "dmm":
        guide, elbo = dmm_guide, Trace_ELBO()
    elif name == "lda":
        guide, elbo = lda_guide, TraceEnum_ELBO(max_plate_nesting=2)
    elif name in ("gmm", "gmm_wide"):
        guide = AutoDelta(block(seed(model, 0), hide=["z"]), init_loc_fn=init_to_uniform)
        elbo = TraceEnum_ELBO(max_plate_nesting=1)
    elif name == "hmm":
        guide, elbo = AutoDelta(model), Trace_ELBO()
    else:
        guide, elbo = AutoNormal(model), Trace_ELBO()
    return SVI(model, guide, numpyro.optim.Adam(1e-3 if name == "dmm" else 1e-2), elbo)
