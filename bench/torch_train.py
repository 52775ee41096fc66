"""One rank of a peer. It trains a workload, and logs metrics as `shardwright train` does.

Usage: torch_train.py eager|compile|fsdp2|deepspeed[-bf16] CONFIG INPUTS OUTPUT

INPUTS is the folder that torch_prepare.py wrote. RANK and WORLD_SIZE give the rank's place.
"""

import json
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
import torch_packed
import transformers
import yaml  # type: ignore[import-untyped]
from transformers.integrations.sdpa_attention import sdpa_attention_forward

RANK = int(os.environ.get("RANK", "0"))
RANKS = int(os.environ.get("WORLD_SIZE", "1"))

Config = dict[str, Any]
# Rows of tokens, or packed samples.
MicroBatch: TypeAlias = torch.Tensor | torch_packed.Batch


def make_optimizer(model: torch.nn.Module, settings: Config) -> torch.optim.Optimizer:
    matrices = [p for p in model.parameters() if p.dim() > 1]
    vectors = [p for p in model.parameters() if p.dim() == 1]
    return torch.optim.AdamW(
        [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}],
        lr=settings["lr"],
        betas=tuple(settings["betas"]),
        eps=settings["eps"],
        weight_decay=settings["weight_decay"],
        fused=True,
    )


def sum_over_ranks(value: float) -> float:
    total = torch.tensor(value, dtype=torch.float64)
    if RANKS > 1:
        dist.all_reduce(total)
    return float(total)


class Eager:
    def __init__(self, model: torch.nn.Module, config: Config) -> None:
        self.model = model
        self.config = config
        batch = config["batch"]
        self.micro_steps: int = batch["global"] // (batch.get("micro", batch["global"]) * RANKS)
        self.optimizer = make_optimizer(model, config["optimizer"])
        self.untimed_seconds = 0.0

    def loss(self, rows: MicroBatch) -> torch.Tensor:
        narrow = self.config["precision"]["compute"] == "bf16"
        with torch.autocast(self.config["device"], torch.bfloat16, enabled=narrow):
            if isinstance(rows, dict):
                return torch_packed.loss(self.model, rows)
            logits = self.model(input_ids=rows[:, :-1], use_cache=False).logits
            return F.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())

    def backward(self, loss: torch.Tensor) -> None:
        (loss / self.micro_steps).backward()

    def exact_norm(self) -> float:
        """Sums in double, off the clock. In fp32 on the CPU the norm is off by 1e-4."""
        start = time.perf_counter()
        squares = 0.0
        for parameter in self.model.parameters():
            local = parameter.grad.to_local() if RANKS > 1 else parameter.grad
            # In pieces, to leave the peak memory alone.
            squares += sum(float(x.double().square().sum()) for x in local.flatten().split(1 << 16))
        self.untimed_seconds += time.perf_counter() - start
        return math.sqrt(sum_over_ranks(squares))

    def update(self) -> float:
        """Returns the gradient norm."""
        exact = self.exact_norm() if self.config["device"] == "cpu" else None
        limit = self.config["optimizer"]["clip_norm"]
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), limit)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(norm) if exact is None else exact


class Compiled(Eager):
    """The loss is compiled with the model, so that it fuses with the output head."""

    def __init__(self, model: torch.nn.Module, config: Config) -> None:
        super().__init__(model, config)
        self.compiled = torch.compile(super().loss)

    def loss(self, rows: MicroBatch) -> torch.Tensor:
        return self.compiled(rows)


class Fsdp2(Eager):
    def __init__(self, model: torch.nn.Module, config: Config) -> None:
        from torch.distributed.fsdp import fully_shard

        mesh = dist.init_device_mesh(config["device"], (RANKS,))
        for module in (*model.model.layers, model):
            fully_shard(module, mesh=mesh)
        super().__init__(model, config)


class DeepSpeed(Eager):
    def __init__(self, model: torch.nn.Module, config: Config) -> None:
        import deepspeed

        super().__init__(model, config)
        settings = {
            "train_micro_batch_size_per_gpu": config["batch"]["micro"],
            "gradient_accumulation_steps": self.micro_steps,
            "gradient_clipping": config["optimizer"]["clip_norm"],
            "zero_optimization": {"stage": 3},
        }
        self.model, *_ = deepspeed.initialize(
            model=model, optimizer=self.optimizer, config=settings
        )

    def backward(self, loss: torch.Tensor) -> None:
        self.model.backward(loss)
        self.model.step()  # It updates after the last micro-step alone.

    def update(self) -> float:
        return float(self.model.get_global_grad_norm())


PEERS = {"eager": Eager, "compile": Compiled, "fsdp2": Fsdp2, "deepspeed": DeepSpeed}


def run_step(peer: Eager, batch: MicroBatch) -> dict[str, float]:
    device = peer.config["device"]
    start = time.perf_counter()
    peer.untimed_seconds = 0.0
    total = torch.zeros((), device=device)
    moved = [torch_packed.to_device(batch, device)] if isinstance(batch, dict) else batch.to(device)
    for rows in moved:
        loss = peer.loss(rows)
        peer.backward(loss)
        total += loss.detach()
    metrics = {"grad_norm": peer.update()}
    # Reading it waits for the device.
    metrics["loss"] = sum_over_ranks(float(total)) / (peer.micro_steps * RANKS)
    metrics["seconds"] = time.perf_counter() - start - peer.untimed_seconds
    return metrics


def read_rows(path: Path, config: Config, micro_steps: int) -> Iterator[torch.Tensor]:
    """Yields this rank's rows for each step, by micro-step."""
    length = config["data"]["sequence_length"]
    tokens = torch.from_numpy(np.fromfile(path, "<u4", offset=1024).astype("i8"))
    samples = tokens.unfold(0, length + 1, length)
    for batch in samples.unflatten(0, (-1, micro_steps, RANKS, config["batch"]["micro"])):
        yield batch[:, RANK]


def train(name: str, config: Config, inputs: Path, output: Path) -> None:
    # Under the name "sdpa", a compiled model gets a dense mask, and so loses the causal kernels.
    transformers.AttentionInterface.register("causal", sdpa_attention_forward)
    transformers.AttentionInterface.register("packed", torch_packed.attention)
    if name.endswith("-bf16"):
        name, config["precision"]["compute"] = name.split("-")
    samples = inputs / "samples.jsonl"
    model = transformers.AutoModelForCausalLM.from_pretrained(
        inputs / "model", attn_implementation="packed" if samples.exists() else "causal"
    )
    peer = PEERS[name](model.to(config["device"]).train(), config)
    batches: Iterable[MicroBatch] = (
        torch_packed.read_batches(samples, config["batch"]["global"])
        if samples.exists()
        else read_rows(inputs / "tokens.bin", config, peer.micro_steps)
    )
    for batch in batches:
        metrics = run_step(peer, batch)
        if RANK == 0:
            with (output / "metrics.jsonl").open("a") as log:
                print(json.dumps(metrics), file=log)
    if config["device"] == "cuda":
        summary = {"plan": {"device_bytes": torch.cuda.max_memory_allocated()}}
        (output / "summary.json").write_text(json.dumps(summary))


def main() -> None:
    name, config, inputs, output = sys.argv[1:]
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // RANKS))
    if RANKS > 1:
        dist.init_process_group("gloo", f"file://{output}/meeting", rank=RANK, world_size=RANKS)
    train(name, yaml.safe_load(Path(config).read_text()), Path(inputs), Path(output))
    if RANKS > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
