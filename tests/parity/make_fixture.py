"""Writes fixture/: small models, data, and what PyTorch makes of them in 5 steps.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_fixture
With names from families.SEEDED_BY_NAME as arguments, it writes only those families.
"""

import copy
import json
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor

from tests.parity import families, optimizers
from tests.parity.reference import (
    ONLY_EAGER,
    Sample,
    gradient_norm,
    load,
    loss_one_by_one,
    mean_loss,
    samples,
    write_tokens,
)
from tests.parity.rotary import write_rotary

FIXTURE = Path(__file__).parent / "fixture"
VOCABULARY = 53
PAD = 7
LENGTH = 11
BATCH = 12
# Four whole steps and one of 5 samples, and then too few tokens for another sample.
TOKENS = (4 * BATCH + 5) * LENGTH + 4
# Bytes within the vocabulary, and enough more to pass the families' 32 positions.
PROMPT = b"1, 2, 3 & 4!"
CONTINUATION = 24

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

# By the start of a model_type and the end of a name: a weight's mean and deviation.
SPREADS: list[tuple[str | tuple[str, ...], str, tuple[float, float]]] = [
    ("qwen3_5", "A_log", (-2, 0.5)),  # The state then lasts for several tokens.
    ("qwen3_5", "conv1d.weight", (0, 0.5)),
    ("qwen3_5", "linear_attn.norm.weight", (1, 0.2)),
    ("gpt_oss", "gate_up_proj_bias", (0, 5)),  # Some values then pass the clamps.
    # With more, the experts drown out attention.
    ("gpt_oss", "down_proj", (0, 0.01)),
    ("gemma4", "scale|layer_scalar", (1, 0.2)),
    # With more, five steps in 16 bits end far from those in fp32.
    (("gemma4", "olmo"), "q_norm.weight|post_.*", (0.4, 0.1)),
    # With less, the same holds of this.
    ("qwen3_5_text", "embed_tokens.weight", (0, 0.7)),
    # With positive scales, a tied model only repeats its last token.
    ("qwen3_5_text", "model.norm.weight", (-1.3, 0.1)),
    ("gemma2", "model.norm.weight", (-2, 0.2)),
    ("gemma4", "model.norm.weight", (-1, 0.2)),
]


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


@dataclass(frozen=True)
class Data:
    """A file of the fixture, and the loss of each step on it, given `model` and `compute`."""

    file: str
    sequence_length: int
    steps: list[Callable[..., Tensor]]


def spread_of(model_type: str, name: str) -> tuple[float, float]:
    """The mean and the deviation of a random weight."""
    for types, ends, spread in SPREADS:
        if model_type.startswith(types) and re.search(f"({ends})$", name):
            return spread
    is_scale = ("norm" in name or "ln_" in name) and name.endswith("weight")
    # These families' norms add the 1 themselves.
    return float(is_scale and not model_type.startswith(("gemma2", "gemma3", "qwen3_5"))), 0.2


def random_model(fields: dict[str, Any]) -> Any:
    """A model in which no weight is at a value that could hide a fault, like 0 or 1."""
    config = transformers.AutoConfig.for_model(**{"model_type": "llama", **copy.deepcopy(fields)})
    model = transformers.AutoModelForCausalLM.from_config(config)
    scalars = [item for item in model.named_buffers() if item[0].endswith("layer_scalar")]
    for name, weight in [*model.named_parameters(), *scalars]:
        torch.nn.init.normal_(weight, *spread_of(config.model_type, name))
    return model


def weights_of(model: Any) -> dict[str, Tensor]:
    """As our exports name them. In memory, a layer's experts are stacked."""
    as_in_memory = model.config.model_type.startswith("qwen3_5")
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder, save_original_format=not as_in_memory)
        stored = load_file(Path(folder, "model.safetensors"))
        return {name: weight.clone() for name, weight in stored.items()}


def take_steps(
    model: Any, kind: str, data: Data, compute: torch.dtype
) -> tuple[list[float], list[float]]:
    """Returns each step's loss and gradient norm."""
    recipe = RECIPES[kind]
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
    for step in data.steps:
        optimizer.zero_grad()
        loss = step(model, compute=compute)
        torch.autograd.backward(loss)
        losses.append(loss.item())
        norms.append(gradient_norm(model).item())
        if recipe.clip_norm:
            assert norms[-1] > recipe.clip_norm, "clipping must be active"
            torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip_norm)
        optimizer.step()
        schedule.step()
    return losses, norms


