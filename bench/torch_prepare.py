"""Writes the weights and tokens that every trainer of a comparison starts from.

Usage: torch_prepare.py CONFIG FOLDER STEPS

It prints the floating-point operations that the model needs for one step.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
import yaml  # type: ignore[import-untyped]


def write_tokens(path: Path, count: int, vocabulary: int) -> None:
    """Writes random tokens as an llm.c file of version 7."""
    header = np.zeros(256, "<i4")
    header[:3] = (20240801, 7, count)
    tokens = np.random.default_rng(0).integers(vocabulary, size=count).astype("<u4")
    path.write_bytes(header.tobytes() + tokens.tobytes())


def flops_per_token(model: transformers.PreTrainedModel, length: int) -> int:
    """Counts the products of both passes, and the half of attention that is not masked."""
    tables = {id(m.weight) for m in model.modules() if isinstance(m, torch.nn.Embedding)}
    tables.discard(id(model.get_output_embeddings().weight))
    weights = sum(p.numel() for p in model.parameters() if p.dim() > 1 and id(p) not in tables)
    return int(6 * (weights + model.config.num_hidden_layers * length * model.config.hidden_size))


def main() -> None:
    config = yaml.safe_load(Path(sys.argv[1]).read_text())
    folder, steps = Path(sys.argv[2]), int(sys.argv[3])
    length = config["data"]["sequence_length"]
    tokens = config["batch"]["global"] * length

    torch.manual_seed(0)
    shape = transformers.AutoConfig.for_model(**config["model"]["config"])
    model = transformers.AutoModelForCausalLM.from_config(shape)
    model.save_pretrained(folder / "model")
    write_tokens(folder / "tokens.bin", steps * tokens + 1, shape.vocab_size)
    print(tokens * flops_per_token(model, length))


if __name__ == "__main__":
    main()
