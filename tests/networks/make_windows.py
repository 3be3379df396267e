"""Writes windows.json: what PyTorch's convolutions, pools and attention compute.

Each case has its settings, an input `x` [batch, channels, axes..], the output `y`, and the
gradients of the sum of y³ in `x` and in each weight. A ragged case runs each row alone, at its own
length. Its weights are in NAME.safetensors. Weights and inputs are exact in f32, and results are
computed in f64.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

ROWS = 2


def window(kind: str, size: list[int], kernel: list[int], **settings) -> dict:
    return {"kind": kind, "size": size, "kernel": kernel, **settings}


WINDOWS = {
    "conv": window("conv", [6], [3]),
    "conv_same": window("conv", [5], [3], padding=[2], dilation=[2], lengths=[5, 2], outputs=2),
    "conv_ragged": window("conv", [8], [4], stride=[2], padding=[1], lengths=[5, 8]),
    "conv_causal": window("conv", [6], [3], dilation=[2], causal=True, lengths=[6, 3]),
    "conv_image": window("conv", [5, 6], [2, 3], stride=[2, 1], padding=[1, 0], dilation=[1, 2]),
    "conv_groups": window("conv", [3, 4], [3, 3], padding=[1, 1], groups=2, bias=False, outputs=1),
    "conv_volume": window("conv", [3, 2, 3], [2, 1, 2], stride=[1, 1, 2], padding=[0, 0, 1]),
    "up": window("up", [3], [2], stride=[3], output_padding=[2]),
    "up_same": window("up", [4], [3], padding=[1], outputs=2, bias=False),
    "up_ragged": window("up", [4], [4], stride=[2], padding=[1], lengths=[2, 4]),
    "up_image": window(
        "up", [2, 3], [3, 2], stride=[2, 1], padding=[1, 0], dilation=[1, 2], output_padding=[1, 0]
    ),
    "up_groups": window("up", [3], [3], stride=[2], groups=2),
    "up_volume": window("up", [2, 1, 2], [1, 2, 2], stride=[2, 1, 1], outputs=1),
    "max": window("max", [7], [2]),
    "max_ragged": window("max", [7], [3], stride=[2], padding=[1], lengths=[7, 3]),
    "max_image": window("max", [4, 6], [3, 2], stride=[1, 2], padding=[1, 1], dilation=[1, 2]),
    "mean_ragged": window("mean", [6], [3], stride=[1], padding=[1], lengths=[4, 6]),
    "mean_image": window("mean", [5, 4], [2, 3], stride=[2, 1], padding=[1, 1]),
}
ATTENTION = {
    "attention": {"heads": 2},
    "attention_causal": {"heads": 1, "causal": True, "bias": False, "lengths": [2, 3]},
    "attention_ragged": {"heads": 4, "lengths": [3, 1]},
    "attention_cross": {"heads": 2, "lengths": [3, 2], "source_lengths": [2, 4]},
}


def module_of(case: dict) -> nn.Module:
    rank = len(case["kernel"])
    names = ("stride", "padding", "dilation", "output_padding", "bias", "groups")
    settings = {name: case[name] for name in names if name in case}
    if case["kind"] in ("max", "mean"):
        family = "MaxPool" if case["kind"] == "max" else "AvgPool"
        return getattr(nn, f"{family}{rank}d")(case["kernel"], **settings)
    family = "Conv" if case["kind"] == "conv" else "ConvTranspose"
    groups = case.get("groups", 1)
    channels = (2 * groups, case.get("outputs", 3) * groups)
    return getattr(nn, f"{family}{rank}d")(*channels, case["kernel"], **settings)


def stacked(rows: list[torch.Tensor]) -> torch.Tensor:
    longest = max(row.shape[-1] for row in rows)
    return torch.stack([nn.functional.pad(row, (0, longest - row.shape[-1])) for row in rows])


def slide(case: dict, module: nn.Module) -> tuple[dict, torch.Tensor]:
    x = torch.randn(ROWS, 2 * case.get("groups", 1), *case["size"]).double()
    # Whole numbers tie often, and negative ones would lose to a padding of 0.
    x = (x.round() - 0.5 if case["kind"] == "max" else x).requires_grad_()
    start = (case["kernel"][0] - 1) * case["dilation"][0] if case.get("causal") else 0
    lengths = case.get("lengths", case["size"][-1:] * ROWS)
    rows = [nn.functional.pad(row[None, ..., :n], (start, 0)) for row, n in zip(x, lengths)]
    return {"x": x}, stacked([module(row)[0] for row in rows])


def attend(case: dict, module: nn.Module) -> tuple[dict, torch.Tensor]:
    inputs = {"x": torch.randn(ROWS, 4, 3).double().requires_grad_()}
    if "source_lengths" in case:
        inputs["memory"] = torch.randn(ROWS, 4, 4).double().requires_grad_()
    lengths = case.get("lengths", [3] * ROWS)
    rows = []
    for row, (n, sources) in enumerate(zip(lengths, case.get("source_lengths", lengths))):
        x = inputs["x"][row, :, :n].T
        memory = inputs.get("memory", inputs["x"])[row, :, :sources].T
        later = torch.ones(n, n, dtype=torch.bool).triu(1) if case.get("causal") else None
        rows.append(module(x, memory, memory, attn_mask=later)[0].T)
    return inputs, stacked(rows)


def main() -> None:
    torch.manual_seed(2)
    folder = Path(__file__).parent
    cases = {}
    for name, case in (WINDOWS | ATTENTION).items():
        if name in WINDOWS:
            module = module_of(case)
        else:
            module = nn.MultiheadAttention(4, case["heads"], bias=case.get("bias", True))
            for parameter in module.parameters():
                nn.init.normal_(parameter, std=0.5)
        if weights := {key: value.clone() for key, value in module.state_dict().items()}:
            save_file(weights, folder / f"{name}.safetensors")
        inputs, y = (slide if name in WINDOWS else attend)(case, module.double())
        y.pow(3).sum().backward()
        leaves = inputs | {f"net.{key}": value for key, value in module.named_parameters()}
        cases[name] = case | {
            "inputs": {key: value.flatten().tolist() for key, value in inputs.items()},
            "output_size": y.shape[2:],
            "y": y.flatten().tolist(),
            "grads": {key: value.grad.flatten().tolist() for key, value in leaves.items()},
        }
    (folder / "windows.json").write_text(json.dumps({"torch": torch.__version__, "cases": cases}))


if __name__ == "__main__":
    main()
