# A GPU workload of docs/performance.md. bench/gpu.sh supplies the tokens and the first weights.
# With fp32 state, its 5.6 billion parameters would not fit in an H100.
x-h100-share-of-peak: 0.4  # The target.
x-peer: {micro: 8, by_layer: true}  # The whole model would take minutes to compile.
model:
  config:
    model_type: qwen3_moe
    vocab_size: 151936
    hidden_size: 2048
    num_hidden_layers: 8
    num_attention_heads: 32
    num_key_value_heads: 4
    head_dim: 128
    num_experts: 128
    num_experts_per_tok: 8
    moe_intermediate_size: 768
    norm_topk_prob: true
    rope_theta: 1000000.0
    tie_word_embeddings: false
data: {sequence_length: 1024, shuffle: false}
batch: {global: 256}
optimizer: {type: adamw, lr: 1.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: bf16, moments: bf16, master: bf16}
device: cuda
checkpoint: {every: 0}
output: {export: none}
