"""Writes fixture/mesh_*: models whose sizes a mesh divides, and 5 steps of each in PyTorch.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_mesh
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from tests.parity import families
from tests.parity.make_fixture import BATCH, FIXTURE, Data, random_model, write_case
from tests.parity.reference import Sample, gradient_norm, loss_one_by_one

DECODER = {
    "vocab_size": 56,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 4,
    "max_position_embeddings": 32,
}
EXPERTS = {**DECODER, "num_experts_per_tok": 2, "output_router_logits": True}
MODELS: dict[str, dict[str, Any]] = {
    "mesh_dense": {
        **DECODER,
        "attention_bias": True,
        "mlp_bias": True,
        "tie_word_embeddings": True,
        "pad_token_id": 30,
    },
    # One stacks its experts, and the other has a parameter for each.
    "mesh_qwen3_moe": {
        **EXPERTS,
        "model_type": "qwen3_moe",
        "num_key_value_heads": 4,
        "moe_intermediate_size": 5,
        "num_experts": 8,
    },
    "mesh_mixtral": {
        **EXPERTS,
        "model_type": "mixtral",
        "intermediate_size": 5,
        "num_local_experts": 4,
        "sliding_window": 5,
    },
}
# No degree divides it, and it cuts the longer samples short.
LENGTH = 23


class Encoder(nn.Module):  # type: ignore[misc]
    """The twin of the model in tests/mesh/encoder.cc."""

    length, features, width, heads, classes = 13, 6, 16, 8, 8

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(self.features, self.width)
        self.places = nn.Parameter(torch.empty(self.length, self.width))
        self.norm = nn.LayerNorm(self.width)
        self.qkv = nn.Linear(self.width, 3 * self.width)
        self.out = nn.Linear(self.width, self.width)
        self.mixer = nn.Linear(self.length, self.length)
        self.up = nn.Linear(self.width, 48)
        self.down = nn.Linear(24, self.width)
        self.head = nn.Linear(self.width, self.classes)

    def forward(self, features: Tensor) -> Tensor:
        x = self.embed(features) + self.places
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(
            functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        )
        x = x + self.mixer(x.transpose(1, 2)).tanh().transpose(1, 2)
        gate, up = self.up(x - x.mean(1, keepdim=True)).chunk(2, -1)
        return self.head(x + self.down(functional.silu(gate) * up))


def write_encoder() -> None:
    model = Encoder()
    for name, weight in model.named_parameters():
        nn.init.normal_(weight, mean=float(name == "norm.weight"), std=0.2)
    tensors = {f"first/{name}": weight.clone() for name, weight in model.state_dict().items()}
    features = torch.randn(5, 7, model.length, model.features)
    labels = torch.randint(-2, model.classes, features.shape[:3]).clamp(min=-1)
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    record = []
    for x, y in zip(features, labels, strict=True):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(x).flatten(0, 1), y.flatten(), ignore_index=-1)
        loss.backward()
        record.append((loss.item(), gradient_norm(model).item()))
        optimizer.step()
    tensors |= {f"last/{name}": weight for name, weight in model.state_dict().items()}
    tensors |= {"features": features, "labels": labels.float(), "steps": torch.tensor(record)}
    save_file(tensors, FIXTURE / "mesh_encoder.safetensors")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rows = map(json.loads, (FIXTURE / "samples.jsonl").read_text().splitlines())
    lines = [Sample(**{name: torch.tensor(ids) for name, ids in row.items()}) for row in rows]
    steps: list[Callable[..., Tensor]] = [
        partial(loss_one_by_one, batch=lines[first : first + BATCH], length=LENGTH)
        for first in range(0, families.COUNT, BATCH)
    ]
    for name, fields in MODELS.items():
        random_model(fields).save_pretrained(FIXTURE / name / "model")
        write_case(FIXTURE / name, "sgd", Data("samples.jsonl", LENGTH, steps))
    write_encoder()


if __name__ == "__main__":
    main()
