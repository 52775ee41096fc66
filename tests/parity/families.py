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

# The configs are for transformers.AutoConfig.for_model. `dtype` is how the weights are stored.
# These draw their weights one after another from the fixture's seed.
SHARING_A_SEED: dict[str, dict[str, Any]] = {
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

_QWEN3_5 = {
    **_DECODER,
    "head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 6,
    "linear_value_head_dim": 4,
    # A norm of a few small numbers would magnify each rounding until no run is like another.
    "rms_norm_eps": 0.01,
}
_GEMMA4 = {
    **_DECODER,
    "intermediate_size": 9,
    "head_dim": 4,
    "global_head_dim": 8,
    "rms_norm_eps": 0.05,
    "sliding_window": 5,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "full_attention": {
            "rope_type": "proportional",
            "partial_rotary_factor": 0.5,
            "rope_theta": 200.0,
        },
        "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
    },
}
_BALANCED = {"output_router_logits": True, "router_aux_loss_coef": 0.5}
_YARN = {
    "rope_type": "yarn",
    "rope_theta": 30.0,
    "factor": 2.0,
    "original_max_position_embeddings": 16,
}

# Each of these has a seed of its own, and so can be written by itself. Add a new family here.
SEEDED_BY_NAME: dict[str, dict[str, Any]] = {
    "qwen3_5": {
        **_QWEN3_5,
        "model_type": "qwen3_5_text",
        "num_hidden_layers": 3,
        "full_attention_interval": 2,
        "tie_word_embeddings": True,
        # YaRN's factor applies only to the half of each head that rotates.
        "rope_parameters": {**_YARN, "partial_rotary_factor": 0.5, "mrope_section": [1, 1, 0]},
    },
    "qwen3_5_moe": {
        **_QWEN3_5,
        **_BALANCED,
        "model_type": "qwen3_5_moe_text",
        "layer_types": ["linear_attention", "full_attention"],
        "linear_conv_kernel_dim": 3,
        "moe_intermediate_size": 5,
        "shared_expert_intermediate_size": 7,
        "num_experts": 4,
        "num_experts_per_tok": 2,
    },
    "gemma2": {
        **_DECODER,
        "model_type": "gemma2",
        "head_dim": 6,
        "query_pre_attn_scalar": 3,
        "sliding_window": 5,
        # These are low enough to bend the logits of a model so small.
        "attn_logit_softcapping": 1.0,
        "final_logit_softcapping": 2.0,
    },
    "gemma4": {
        **_GEMMA4,
        "model_type": "gemma4_text",
        # Layer 3 reads the keys and values of layer 2, and layer 4 those of layer 1.
        "num_hidden_layers": 5,
        "layer_types": [f"{'full' if i in (1, 4) else 'sliding'}_attention" for i in range(5)],
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "vocab_size_per_layer_input": VOCABULARY,
        "hidden_size_per_layer_input": 3,
        "final_logit_softcapping": 2.0,
    },
    "gemma4_moe": {
        **_GEMMA4,
        "model_type": "gemma4_text",
        "hidden_size_per_layer_input": 0,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "enable_moe_block": True,
        "moe_intermediate_size": 5,
        "num_experts": 4,
        "top_k_experts": 2,
    },
    "gemma4_unified": {
        **_GEMMA4,
        "model_type": "gemma4_unified_text",
        "attention_k_eq_v": True,
        "rope_parameters": None,
    },
    "gpt_oss": {
        **_DECODER,
        **_BALANCED,
        "model_type": "gpt_oss",
        "head_dim": 6,
        "sliding_window": 5,
        "intermediate_size": 5,
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
        "rope_parameters": {**_YARN, "truncate": False},
    },
    "phi3": {
        **_DECODER,
        "model_type": "phi3",
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "pad_token_id": 2,
        "sliding_window": 9,
        # Some samples are longer than this, and share a row with shorter ones.
        "original_max_position_embeddings": 20,
        "rope_parameters": {
            "rope_type": "longrope",
            "rope_theta": 30.0,
            "partial_rotary_factor": 0.75,
            "short_factor": [1.0, 1.2, 1.5],
            "long_factor": [1.5, 3.0, 4.0],
        },
    },
    "smollm3": {
        **_DECODER,
        "model_type": "smollm3",
        "pad_token_id": 2,
        "no_rope_layer_interval": 2,
        "use_sliding_window": True,
        "sliding_window": 7,
        "rope_theta": 30.0,
    },
    "olmo2": {**_DECODER, "model_type": "olmo2"},
    "olmo3": {
        **_DECODER,
        "model_type": "olmo3",
        "layer_types": ["sliding_attention", "full_attention"],
        "sliding_window": 5,
        "rope_parameters": {
            "full_attention": _YARN,
            "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
        },
    },
}

FAMILIES = SHARING_A_SEED | SEEDED_BY_NAME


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
