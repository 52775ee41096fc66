"""Records 10 steps of each optimizer on a small problem, for optimizers_test.cc."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

STEPS = 10
LR = 0.05
BETAS = (0.8, 0.9)
EPS = 1e-3
DECAY = 0.1
CLIP = 0.3
# The last parameter is in a group of its own.
GROUP = {"lr": 0.02, "weight_decay": 0.3}

Groups = list[dict[str, Any]]


class Lion:
    """Algorithm 2 of Chen et al., "Symbolic Discovery of Optimization Algorithms"."""

    def __init__(self, groups: Groups) -> None:
        self.param_groups = groups

    def step(self) -> None:
        for group in self.param_groups:
            (weight,) = group["params"]
            mean = group.get("mean", 0)
            blend = BETAS[0] * mean + (1 - BETAS[0]) * weight.grad
            weight.data -= group["lr"] * (blend.sign() + group["weight_decay"] * weight.data)
            group["mean"] = BETAS[1] * mean + (1 - BETAS[1]) * weight.grad


OPTIMIZERS: dict[str, Callable[[Groups], Any]] = {
    "adamw": lambda groups: torch.optim.AdamW(groups, betas=BETAS, eps=EPS),
    "adam": lambda groups: torch.optim.Adam(groups, betas=BETAS, eps=EPS),
    "sgd": lambda groups: torch.optim.SGD(groups, momentum=0.9),
    "adagrad": lambda groups: torch.optim.Adagrad(groups, eps=EPS),
    "lion": Lion,
}


def train(name: str, first: list[Tensor], batches: Tensor) -> list[list[float]]:
    weights = [weight.clone().requires_grad_() for weight in first]
    settings = [{"lr": LR, "weight_decay": DECAY}, {"lr": LR, "weight_decay": 0}, GROUP]
    pairs = zip(weights, settings, strict=True)
    optimizer = OPTIMIZERS[name]([{"params": [w], **setting} for w, setting in pairs])
    for step, x in enumerate(batches, start=1):
        for group, setting in zip(optimizer.param_groups, settings, strict=True):
            group["lr"] = setting["lr"] * min(1, step / 3)
            group["params"][0].grad = None
        loss = (torch.tanh(x @ weights[0] + weights[1]) * weights[2]).square().mean()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(weights, CLIP)
        optimizer.step()
    return [weight.flatten().tolist() for weight in weights]


def write(path: Path) -> None:
    torch.manual_seed(0)
    first = [torch.randn(3, 5), torch.randn(5), torch.randn(5)]
    batches = torch.randn(STEPS, 4, 3)
    record = {
        "made_with": f"PyTorch {torch.__version__}",
        "first": [weight.flatten().tolist() for weight in first],
        "batches": batches.flatten(1).tolist(),
        "last": {name: train(name, first, batches) for name in OPTIMIZERS},
    }
    path.write_text(json.dumps(record) + "\n")
