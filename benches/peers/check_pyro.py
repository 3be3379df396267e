"""Saves Pyro's parameters under sumout's names, and prints its loss there.

Run it as `python check_pyro.py gmm FILE`.
"""

import json
import statistics
import sys

import pyro
import torch
from pyro.infer import TraceEnum_ELBO
from pyro_models import program
from safetensors.torch import save_file
from workloads import load

DRAWS = 100


def our_name(name: str) -> str:
    owner, _, rest = name.replace("$$$", ".").partition(".")
    if owner == "AutoNormal":
        kind, _, site = rest.partition(".")
        return f"{site}.{kind.removesuffix('s')}"
    return rest


def main(workload: str, file: str) -> None:
    model, guide, elbo, tensors = program(workload, load(workload))
    is_point = isinstance(elbo, TraceEnum_ELBO)
    losses = [elbo.loss_and_grads(model, guide, **tensors)]
    with torch.no_grad():
        losses += [elbo.loss(model, guide, **tensors) for _ in range(0 if is_point else DRAWS - 1)]
    store = pyro.get_param_store()
    save_file(
        {our_name(name): value.detach().clone().contiguous() for name, value in store.items()}, file
    )
    report = {
        "is_point": is_point,
        "loss": statistics.fmean(losses),
        "standard_error": 0 if is_point else statistics.stdev(losses) / DRAWS**0.5,
        "gradient_norm": sum(
            float(raw.grad.double().square().sum()) for _, raw in store.named_parameters()
        )
        ** 0.5,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
