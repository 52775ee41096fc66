"""transformers' loss and gradient norm under each way to write rotary settings."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch

from tests.parity.families import LENGTH, VOCABULARY
from tests.parity.reference import gradient_norm, load, mean_loss, samples

ORIGINAL = "original_max_position_embeddings"
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 2.0}
YARN = {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 16}
CASES: list[dict[str, Any]] = [
    {"rope_scaling": {"type": "linear", "factor": 3.0}, "max_position_embeddings": 8},
    {"rope_scaling": {"type": "dynamic", "factor": 2.0}},
    {"rope_scaling": {"type": "dynamic", "factor": 2.0}, "max_position_embeddings": 10},
    {"rope_scaling": {**YARN, "finetuned": True}},
    {"rope_parameters": {**YARN, "rope_theta": 30.0, "beta_fast": 2.0, "truncate": False}},
    {"rope_scaling": {**YARN, "factor": None, "mscale": 2.0, "mscale_all_dim": 0.5}},
    {"rope_scaling": {"type": "yarn", "factor": 2.0, "attention_factor": 1.5}, "rope_theta": 50.0},
    {"rope_scaling": {**LLAMA3, ORIGINAL: 20}, ORIGINAL: 8, "rope_theta": 30.0},
    {"rope_scaling": LLAMA3, "rope_theta": 30.0},
    {"rope_scaling": {"type": "linear", "factor": 2.0}, "rope_parameters": {"rope_theta": 5.0}},
    {"partial_rotary_factor": 0.5, "sliding_window": 3},
]


def write_rotary(fixture: Path) -> None:
    """Each case's fields replace those of the llama3 model."""
    tokens = torch.randint(VOCABULARY, (3 * LENGTH + 1,), generator=torch.manual_seed(0))
    base = json.loads((fixture / "llama3/model/config.json").read_text())
    del base["rope_parameters"]
    cases = []
    for fields in CASES:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(fixture / "llama3/model/model.safetensors", folder)
            Path(folder, "config.json").write_text(json.dumps(base | fields))
            model = load(Path(folder))
            loss = mean_loss(model, samples(tokens, LENGTH))
            torch.autograd.backward(loss)
            norm = gradient_norm(model).item()
        cases.append({"fields": fields, "loss": loss.item(), "grad_norm": norm})
    record = {"tokens": tokens.tolist(), "cases": cases}
    (fixture / "rotary.json").write_text(json.dumps(record) + "\n")
