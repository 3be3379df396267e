"""Writes NAME.safetensors, a PyTorch module's weights, and cases.json, what it computes.

Each case has an input `x` [batch, time, features] with `lengths`, the output `y` (0 beyond a row's
length), and the gradient of the sum of y² in each weight. Weights and inputs are exact in f32, and
results are computed in f64.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

LENGTHS = [4, 1, 3]
FEATURES, HIDDEN = 2, 3


def modules() -> dict[str, nn.Module]:
    norm = nn.LayerNorm(FEATURES)
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    return {
        "gru": nn.GRU(FEATURES, HIDDEN, 2, bidirectional=True),
        "gru_without_bias": nn.GRU(FEATURES, HIDDEN, bias=False),
        "gru_cell": nn.GRUCell(FEATURES, HIDDEN),
        "lstm": nn.LSTM(FEATURES, HIDDEN, 2),
        "lstm_without_bias": nn.LSTM(FEATURES, HIDDEN, 2, bias=False, bidirectional=True),
        "lstm_cell": nn.LSTMCell(FEATURES, HIDDEN),
        "mlp": nn.Sequential(
            nn.Linear(FEATURES, HIDDEN),
            nn.GELU("tanh"),
            nn.Linear(HIDDEN, HIDDEN),
            nn.GELU("tanh"),
            nn.Linear(HIDDEN, FEATURES),
        ),
        "activations": nn.Sequential(
            nn.Linear(FEATURES, HIDDEN), nn.ELU(), nn.LeakyReLU(0.3), nn.SiLU()
        ),
        "layer_norm": norm,
        "embedding": nn.Embedding(2, HIDDEN),
    }


def apply(module: nn.Module, x: torch.Tensor) -> torch.Tensor:
    if isinstance(module, nn.RNNBase):
        packed = pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(module(packed)[0], batch_first=True)[0]
    if isinstance(module, nn.RNNCellBase):
        state, outputs = None, []
        for step in x.unbind(1):
            state = module(step, state)
            outputs.append(state[0] if isinstance(state, tuple) else state)
        return torch.stack(outputs, 1)
    return module((x[..., 0] > 0).long() if isinstance(module, nn.Embedding) else x)


def main() -> None:
    torch.manual_seed(1)
    folder = Path(__file__).parent
    x = torch.randn(len(LENGTHS), max(LENGTHS), FEATURES).double()
    kept = torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None]
    cases = {}
    for name, module in modules().items():
        weights = {key: value.clone() for key, value in module.state_dict().items()}
        save_file(weights, folder / f"{name}.safetensors")
        y = apply(module.double(), x) * kept[..., None]
        y.square().sum().backward()
        grads = {key: value.grad.tolist() for key, value in module.named_parameters()}
        cases[name] = {"y": y.tolist(), "grads": grads}
    document = {"torch": torch.__version__, "x": x.tolist(), "lengths": LENGTHS, "cases": cases}
    (folder / "cases.json").write_text(json.dumps(document))


if __name__ == "__main__":
    main()
