# A CPU workload of docs/performance.md: an expert model of 98M parameters, of which a token uses 21M.
# bench/cpu.sh supplies the tokens and the first weights.
x-trainers: [eager, ours, compile]
x-speed-up: 2.0  # The target, over the faster of PyTorch eager and torch.compile.
x-common-steps: 2  # After those, a step is compared from the same weights.
model:
  config:
    model_type: qwen3_moe
    vocab_size: 8192
    hidden_size: 512
    num_hidden_layers: 7
    num_attention_heads: 8
    num_key_value_heads: 4
    head_dim: 64
    num_experts: 32
    num_experts_per_tok: 4
    moe_intermediate_size: 256
    norm_topk_prob: true
    tie_word_embeddings: true
data: {sequence_length: 512, shuffle: false}
batch: {global: 4, micro: 4}
optimizer: {type: adamw, lr: 3.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: fp32}
device: cpu
checkpoint: {every: 0}
output: {export: none}
