"""PyTorch's side of gpu_table.py: it writes a workload's inputs, or trains with torch.compile.

Usage: gpu_peer.py prepare CONFIG FOLDER STEPS [MODEL]
       gpu_peer.py train CONFIG FOLDER MICRO

Without a GPU it runs on the CPU and traces the model without generating code, which only serves to
check the scripts.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
import yaml  # type: ignore[import-untyped]
from gpu_table import OUT_OF_MEMORY
from torch_train import Config, Eager, MicroBatch, read_rows, run_step
from transformers.integrations.sdpa_attention import sdpa_attention_forward

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BACKEND = "inductor" if DEVICE == "cuda" else "aot_eager"

Scaled = tuple[torch.Tensor, torch.Tensor]  # Elements in fp8, and their scale.


def to_fp8(x: torch.Tensor, dtype: torch.dtype) -> Scaled:
    largest = torch.finfo(dtype).max
    scale = x.abs().amax().float().clamp(min=1e-12) / largest
    return (x.float() / scale).clamp(-largest, largest).to(dtype), scale


def multiply(a: Scaled, b: Scaled, fast_sums: bool = False) -> torch.Tensor:
    """Returns a @ b.T in bf16."""
    left, right = a[0].contiguous(), b[0].contiguous().t()
    return torch._scaled_mm(
        left, right, a[1], b[1], out_dtype=torch.bfloat16, use_fast_accum=fast_sums
    )


class Fp8Product(torch.autograd.Function):  # type: ignore[misc]
    """x @ weight.T with one scale for each tensor, which is torchao's default recipe."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        factors = to_fp8(x, torch.float8_e4m3fn), to_fp8(weight, torch.float8_e4m3fn)
        context.save_for_backward(*factors[0], *factors[1])
        return multiply(*factors, fast_sums=True)

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, x_scale, weight, weight_scale = context.saved_tensors
        dy, dy_scale = to_fp8(dy, torch.float8_e5m2)
        dx = multiply((dy, dy_scale), (weight.t(), weight_scale))
        return dx, multiply((dy.t(), dy_scale), (x.t(), x_scale))


class Fp8Linear(torch.nn.Linear):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = Fp8Product.apply(x.flatten(0, -2).bfloat16(), self.weight.bfloat16())
        return (y if self.bias is None else y + self.bias.bfloat16()).unflatten(0, x.shape[:-1])


class Peer(Eager):
    """The loss is compiled with the model, or `by_layer` with the output head alone."""

    def __init__(self, model: torch.nn.Module, config: Config) -> None:
        super().__init__(model, config)
        if config["precision"].get("matmul") == "fp8":
            for module in model.model.layers.modules():
                if type(module) is torch.nn.Linear:
                    module.__class__ = Fp8Linear
        self.compiled: Callable[[MicroBatch], torch.Tensor]
        if config.get("x-peer", {}).get("by_layer"):
            for layer in model.model.layers:
                layer.compile(backend=BACKEND)
            self.head = torch.compile(self.head_loss, backend=BACKEND)
            self.compiled = self.loss_by_layer
        else:
            self.compiled = torch.compile(super().loss, backend=BACKEND)

    def head_loss(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(self.model.lm_head(states).flatten(0, 1), targets.flatten())

    def loss_by_layer(self, rows: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16):
            states = self.model.model(input_ids=rows[:, :-1], use_cache=False).last_hidden_state
            return self.head(states, rows[:, 1:])

    def loss(self, rows: MicroBatch) -> torch.Tensor:
        return self.compiled(rows)


def flops_per_token(model: transformers.PreTrainedModel, length: int) -> float:
    """Counts both passes over the matrices that a token meets, and unmasked attention."""
    shape = model.config
    tables = {id(m.weight) for m in model.modules() if isinstance(m, torch.nn.Embedding)}
    tables.discard(id(model.get_output_embeddings().weight))
    weights: float = sum(
        p.numel() * (shape.num_experts_per_tok / shape.num_experts if ".experts." in name else 1)
        for name, p in model.named_parameters()
        if p.dim() > 1 and id(p) not in tables
    )
    heads = shape.num_attention_heads
    width: int = heads * (getattr(shape, "head_dim", None) or shape.hidden_size // heads)
    return 6 * (weights + int(shape.num_hidden_layers) * length * width)


def prepare(config: Config, folder: Path, steps: int, given: list[str]) -> None:
    """Writes the first weights, a token's operations, and random tokens in llm.c's format."""
    torch.manual_seed(0)
    models = transformers.AutoModelForCausalLM
    if given:
        model = models.from_pretrained(given[0], dtype=torch.bfloat16)
    else:
        shape = transformers.AutoConfig.for_model(**config["model"]["config"])
        with torch.device(DEVICE):  # The CPU takes minutes to draw billions of weights.
            model = models.from_config(shape, dtype=torch.bfloat16)
    model.save_pretrained(folder / "model")
    length = config["data"]["sequence_length"]
    (folder / "flops").write_text(str(flops_per_token(model, length)))
    count = steps * config["batch"]["global"] * length + 1
    header = np.zeros(256, "<i4")
    header[:3] = (20240801, 7, count)
    tokens = np.random.default_rng(0).integers(model.config.vocab_size, size=count).astype("<u4")
    (folder / "tokens.bin").write_bytes(header.tobytes() + tokens.tobytes())


def train(config: Config, folder: Path, micro: int) -> None:
    config["device"], config["batch"]["micro"] = DEVICE, micro
    # Under the name "sdpa", a compiled model gets a dense mask, and so loses the causal kernels.
    transformers.AttentionInterface.register("causal", sdpa_attention_forward)
    # PyTorch's gradients and moments have the type of their weights.
    narrow = config["precision"].get("master") == "bf16"
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder / "model",
        attn_implementation="causal",
        dtype=torch.bfloat16 if narrow else torch.float32,
    )
    peer = Peer(model.to(DEVICE).train(), config)
    batches = read_rows(folder / "tokens.bin", config, peer.micro_steps)
    lines = [json.dumps(run_step(peer, batch)) for batch in batches]
    (folder / "peer.jsonl").write_text("\n".join(lines))


def main() -> None:
    command, path, folder, number, *rest = sys.argv[1:]
    config = yaml.safe_load(Path(path).read_text())
    if command == "prepare":
        prepare(config, Path(folder), int(number), rest)
        return
    try:
        train(config, Path(folder), int(number))
    except torch.OutOfMemoryError:
        sys.exit(OUT_OF_MEMORY)


if __name__ == "__main__":
    main()
