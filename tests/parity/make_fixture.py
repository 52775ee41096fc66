"""Writes fixture/: two small Llamas, tokens, and what PyTorch makes of them in 5 steps.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_fixture
"""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor

from tests.parity.reference import gradient_norm, load, mean_loss, samples, write_tokens

FIXTURE = Path(__file__).parent / "fixture"
VOCABULARY = 53
PAD = 7
LENGTH = 11
BATCH = 12
# Four whole steps and one of 5 samples, and then too few tokens for another sample.
TOKENS = (4 * BATCH + 5) * LENGTH + 4

MODELS: dict[str, dict[str, Any]] = {
    # Outside attention, where head sizes are even, no size divides by 2, 3 or 4.
    "tied": {
        "hidden_size": 25,
        "intermediate_size": 31,
        "num_attention_heads": 5,
        "num_key_value_heads": 1,
        "head_dim": 6,
        "tie_word_embeddings": True,
        "rms_norm_eps": 1e-3,
    },
    "untied": {
        "hidden_size": 27,
        "intermediate_size": 29,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "head_dim": 4,
        "attention_bias": True,
        "mlp_bias": True,
        "pad_token_id": PAD,
        "rope_theta": 50.0,
    },
}


@dataclass(frozen=True)
class Recipe:
    """Settings, under the names of their config keys."""

    lr: float
    weight_decay: float
    decay_vectors: bool
    clip_norm: float
    warmup_steps: int
    betas: tuple[float, float] = (0.9, 0.95)
    eps: float = 1e-8


RECIPES = {
    "adamw": Recipe(0.01, weight_decay=0.1, decay_vectors=False, clip_norm=0.5, warmup_steps=3),
    # Unclipped, so that a wrongly scaled gradient shows in the update, as it cannot under Adam.
    "sgd": Recipe(0.05, weight_decay=0.1, decay_vectors=True, clip_norm=0, warmup_steps=0),
}


@dataclass(frozen=True)
class Run:
    """The loss and gradient norm of each step, and the last weights."""

    loss: list[float]
    grad_norm: list[float]
    weights: dict[str, Tensor]


def random_llama(fields: dict[str, Any]) -> Any:
    """A Llama in which no weight is at a value that could hide a fault, like 0 or 1."""
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**fields))
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=1.0 if "norm" in name else 0.0, std=0.2)
    return model


def weights_of(model: torch.nn.Module) -> dict[str, Tensor]:
    return {name: weight.detach() for name, weight in model.named_parameters()}


def train(folder: Path, kind: str, tokens: Tensor, compute: torch.dtype, attention: str) -> Run:
    model, recipe = load(folder), RECIPES[kind]
    model.set_attn_implementation(attention)
    groups = [
        {"params": [p], "weight_decay": recipe.weight_decay * (p.ndim > 1 or recipe.decay_vectors)}
        for p in model.parameters()
    ]
    optimizer = (
        torch.optim.AdamW(groups, recipe.lr, recipe.betas, recipe.eps)
        if kind == "adamw"
        else torch.optim.SGD(groups, recipe.lr)
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda done: min(1, (done + 1) / max(1, recipe.warmup_steps))
    )
    losses, norms = [], []
    for rows in samples(tokens, LENGTH).split(BATCH):
        optimizer.zero_grad()
        loss = mean_loss(model, rows, compute)
        torch.autograd.backward(loss)
        losses.append(loss.item())
        norms.append(gradient_norm(model).item())
        if recipe.clip_norm:
            assert norms[-1] > recipe.clip_norm, "clipping must be active"
            torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip_norm)
        optimizer.step()
        schedule.step()
    return Run(losses, norms, weights_of(model))


def worst_errors(runs: list[Run], exact: Run, first: dict[str, Tensor]) -> dict[str, float]:
    """The measures of parity.h."""

    def worst(values: list[float], right: list[float]) -> float:
        return max(abs(a / b - 1) for a, b in zip(values, right, strict=True))

    return {
        "loss": max(worst(run.loss, exact.loss) for run in runs),
        "grad_norm": max(worst(run.grad_norm, exact.grad_norm) for run in runs),
        "update": max(
            float(torch.dist(run.weights[name], last) / torch.dist(last, first[name]))
            for run in runs
            for name, last in exact.weights.items()
        ),
    }


def write_case(folder: Path, kind: str, tokens: Tensor) -> None:
    exact = train(folder / "model", kind, tokens, torch.float32, "sdpa")
    # These two round in different places, and their errors differ by up to a factor of two.
    rounded = [train(folder / "model", kind, tokens, torch.bfloat16, a) for a in ("sdpa", "eager")]
    save_file(exact.weights, folder / f"{kind}.safetensors")
    record = {
        "made_with": f"PyTorch {torch.__version__}, transformers {transformers.__version__}",
        "sequence_length": LENGTH,
        "batch": BATCH,
        **asdict(RECIPES[kind]),
        "loss": exact.loss,
        "grad_norm": exact.grad_norm,
        "bf16_errors": worst_errors(rounded, exact, weights_of(load(folder / "model"))),
    }
    (folder / f"{kind}.json").write_text(json.dumps(record, indent=2) + "\n")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    shutil.rmtree(FIXTURE, ignore_errors=True)
    FIXTURE.mkdir()
    tokens = torch.randint(VOCABULARY, (TOKENS,))
    tokens[::17] = PAD
    write_tokens(FIXTURE / "tokens.bin", tokens)
    for name, fields in MODELS.items():
        model = random_llama({"vocab_size": VOCABULARY, "num_hidden_layers": 2, **fields})
        model.save_pretrained(
            FIXTURE / name / "model", max_shard_size="15KB" if name == "tied" else "1GB"
        )
        for kind in RECIPES:
            write_case(FIXTURE / name, kind, tokens)


if __name__ == "__main__":
    main()
