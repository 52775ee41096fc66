"""Checks the families of SEEDED_BY_NAME against transformers. CI does not run this.

For each, and for settings that the fixture lacks, Shardwright takes a step and exports the model.
transformers must load that with no missing or unexpected key, find the loss that Shardwright does,
and continue a prompt with the same tokens.

Build //:shardwright. Then, with the Python of bench/environment.yml, in the root:
python -m tests.parity.check_families [NAME ...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from tests.parity.check_transformers import ROOT, TOKENS, Checker, compare
from tests.parity.families import SEEDED_BY_NAME, VOCABULARY
from tests.parity.make_fixture import FIXTURE, PROMPT
from tests.parity.reference import load, mean_loss

NEW_TOKENS = 8
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8}
_FACTORS = {"short_factor": [1.0, 2.0, 3.0], "long_factor": [4.0, 5.0, 6.0]}

# Overrides of a family's fixture.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "qwen3_5-whole": ("qwen3_5", {"partial_rotary_factor": 1.0, "rope_scaling": _YARN}),
    "gemma2-uncapped": (
        "gemma2",
        {"attn_logit_softcapping": None, "final_logit_softcapping": None},
    ),
    "gpt_oss-unscaled": ("gpt_oss", {"rope_scaling": None, "rope_theta": 70}),
    "phi3-short": (
        "phi3",
        {
            "original_max_position_embeddings": 40,
            "max_position_embeddings": 160,
            "rope_scaling": {"type": "su", **_FACTORS},
        },
    ),
    "phi3-unscaled": ("phi3", {"rope_scaling": None, "partial_rotary_factor": 0.5}),
    "smollm3-first": ("smollm3", {"no_rope_layers": [0, 1], "layer_types": None}),
    "olmo3-yarn": ("olmo3", {"rope_parameters": None, "rope_theta": 70, "rope_scaling": _YARN}),
}


def check(checker: Checker, name: str, source: dict[str, Any]) -> None:
    metrics = checker.train(name, source, "fp32")
    folder = checker.work / name / "model"
    model = load(folder)
    loss = mean_loss(model, checker.rows).item()
    compare(f"{name}: loss after training", metrics["validation_loss"], loss)

    arguments = [
        "--prompt",
        PROMPT.decode(),
        f"--max-tokens={NEW_TOKENS}",
        "--device=cpu",
        "--json",
    ]
    command = [str(ROOT / "bazel-bin/shardwright"), "sample", str(folder), *arguments]
    ours = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    prompt = torch.tensor([ours["prompt_ids"]])
    # A model without a tokenizer writes bytes, and none of those ends its text.
    model.generation_config.eos_token_id = None
    theirs = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=NEW_TOKENS, do_sample=False
    )[0, prompt.shape[1] :].tolist()
    if ours["completion_ids"] != theirs:
        raise SystemExit(f"{name}: generates {ours['completion_ids']}, and transformers {theirs}")


def sources() -> dict[str, dict[str, Any]]:
    """The `model` section of each run: loaded, fresh from the fields as written, and varied."""
    found: dict[str, dict[str, Any]] = {}
    cases: dict[str, tuple[str, dict[str, Any]]] = {name: (name, {}) for name in SEEDED_BY_NAME}
    for name, (family, overrides) in (cases | VARIANTS).items():
        fields = SEEDED_BY_NAME[family]
        # The reference here is cross-entropy alone.
        plain = {"output_router_logits": False} if "output_router_logits" in fields else {}
        found[name] = {"from": str(FIXTURE / family / "model"), "config": overrides | plain}
        if name == family:
            found[f"{name}-fresh"] = {"config": fields | plain | {"initializer_range": 0.2}}
    return found


def main() -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as work:
        checker = Checker(Path(work), torch.randint(VOCABULARY, (TOKENS,)))
        for name, source in sources().items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                check(checker, name, source)


if __name__ == "__main__":
    main()
