"""Writes the weights and tokens that every trainer of a comparison starts from.

Usage: torch_prepare.py CONFIG FOLDER STEPS [MODEL]

The weights are those of the folder MODEL, or of the config's `model.from`, or else random. The
tokens are those of its `x-text`, or else random. It prints the tokens of an average step, and the
floating-point operations that the model needs for them.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
import yaml  # type: ignore[import-untyped]


def write_tokens(path: Path, tokens: np.ndarray) -> None:
    """Writes an llm.c file of version 7."""
    header = np.zeros(256, "<i4")
    header[:3] = (20240801, 7, tokens.size)
    path.write_bytes(header.tobytes() + tokens.astype("<u4").tobytes())


def write_samples(path: Path, count: int, median: int, longest: int, vocabulary: int) -> list[int]:
    """Writes random samples as JSONL, and returns how many inputs each has."""
    random = np.random.default_rng(0)
    lengths: list[int] = (
        random.lognormal(np.log(median), 0.7, count).clip(8, longest).astype(int).tolist()
    )
    with path.open("w") as file:
        for length in lengths:
            ids = random.integers(vocabulary, size=length + 1).tolist()
            labels = [-100] * (length // 3) + ids[length // 3 :]
            print(json.dumps({"input_ids": ids, "labels": labels}), file=file)
    return lengths


def flops_per_token(model: transformers.PreTrainedModel, length: float) -> int:
    """Counts the products of both passes, and the half of attention that is not masked."""
    tables = {id(m.weight) for m in model.modules() if isinstance(m, torch.nn.Embedding)}
    tables.discard(id(model.get_output_embeddings().weight))
    weights = sum(p.numel() for p in model.parameters() if p.dim() > 1 and id(p) not in tables)
    # A stack of matrices holds a layer's experts, of which a token meets only some.
    for stack in (p for name, p in model.named_parameters() if p.dim() == 3 and "expert" in name):
        weights -= (len(stack) - model.config.num_experts_per_tok) * stack[0].numel()
    return int(6 * (weights + model.config.num_hidden_layers * length * model.config.hidden_size))


def main() -> None:
    config = yaml.safe_load(Path(sys.argv[1]).read_text())
    folder, steps = Path(sys.argv[2]), int(sys.argv[3])
    length = config["data"]["sequence_length"]
    samples = steps * config["batch"]["global"]

    torch.manual_seed(0)
    if given := sys.argv[4] if sys.argv[4:] else config["model"].get("from"):
        model = transformers.AutoModelForCausalLM.from_pretrained(given, dtype=torch.float32)
    else:
        shape = transformers.AutoConfig.for_model(**config["model"]["config"])
        model = transformers.AutoModelForCausalLM.from_config(shape)
    model.save_pretrained(folder / "model")
    vocabulary = model.config.vocab_size
    if median := config.get("x-median-sample"):
        lengths = write_samples(folder / "samples.jsonl", samples, median, length, vocabulary)
    else:
        lengths = [length] * samples
        count = samples * length + 1
        if name := config.get("x-text"):
            text = (Path(sys.argv[1]).parent / name).read_text()
            ids = np.resize(transformers.AutoTokenizer.from_pretrained(given).encode(text), count)
        else:
            ids = np.random.default_rng(0).integers(vocabulary, size=count)
        write_tokens(folder / "tokens.bin", ids)
    tokens = sum(lengths) // steps
    # A token attends within its sample, so long samples weigh more.
    print(tokens, tokens * flops_per_token(model, sum(n * n for n in lengths) / sum(lengths)))


if __name__ == "__main__":
    main()
