"""Writes fixture/*/muon.*: 5 steps of torch.optim.Muon, and how far its own runs lie apart.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_muon
It follows make_fixture.py, which empties fixture/.
"""

import json
from dataclasses import asdict
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor

from tests.parity.make_adapters import read_data
from tests.parity.make_fixture import BATCH, FIXTURE, Recipe, Run, weights_of, worst_errors
from tests.parity.reference import gradient_norm, load

MODELS = ("untied", "qwen3_moe")
RECIPE = Recipe(0.002, weight_decay=0.5, decay_vectors=False, clip_norm=0.5, warmup_steps=3)
# Muon's update does not depend on the size of its gradients. So a factor on them leaves a run
# the same in exact arithmetic, and changes only which way each bf16 value rounds.
FACTORS = (1.1, 1.3, 1.5, 1.7)


def is_hidden(name: str, weight: Tensor) -> bool:
    return weight.ndim >= 2 and "embed" not in name and "lm_head" not in name


def matrices(name: str, tensor: Tensor) -> list[Tensor]:
    """Returns views. transformers stacks the experts, and joins each one's gate and up."""
    if tensor.ndim == 2:
        return [tensor]
    parts = 2 if name.endswith("gate_up_proj") else 1
    return [part for expert in tensor for part in expert.chunk(parts)]


def make_optimizers(model: Any, views: dict[str, list[Tensor]]) -> list[torch.optim.Optimizer]:
    others = [
        {"params": [p], "weight_decay": RECIPE.weight_decay * (p.ndim > 1)}
        for name, p in model.named_parameters()
        if name not in views
    ]
    return [
        torch.optim.AdamW(others, RECIPE.lr, RECIPE.betas, RECIPE.eps),
        torch.optim.Muon(
            [view for parts in views.values() for view in parts],
            RECIPE.lr,
            RECIPE.weight_decay,
            adjust_lr_fn="match_rms_adamw",
        ),
    ]


def train(
    name: str, compute: torch.dtype = torch.float32, attention: str = "sdpa", factor: float = 1
) -> Run:
    model = load(FIXTURE / name / "model")
    model.set_attn_implementation(attention)
    views = {n: matrices(n, p.data) for n, p in model.named_parameters() if is_hidden(n, p)}
    optimizers = make_optimizers(model, views)
    losses, norms = [], []
    for number, step in enumerate(read_data(name).steps, start=1):
        model.zero_grad()
        loss = step(model, compute=compute)
        torch.autograd.backward(loss)
        losses.append(loss.item())
        norms.append(gradient_norm(model).item())
        assert norms[-1] > RECIPE.clip_norm, "clipping must be active"
        torch.nn.utils.clip_grad_norm_(model.parameters(), RECIPE.clip_norm)
        for parameter, parts in views.items():
            gradients = matrices(parameter, model.get_parameter(parameter).grad * factor)
            for view, gradient in zip(parts, gradients, strict=True):
                view.grad = gradient
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = RECIPE.lr * min(1, number / RECIPE.warmup_steps)
            optimizer.step()
    return Run(losses, norms, weights_of(model))


def write_case(name: str) -> None:
    first = weights_of(load(FIXTURE / name / "model"))
    run = train(name)
    sdpa, eager = (train(name, torch.bfloat16, attention) for attention in ("sdpa", "eager"))
    save_file(run.weights, FIXTURE / name / "muon.safetensors")
    data = read_data(name)
    record = {
        "made_with": f"PyTorch {torch.__version__}, transformers {transformers.__version__}",
        "data": data.file,
        "sequence_length": data.sequence_length,
        "batch": BATCH,
        **asdict(RECIPE),
        "loss": run.loss,
        "grad_norm": run.grad_norm,
        "rounding_errors": worst_errors([train(name, factor=f) for f in FACTORS], run, first),
        "bf16_errors": worst_errors([sdpa, eager], run, first),
        "between_bf16_runs": worst_errors([eager], sdpa, first),
    }
    (FIXTURE / name / "muon.json").write_text(json.dumps(record, indent=2) + "\n")


def main() -> None:
    torch.set_num_threads(1)
    for name in MODELS:
        write_case(name)


if __name__ == "__main__":
    main()
