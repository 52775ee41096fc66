"""Writes fixture/published.json: a published model of each family, and its parameter count.

Each config has the fields in which the model differs from its family's defaults. transformers
counts the parameters.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_published
It follows make_fixture.py, which empties fixture/.
"""

import copy
import json
from typing import Any

import torch
import transformers

from tests.parity.make_fixture import FIXTURE


def sizes(
    model_type: str, width: int, layers: int, heads: int, kv_heads: int, **more: Any
) -> dict[str, Any]:
    return {
        "model_type": model_type,
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        **more,
    }


_LARGE_GEMMA4 = {
    "final_logit_softcapping": 30.0,
    "hidden_size_per_layer_input": 0,
    "sliding_window": 1024,
    "attention_k_eq_v": True,
}
_TIED = {"tie_word_embeddings": True}

PUBLISHED: dict[str, dict[str, Any]] = {
    "Llama-3.2-1B": sizes(
        "llama", 2048, 16, 32, 8, intermediate_size=8192, vocab_size=128256, **_TIED
    ),
    "Mistral-7B-v0.1": {"model_type": "mistral"},
    "Mixtral-8x7B": {"model_type": "mixtral"},
    "Qwen2.5-0.5B": sizes("qwen2", 896, 24, 14, 2, intermediate_size=4864, **_TIED),
    "Qwen3-0.6B": sizes("qwen3", 1024, 28, 16, 8, intermediate_size=3072, **_TIED),
    "Qwen3-30B-A3B": sizes("qwen3_moe", 2048, 48, 32, 4, head_dim=128, norm_topk_prob=True),
    "Qwen3.5-27B": sizes(
        "qwen3_5_text", 5120, 64, 24, 4, intermediate_size=17408, linear_num_value_heads=48
    ),
    "Qwen3.5-35B-A3B": {"model_type": "qwen3_5_moe_text"},
    "gemma-2-2b": {"model_type": "gemma2"},
    "gemma-3-1b": sizes("gemma3_text", 1152, 26, 4, 1, intermediate_size=6912, vocab_size=262144),
    "gemma-4-E2B": sizes(
        "gemma4_text",
        1536,
        35,
        8,
        1,
        intermediate_size=6144,
        layer_types=(4 * ["sliding_attention"] + ["full_attention"]) * 7,
        num_kv_shared_layers=20,
        use_double_wide_mlp=True,
        final_logit_softcapping=30.0,
    ),
    "gemma-4-26B-A4B": sizes(
        "gemma4_text",
        2816,
        30,
        16,
        8,
        intermediate_size=2112,
        num_global_key_value_heads=2,
        enable_moe_block=True,
        num_experts=128,
        top_k_experts=8,
        moe_intermediate_size=704,
        **_LARGE_GEMMA4,
    ),
    "gemma-4-12B": sizes(
        "gemma4_unified_text",
        3840,
        48,
        16,
        8,
        intermediate_size=15360,
        num_global_key_value_heads=1,
        **_LARGE_GEMMA4,
    ),
    "gpt-oss-20b": {"model_type": "gpt_oss", "num_hidden_layers": 24, "num_local_experts": 32},
    "Phi-4-mini": sizes(
        "phi3",
        3072,
        32,
        24,
        8,
        vocab_size=200064,
        partial_rotary_factor=0.75,
        **_TIED,
    ),
    "Phi-3-mini-4k": {"model_type": "phi3", "sliding_window": 2047},
    "SmolLM3-3B": {"model_type": "smollm3"},
    "OLMo-2-7B": {"model_type": "olmo2", "vocab_size": 100352},
    "Olmo-3-7B": {"model_type": "olmo3", "vocab_size": 100278},
    "gpt2": {"model_type": "gpt2"},
}


def count(fields: dict[str, Any]) -> int:
    config = transformers.AutoConfig.for_model(**copy.deepcopy(fields))
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    return sum(weight.numel() for weight in model.parameters())


def main() -> None:
    lines = (
        f"{json.dumps(name)}: {json.dumps({'parameters': count(fields), 'config': fields})}"
        for name, fields in PUBLISHED.items()
    )
    (FIXTURE / "published.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
