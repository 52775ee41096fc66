"""The peer of a packed fine-tune: transformers on padding-free batches.

A step's samples are joined into one row with no padding, as `DataCollatorWithFlattening` joins
them. Attention is the variable-length FlashAttention that PyTorch ships.
"""

import inspect
import json
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention.varlen import varlen_attn

Batch = dict[str, Any]

# Later versions of PyTorch take grouped heads only when asked to.
GROUPED = {"enable_gqa": True} if "enable_gqa" in inspect.signature(varlen_attn).parameters else {}


def attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: None,
    *,
    scaling: float,
    sample_starts: torch.Tensor,
    longest_sample: int,
    **unused: object,
) -> tuple[torch.Tensor, None]:
    """For transformers' AttentionInterface. The operands are [1, heads, tokens, size]."""
    q, k, v = (x[0].transpose(0, 1).to(value.dtype).contiguous() for x in (query, key, value))
    samples = (sample_starts, sample_starts, longest_sample, longest_sample)
    return varlen_attn(q, k, v, *samples, scale=scaling, window_size=(-1, 0), **GROUPED)[None], None


def read_batches(path: Path, size: int) -> Iterator[Batch]:
    samples = [json.loads(line) for line in path.read_text().splitlines()]
    # One bound for all steps, so that the model is compiled once.
    longest = max(len(sample["input_ids"]) - 1 for sample in samples)
    for first in range(0, len(samples), size):
        step = samples[first : first + size]
        lengths = [len(sample["input_ids"]) - 1 for sample in step]
        yield {
            "input_ids": torch.tensor([[x for s in step for x in s["input_ids"][:-1]]]),
            "position_ids": torch.cat([torch.arange(length) for length in lengths])[None],
            "targets": torch.tensor([[x for s in step for x in s["labels"][1:]]]),
            "sample_starts": torch.tensor([0, *accumulate(lengths)], dtype=torch.int32),
            "longest_sample": longest,
        }


def to_device(batch: Batch, device: str) -> Batch:
    moved = {name: x.to(device) if torch.is_tensor(x) else x for name, x in batch.items()}
    for name in ("input_ids", "position_ids", "targets"):
        torch._dynamo.mark_dynamic(moved[name], 1)
    return moved


def loss(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    inputs = {name: x for name, x in batch.items() if name != "targets"}
    return F.cross_entropy(model(**inputs, use_cache=False).logits[0], batch["targets"][0])
