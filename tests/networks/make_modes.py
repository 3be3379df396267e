"""Records in modes.json and modes.safetensors what PyTorch's batch normalisation computes."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

HERE = Path(__file__).parent

torch.manual_seed(0)
net = torch.nn.BatchNorm2d(3).double()
with torch.no_grad():
    net.weight.uniform_(0.5, 2.0)
    net.bias.normal_()
    net(torch.randn(4, 3, 2, 5).double() + 1)
save_file(net.state_dict(), HERE / "modes.safetensors")

x = (3 * torch.randn(4, 3, 2, 5).double() + 2).requires_grad_()
optimizer = torch.optim.SGD([x, *net.parameters()], lr=0.01)
case = {"x": x.flatten().tolist(), "losses": []}
for _ in range(3):
    optimizer.zero_grad()
    # It is applied twice, and so moves its statistics twice.
    loss = (net(x).tanh() + net(x.square()).sin()).sum()
    loss.backward()
    optimizer.step()
    case["losses"].append(loss.item())
case["state"] = {name: value.flatten().tolist() for name, value in net.state_dict().items()}
case["evaluated"] = net.eval()(x).flatten().tolist()
(HERE / "modes.json").write_text(json.dumps(case) + "\n")
