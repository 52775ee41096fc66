"""Writes published/: small files as PyTorch, transformers and PEFT save them, with their results.

Run it in the environment of bench/environment.yml, from the root of the tree.
"""

import json
import shutil
from collections import OrderedDict
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

FOLDER = Path(__file__).parent / "published"
TOKENS = [3, 9, 4, 12, 7, 5, 11, 6]
TEXT = {
    "vocab_size": 16,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 4,
}
VISION = {
    "hidden_size": 4,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 2,
    "patch_size": 1,
}


def write_views() -> None:
    """One dict in each form of torch.save, and its tensors made dense."""
    matrix = torch.arange(12.0).reshape(3, 4)
    views = OrderedDict(
        matrix=matrix,
        transposed=matrix.t(),
        tail=matrix[1:],
        columns=matrix[:, ::2],
        permuted=torch.arange(24).bfloat16().reshape(2, 3, 4).permute(1, 2, 0),
        parameter=torch.nn.Parameter(torch.arange(3).half()),
        positions=torch.arange(3).expand(1, -1),
        mask=torch.tensor([True, False]),
        fp8=torch.arange(4.0).to(torch.float8_e4m3fn),
        scalar=torch.tensor(-1e4),
    )
    torch.save(views, FOLDER / "zip.bin")
    torch.save(dict(views), FOLDER / "protocol4.bin", pickle_protocol=4)
    torch.save(views, FOLDER / "legacy.bin", _use_new_zipfile_serialization=False)
    torch.save(torch.nn.Linear(1, 1), FOLDER / "module.bin")
    torch.save({"state_dict": views}, FOLDER / "nested.bin")
    dense = {name: view.detach().contiguous().clone() for name, view in views.items()}
    save_file(dense, FOLDER / "views.safetensors")


def write_quantized() -> None:
    """Tensors in fp8 with blocks of 2 by 4 and in MXFP4, and what they stand for."""
    fp8: dict[str, torch.Tensor] = {"blocks.activation_scale": torch.tensor(2.0)}
    wide = {}
    for name, shape, scales in [
        ("blocks.weight", (4, 8), torch.rand(2, 2)),
        ("experts", (2, 4, 8), torch.rand(2, 2, 2).bfloat16()),
        ("whole.weight", (4, 8), torch.tensor(0.3)),
        ("exponents.weight", (4, 8), torch.randint(120, 130, (2, 2), dtype=torch.uint8)),
    ]:
        fp8[name] = (100 * torch.randn(shape)).to(torch.float8_e4m3fn)
        fp8[name + "_scale_inv"] = scales
        wide[name] = Fp8Dequantize(None)._dequantize_one(fp8[name], scales, torch.float32)
    # transformers widens only whole blocks, so this is a corner of such a matrix.
    fp8["ragged.weight"] = fp8["blocks.weight"][:3, :5].clone()
    fp8["ragged.weight_scale_inv"] = fp8["blocks.weight_scale_inv"].clone()
    wide["ragged.weight"] = wide["blocks.weight"][:3, :5].clone()
    save_file(fp8, FOLDER / "fp8.safetensors")
    save_file(wide, FOLDER / "fp8-wide.safetensors")

    blocks = torch.randint(0, 256, (2, 3, 2, 16), dtype=torch.uint8)
    scales = torch.randint(120, 130, (2, 3, 2), dtype=torch.uint8)
    save_file({"up_blocks": blocks, "up_scales": scales}, FOLDER / "mxfp4.safetensors")
    up = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    save_file({"up": up}, FOLDER / "mxfp4-wide.safetensors")


def randomized(model: Any) -> Any:
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.5)
    return model.eval()


def loss_of(model: Any) -> float:
    tokens = torch.tensor([TOKENS])
    return float(model(input_ids=tokens, labels=tokens).loss.detach())


def write_gemma3() -> dict[str, float]:
    """A tied wrapper under its published names, and an adapter that reaches its vision tower."""
    config = transformers.Gemma3Config(
        text_config=TEXT, vision_config=VISION, mm_tokens_per_image=1
    )
    model = randomized(transformers.Gemma3ForConditionalGeneration(config))
    model.save_pretrained(FOLDER / "gemma3")
    base = loss_of(model)
    lora = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    adapted = peft.get_peft_model(model, lora)
    for name, parameter in adapted.named_parameters():
        if "language_model" in name and "lora_B" in name:
            torch.nn.init.normal_(parameter)
    adapted.save_pretrained(FOLDER / "gemma3-adapter")
    (FOLDER / "gemma3-adapter/README.md").unlink()
    return {"gemma3": base, "gemma3-adapter": loss_of(adapted)}


def write_mistral3() -> float:
    """A wrapper in two pickles, under its modules' names. Its config wrongly ties its head."""
    folder = FOLDER / "mistral3"
    config = transformers.Mistral3Config(
        text_config=dict(TEXT), vision_config=dict(VISION), image_token_index=15
    )
    model = transformers.Mistral3ForConditionalGeneration(config)
    model.lm_head = torch.nn.Linear(8, 16, bias=False)
    state = randomized(model).state_dict()
    config.save_pretrained(folder)
    files = {name: f"pytorch_model-0000{1 + i % 2}-of-00002.bin" for i, name in enumerate(state)}
    for file in set(files.values()):
        torch.save({name: state[name] for name in state if files[name] == file}, folder / file)
    index = {"metadata": {}, "weight_map": files}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index) + "\n")
    return loss_of(transformers.Mistral3ForConditionalGeneration.from_pretrained(folder))


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    torch.manual_seed(0)
    write_views()
    write_quantized()
    losses = write_gemma3() | {"mistral3": write_mistral3()}
    (FOLDER / "losses.json").write_text(json.dumps(losses) + "\n")
    (FOLDER / "tokens.jsonl").write_text(json.dumps({"input_ids": TOKENS}) + "\n")


if __name__ == "__main__":
    main()
