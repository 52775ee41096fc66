"""Checks the shardwright binary against transformers. CI does not run this.

transformers loads each kind of export with no missing or unexpected key, and finds the loss that
Shardwright does. check_families.py has the families that are not here.

Build //:shardwright and //tests/parity:split_model. Then, with the Python of
bench/environment.yml, in the root: python -m tests.parity.check_transformers
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from tests.parity.families import SHARING_A_SEED
from tests.parity.reference import gradient_norm, load, mean_loss, samples, write_tokens

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
LENGTH = 32
BATCH = 3
TOKENS = LENGTH * BATCH + 1
FRESH = {
    "vocab_size": 53,
    "hidden_size": 24,
    "intermediate_size": 31,
    "num_hidden_layers": 1,
    "num_attention_heads": 3,
    "initializer_range": 0.2,
    "rope_theta": 70,
}

# Settings that the fixture lacks, as overrides in the spelling of transformers 4.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "qwen3_moe-normalized": (
        "qwen3_moe",
        {"norm_topk_prob": True, "use_sliding_window": False, "output_router_logits": False},
    ),
    "gemma3-yarn": (
        "gemma3",
        {
            "layer_types": None,
            "sliding_window_pattern": 3,
            "rope_theta": 70,
            "rope_local_base_freq": 9,
            "rope_scaling": {"rope_type": "yarn", "factor": 2.0},
        },
    ),
}


class Checker:
    """Runs both sides on one batch, which is the training and the validation data."""

    def __init__(self, work: Path, tokens: Tensor) -> None:
        self.work = work
        self.rows = samples(tokens, LENGTH)
        write_tokens(work / "tokens.bin", tokens)

    def train(self, name: str, model: dict[str, Any], export: str) -> dict[str, float]:
        """Takes one step, and returns its metrics."""
        config = {
            "model": model,
            "data": {"train": "tokens.bin", "validation": "tokens.bin", "sequence_length": LENGTH},
            "batch": {"global": BATCH},
            "steps": 1,
            "optimizer": {"type": "sgd", "lr": 0.1},
            "device": "cpu",
            "ranks": 3,
            "sharding": {"stage": 3},
            "output": {"dir": name, "export": export},
        }
        path = self.work / f"{name}.yaml"
        path.write_text(json.dumps(config))
        subprocess.run([ROOT / "bazel-bin/shardwright", "train", path], check=True)
        metrics: dict[str, float] = json.loads((self.work / name / "metrics.jsonl").read_text())
        return metrics

    def first_step(self, name: str, folder: Path) -> None:
        metrics = self.train(f"{name}-step", {"from": str(folder)}, "none")
        model = load(folder)
        loss = mean_loss(model, self.rows)
        torch.autograd.backward(loss)
        compare(f"{name}: loss", metrics["loss"], loss.item())
        compare(f"{name}: gradient norm", metrics["grad_norm"], gradient_norm(model).item())

    def exports(self, name: str, model: dict[str, Any]) -> None:
        trained_loss = self.train(name, model, "fp32")["validation_loss"]
        folder = self.work / name / "model"
        exact = load(folder)
        compare(f"{name}: loss after training", trained_loss, mean_loss(exact, self.rows).item())

        split = self.work / f"{name}-split"
        subprocess.run([ROOT / "bazel-bin/tests/parity/split_model", folder, split], check=True)
        assert (split / "model.safetensors.index.json").exists()
        compare(f"{name}: loss, sharded", trained_loss, mean_loss(load(split), self.rows).item())

        for export, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
            self.train(f"{name}-{export}", model, export)
            rounded = self.work / f"{name}-{export}" / "model"
            assert transformers.AutoConfig.from_pretrained(rounded).dtype == dtype
            for ours, master in zip(load(rounded).parameters(), exact.parameters(), strict=True):
                assert torch.equal(ours, master.to(dtype).float()), "not rounded as PyTorch does"
            self.first_step(f"{name}-{export}", rounded)


def compare(what: str, ours: float, theirs: float) -> None:
    error = abs(ours / theirs - 1)
    print(f"{what}: {ours:.7f} against {theirs:.7f}, relative error {error:.1e}")
    if not error <= 1e-4:
        raise SystemExit(f"{what} is more than 1e-4 from transformers")


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        torch.manual_seed(0)
        checker = Checker(Path(work), torch.randint(53, (TOKENS,)))
        for name in ("tied", "untied", *SHARING_A_SEED):
            # The reference here is cross-entropy alone.
            config = {"output_router_logits": False} if name in ("mixtral", "qwen3_moe") else {}
            folder = HERE / "fixture" / name / "model"
            checker.exports(name, {"from": str(folder), "config": config})
        for name, (family, config) in VARIANTS.items():
            folder = HERE / "fixture" / family / "model"
            checker.exports(name, {"from": str(folder), "config": config})
        checker.exports("fresh", {"config": FRESH})


if __name__ == "__main__":
    main()
