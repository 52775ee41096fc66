"""What the parity scripts share: token files, strict loading and PyTorch's loss."""

import struct
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn

MASKED = -100
# PyTorch's fused attention has no cap and no sinks, and transformers silently drops the cap.
ONLY_EAGER = ("gemma2", "gpt_oss")


class Sample(NamedTuple):
    """A line of JSONL."""

    input_ids: Tensor
    labels: Tensor


def write_tokens(path: Path, tokens: Tensor) -> None:
    """Writes an llm.c file of 16-bit tokens."""
    header = struct.pack("<3i", 20240520, 1, len(tokens)).ljust(1024, b"\0")
    path.write_bytes(header + struct.pack(f"<{len(tokens)}H", *tokens.tolist()))


def samples(tokens: Tensor, length: int) -> Tensor:
    """Row i is tokens [i * length, i * length + length], both ends included."""
    return tokens.unfold(0, length + 1, length)


def load(folder: Path) -> Any:
    """Loads a folder in fp32, and insists that its keys are exactly the model's."""
    model, info = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, experts_implementation="eager"
    )
    if model.config.model_type in ONLY_EAGER:
        model.set_attn_implementation("eager")
    if any(info.values()):
        raise SystemExit(f"{folder}: {info}")
    return model


def mean_loss(model: nn.Module, rows: Tensor, compute: torch.dtype = torch.float32) -> Tensor:
    """Computes with the weights cast to `compute`. Gradients reach the fp32 weights."""
    weights = {name: weight.to(compute) for name, weight in model.named_parameters()}
    logits = torch.func.functional_call(model, weights, (rows[:, :-1],)).logits
    return nn.functional.cross_entropy(logits.float().flatten(0, 1), rows[:, 1:].flatten())


def loss_one_by_one(
    model: Any, batch: list[Sample], length: int, compute: torch.dtype = torch.float32
) -> Tensor:
    """The mean over all targets, from transformers' own loss of each sample by itself."""
    weights = {name: weight.to(compute) for name, weight in model.named_parameters()}
    weights |= {n: b.to(compute) for n, b in model.named_buffers() if n.endswith("layer_scalar")}
    total, count = torch.zeros(()), 0
    for ids, labels in batch:
        targets = nn.functional.pad(labels[1:], (0, 1), value=MASKED)[None, :length]
        if scored := int((targets != MASKED).sum()):
            inputs = {"input_ids": ids[None, :length], "labels": targets, "shift_labels": targets}
            total = total + scored * torch.func.functional_call(model, weights, (), inputs).loss
            count += scored
    return total / count


def gradient_norm(model: nn.Module) -> Tensor:
    """The global norm, summed in fp64 so that its own rounding does not count."""
    gradients = [p.grad.double() for p in model.parameters() if p.grad is not None]
    return nn.utils.get_total_norm(gradients)
