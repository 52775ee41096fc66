"""Trains the CPU workload with PyTorch eager, and prints metrics as `shardwright train` logs them.

Usage: torch_train.py CONFIG FOLDER STEPS

FOLDER gets the tokens and the first weights, so that Shardwright can train on the same ones.
"""

import json
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
import yaml  # type: ignore[import-untyped]


def write_tokens(path: Path, count: int, vocabulary: int) -> torch.Tensor:
    """Writes random tokens as an llm.c file, and returns them."""
    tokens = torch.randint(vocabulary, (count,))
    header = np.zeros(256, "<i4")
    header[:3] = (20240520, 1, count)
    path.write_bytes(header.tobytes() + tokens.numpy().astype("<u2").tobytes())
    return tokens


def make_optimizer(model: torch.nn.Module, settings: dict[str, Any]) -> torch.optim.Optimizer:
    matrices = [p for p in model.parameters() if p.dim() > 1]
    vectors = [p for p in model.parameters() if p.dim() == 1]
    return torch.optim.AdamW(
        [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}],
        lr=settings["lr"],
        betas=tuple(settings["betas"]),
        eps=settings["eps"],
        weight_decay=settings["weight_decay"],
        fused=True,  # PyTorch's fastest form on the CPU.
    )


def exact_norm(model: torch.nn.Module) -> float:
    """Returns the gradient norm, summed in double. PyTorch's own is off by 1e-4 at this size."""
    return math.hypot(*(p.grad.double().norm().item() for p in model.parameters()))


def train(config: dict[str, Any], folder: Path, steps: int) -> None:
    length = config["data"]["sequence_length"]
    batch, micro = config["batch"]["global"], config["batch"]["micro"]
    shape = transformers.AutoConfig.for_model(**config["model"]["config"])
    model = transformers.AutoModelForCausalLM.from_config(shape, attn_implementation="sdpa")
    model.save_pretrained(folder / "model")
    tokens = write_tokens(folder / "tokens.bin", steps * batch * length + 1, shape.vocab_size)
    optimizer = make_optimizer(model, config["optimizer"])

    for samples in tokens.unfold(0, length + 1, length).split(batch):
        start = time.perf_counter()
        loss = 0.0
        for rows in samples.split(micro):
            logits = model(input_ids=rows[:, :-1], use_cache=False).logits
            share = F.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten()) * micro / batch
            share.backward()
            loss += share.item()
        pause = time.perf_counter()
        norm = exact_norm(model)
        start += time.perf_counter() - pause
        torch.nn.utils.clip_grad_norm_(model.parameters(), config["optimizer"]["clip_norm"])
        optimizer.step()
        optimizer.zero_grad()
        seconds = time.perf_counter() - start
        print(json.dumps({"loss": loss, "grad_norm": norm, "seconds": seconds}))


def main() -> None:
    config, folder, steps = sys.argv[1:]
    torch.manual_seed(0)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    transformers.logging.disable_progress_bar()
    train(yaml.safe_load(Path(config).read_text()), Path(folder), int(steps))


if __name__ == "__main__":
    main()
