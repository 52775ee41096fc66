"""What the parity scripts share: token files, strict loading and PyTorch's loss."""

import struct
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn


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
        folder, dtype=torch.float32, output_loading_info=True
    )
    if any(info.values()):
        raise SystemExit(f"{folder}: {info}")
    return model


def mean_loss(model: nn.Module, rows: Tensor, compute: torch.dtype = torch.float32) -> Tensor:
    """Computes with the weights cast to `compute`. Gradients reach the fp32 weights."""
    weights = {name: weight.to(compute) for name, weight in model.named_parameters()}
    logits = torch.func.functional_call(model, weights, (rows[:, :-1],)).logits
    return nn.functional.cross_entropy(logits.float().flatten(0, 1), rows[:, 1:].flatten())


def gradient_norm(model: nn.Module) -> Tensor:
    """The global norm, summed in fp64 so that its own rounding does not count."""
    gradients = [p.grad.double() for p in model.parameters() if p.grad is not None]
    return nn.utils.get_total_norm(gradients)
