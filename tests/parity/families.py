"""A small config for each family, with what sets it apart in use, and samples for them."""

from typing import Any

import torch

from tests.parity.reference import MASKED, Sample

VOCABULARY = 53
LENGTH = 24
COUNT = 53  # Four steps of 12 and one of 5.

_DECODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 19,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32,
    "bos_token_id": 1,
    "eos_token_id": 2,
}

# For transformers.AutoConfig.for_model. `dtype` is how the weights are stored.
FAMILIES: dict[str, dict[str, Any]] = {
    "llama3": {
        **_DECODER,
        "model_type": "llama",
        "dtype": "bfloat16",
        # One frequency is kept, one is blended and two are scaled.
        "head_dim": 8,
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 30.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 2.0,
            "original_max_position_embeddings": 20,
        },
    },
    "smollm2": {**_DECODER, "model_type": "llama", "tie_word_embeddings": True, "pad_token_id": 2},
    "mistral": {**_DECODER, "model_type": "mistral", "dtype": "float16", "sliding_window": 5},
    "qwen2": {
        **_DECODER,
        "model_type": "qwen2",
        "tie_word_embeddings": True,
        "use_sliding_window": True,
        "sliding_window": 7,
        "max_window_layers": 1,
    },
    "qwen3": {**_DECODER, "model_type": "qwen3", "head_dim": 6},
    "gpt2": {
        "model_type": "gpt2",
        "vocab_size": VOCABULARY,
        "n_positions": 32,
        "n_embd": 15,
        "n_inner": 19,
        "n_layer": 2,
        "n_head": 3,
        "scale_attn_by_inverse_layer_idx": True,
        "bos_token_id": 2,
        "eos_token_id": 2,
        # No two programs draw the same masks.
        "attn_pdrop": 0.0,
        "embd_pdrop": 0.0,
        "resid_pdrop": 0.0,
    },
    "mixtral": {
        **_DECODER,
        "model_type": "mixtral",
        "intermediate_size": 7,
        "num_local_experts": 5,
        "num_experts_per_tok": 2,
        "output_router_logits": True,
        "router_aux_loss_coef": 0.5,
    },
    "qwen3_moe": {
        **_DECODER,
        "model_type": "qwen3_moe",
        "head_dim": 6,
        # Layers 1 and 5 have experts.
        "num_hidden_layers": 6,
        "decoder_sparse_step": 2,
        "mlp_only_layers": [3],
        "moe_intermediate_size": 7,
        "num_experts": 5,
        "num_experts_per_tok": 3,
        "norm_topk_prob": False,
        "output_router_logits": True,
        "router_aux_loss_coef": 0.5,
        "use_sliding_window": True,
        "sliding_window": 7,
    },
    "gemma3": {
        **_DECODER,
        "model_type": "gemma3_text",
        "head_dim": 6,
        "query_pre_attn_scalar": 40,
        "num_hidden_layers": 3,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        "sliding_window": 5,
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 3.0, "rope_theta": 200.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
        },
    },
}


def random_samples() -> list[Sample]:
    """Most are short and some too long. Some have a masked start or end, and one no target."""
    samples = []
    for index in range(COUNT):
        size = int(torch.randint(2, LENGTH + 6 if index % 3 == 0 else LENGTH // 2, ()))
        ids = torch.randint(VOCABULARY, (size,))
        labels = ids.clone()
        if index % 4 == 1:
            labels[: size // 2] = MASKED
        if index % 7 == 2:
            labels[-1] = MASKED
        if index == 5:
            labels[:] = MASKED
        samples.append(Sample(ids, labels))
    return samples
