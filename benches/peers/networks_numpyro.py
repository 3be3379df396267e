"""The network workloads in NumPyro, with channels last, as Flax has them."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.nn import relu
from numpyro import param, plate, sample
from numpyro.infer import SVI, Trace_ELBO
from numpyro.optim import Adam
from numpyro_parts import linear

LAYOUT = ("NHWC", "HWIO", "NHWC")


def filters(name: str, inputs: int, outputs: int) -> tuple[jax.Array, jax.Array]:
    def start(key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, (4, 4, inputs, outputs), minval=-1) / (16 * inputs) ** 0.5

    return param(f"{name}.weight", start), param(f"{name}.bias", jnp.zeros(outputs))


def halve(name: str, x: jax.Array, outputs: int) -> jax.Array:
    weight, bias = filters(name, x.shape[-1], outputs)
    return jax.lax.conv_general_dilated(x, weight, (2, 2), "SAME", dimension_numbers=LAYOUT) + bias


def double(name: str, x: jax.Array, outputs: int) -> jax.Array:
    weight, bias = filters(name, x.shape[-1], outputs)
    return jax.lax.conv_transpose(x, weight, (2, 2), "SAME", dimension_numbers=LAYOUT) + bias


def conv_vae(x):
    with plate("rows", len(x)):
        z = sample("z", dist.Normal(jnp.zeros(32), 1).to_event(1))
        coarse = relu(linear("expand", z, 7 * 7 * 64)).reshape(-1, 7, 7, 64)
        logits = double("up2", relu(double("up1", coarse, 32)), 1)[..., 0]
        sample("x", dist.Bernoulli(logits=logits).to_event(2), obs=x)


def conv_vae_guide(x):
    coarse = relu(halve("down2", relu(halve("down1", x[..., None], 32)), 64))
    features = coarse.reshape(len(x), -1)
    loc = linear("loc", features, 32)
    scale = jnp.exp(linear("log_scale", features, 32))
    with plate("rows", len(x)):
        sample("z", dist.Normal(loc, scale).to_event(1))


def inference(name: str) -> SVI:
    return SVI(globals()[name], globals()[f"{name}_guide"], Adam(1e-3), Trace_ELBO())


def in_our_layout(name: str, value: jax.Array) -> jax.Array:
    """A parameter as PyTorch and sumout hold it, with channels first."""
    match name:
        case "down1.weight" | "down2.weight":
            return value.transpose(3, 2, 0, 1)
        case "up1.weight" | "up2.weight":
            return value[::-1, ::-1].transpose(2, 3, 0, 1)
        case "loc.weight" | "log_scale.weight":
            return value.reshape(7, 7, 64, -1).transpose(3, 2, 0, 1)
        case "expand.weight":
            return value.reshape(-1, 7, 7, 64).transpose(3, 1, 2, 0)
        case "expand.bias":
            return value.reshape(7, 7, 64).transpose(2, 0, 1)
    return value
