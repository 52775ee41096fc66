"""Writes fixture/adapters/: PEFT folders for some of the models, and PEFT's 5 steps from them.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_adapters
It follows make_fixture.py, which empties fixture/.
"""

import json
import shutil
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import peft
import torch
from safetensors.torch import save_file

from tests.parity import families
from tests.parity.make_fixture import BATCH, FIXTURE, LENGTH, RECIPES, Data, family_data, take_steps
from tests.parity.reference import load, mean_loss, samples

# For each model, its optimizer and its LoraConfig.
ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "untied": ("adamw", {"r": 3, "lora_alpha": 7, "target_modules": "all-linear"}),
    "gpt2": (
        "sgd",
        {
            "r": 2,
            "lora_alpha": 3,
            "use_rslora": True,
            "target_modules": r".*\.c_(attn|proj)",
            "fan_in_fan_out": True,
        },
    ),
    "mixtral": (
        "sgd",
        {"r": 4, "lora_alpha": 4, "target_modules": ["q_proj", "v_proj"], "layers_to_transform": 0},
    ),
    "qwen3_5": (
        "sgd",
        {"r": 1, "lora_alpha": 2, "target_modules": r".*\.layers\.[01]\..*_attn\..*proj.*"},
    ),
    "gemma4": (
        "sgd",
        {"r": 1, "lora_alpha": 2, "target_modules": r".*([kv]_proj|per_layer.*projection)"},
    ),
    "gpt_oss": ("sgd", {"r": 1, "lora_alpha": 2, "target_modules": ["q_proj", "o_proj"]}),
    "phi3": ("sgd", {"r": 2, "lora_alpha": 3, "target_modules": "all-linear"}),
}


def read_data(model: str) -> Data:
    if model not in families.FAMILIES:
        tokens = torch.from_numpy(
            np.fromfile(FIXTURE / "tokens.bin", "<u2", offset=1024).astype("i8")
        )
        batches = samples(tokens, LENGTH).split(BATCH)
        return Data("tokens.bin", LENGTH, [partial(mean_loss, rows=rows) for rows in batches])
    return family_data()


def write_case(name: str, kind: str, options: dict[str, Any]) -> None:
    folder = FIXTURE / "adapters" / name
    config = peft.LoraConfig(task_type="CAUSAL_LM", **options)
    model = peft.get_peft_model(load(FIXTURE / name / "model"), config)
    # A B of zeros would leave A without a gradient in the first step.
    for weight in model.parameters():
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=0.1)
    config.base_model_name_or_path = f"tests/parity/fixture/{name}/model"
    model.save_pretrained(folder / "first", save_embedding_layers=False)
    (folder / "first" / "README.md").unlink()

    data = read_data(name)
    losses, norms = take_steps(model.get_base_model(), kind, data, torch.float32)
    last = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    save_file(last, folder / f"{kind}.safetensors")
    record = {
        "made_with": f"PyTorch {torch.__version__}, PEFT {peft.__version__}",
        "data": data.file,
        "sequence_length": data.sequence_length,
        "batch": BATCH,
        **asdict(RECIPES[kind]),
        "loss": losses,
        "grad_norm": norms,
    }
    (folder / f"{kind}.json").write_text(json.dumps(record, indent=2) + "\n")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    shutil.rmtree(FIXTURE / "adapters", ignore_errors=True)
    for name, (kind, options) in ADAPTERS.items():
        write_case(name, kind, options)


if __name__ == "__main__":
    main()