def train(folder: Path, kind: str, data: Data, compute: torch.dtype, attention: str) -> Run:
    model = load(folder)
    if model.config.model_type not in ONLY_EAGER:
        model.set_attn_implementation(attention)
    losses, norms = take_steps(model, kind, data, compute)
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
            if not name.endswith("layer_scalar")  # It is a buffer.
        ),
    }


def write_case(folder: Path, kind: str, data: Data) -> None:
    exact = train(folder / "model", kind, data, torch.float32, "sdpa")
    # These two round in different places, and their errors differ by up to a factor of two.
    rounded = [train(folder / "model", kind, data, torch.bfloat16, a) for a in ("sdpa", "eager")]
    save_file(exact.weights, folder / f"{kind}.safetensors")
    record = {
        "made_with": f"PyTorch {torch.__version__}, transformers {transformers.__version__}",
        "data": data.file,
        "sequence_length": data.sequence_length,
        "batch": BATCH,
        **asdict(RECIPES[kind]),
        "loss": exact.loss,
        "grad_norm": exact.grad_norm,
        "bf16_errors": worst_errors(rounded, exact, weights_of(load(folder / "model"))),
    }
    (folder / f"{kind}.json").write_text(json.dumps(record, indent=2) + "\n")


def family_data() -> Data:
    records = map(json.loads, (FIXTURE / "samples.jsonl").read_text().splitlines())
    lines = [Sample(torch.tensor(r["input_ids"]), torch.tensor(r["labels"])) for r in records]
    steps: list[Callable[..., Tensor]] = [
        partial(loss_one_by_one, batch=lines[first : first + BATCH], length=families.LENGTH)
        for first in range(0, len(lines), BATCH)
    ]
    return Data("samples.jsonl", families.LENGTH, steps)


def write_family(name: str) -> None:
    random_model(families.FAMILIES[name]).save_pretrained(FIXTURE / name / "model")
    write_case(FIXTURE / name, "sgd", family_data())
    model, ids = load(FIXTURE / name / "model"), list(PROMPT)
    # Under LongRoPE we generate within the original context.
    config = model.config
    context = getattr(config, "original_max_position_embeddings", config.max_position_embeddings)
    for _ in range(CONTINUATION):
        ids.append(int(model(torch.tensor([ids[-context:]])).logits[0, -1].argmax()))
    greedy = {"prompt": PROMPT.decode(), "completion_ids": ids[len(PROMPT) :]}
    (FIXTURE / name / "greedy.json").write_text(json.dumps(greedy) + "\n")


def write_families() -> None:
    lines = families.random_samples()
    records = ({name: ids.tolist() for name, ids in line._asdict().items()} for line in lines)
    (FIXTURE / "samples.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    for name in families.SHARING_A_SEED:
        write_family(name)


def write_seeded(names: list[str]) -> None:
    for name in names:
        torch.manual_seed(zlib.crc32(name.encode()))
        write_family(name)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if names := sys.argv[1:]:
        write_seeded(names)
        return
    shutil.rmtree(FIXTURE, ignore_errors=True)
    FIXTURE.mkdir()
    tokens = torch.randint(VOCABULARY, (TOKENS,))
    tokens[::17] = PAD
    write_tokens(FIXTURE / "tokens.bin", tokens)
    batches = samples(tokens, LENGTH).split(BATCH)
    data = Data("tokens.bin", LENGTH, [partial(mean_loss, rows=rows) for rows in batches])
    for name, fields in MODELS.items():
        model = random_model({"vocab_size": VOCABULARY, "num_hidden_layers": 2, **fields})
        model.save_pretrained(
            FIXTURE / name / "model", max_shard_size="15KB" if name == "tied" else "1GB"
        )
        for kind in RECIPES:
            write_case(FIXTURE / name, kind, data)
    write_families()
    write_rotary(FIXTURE)
    optimizers.write(FIXTURE / "optimizers.json")
    write_seeded(list(families.SEEDED_BY_NAME))


if __name__ == "__main__":
    main()
