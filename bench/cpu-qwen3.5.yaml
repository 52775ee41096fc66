# A CPU workload of docs/performance.md: four layers of Qwen3.5-0.8B's kind, at half its width.
# bench/cpu.sh supplies the tokens and the first weights.
x-trainers: [eager, ours]
x-speed-up: 2.0  # The target, over PyTorch eager.
model:
  config:
    model_type: qwen3_5_text
    vocab_size: 8192
    hidden_size: 512
    intermediate_size: 1792
    num_hidden_layers: 4
    num_attention_heads: 4
    num_key_value_heads: 1
    head_dim: 256
    linear_num_key_heads: 8
    linear_num_value_heads: 8
    linear_key_head_dim: 128
    linear_value_head_dim: 128
    tie_word_embeddings: true
data: {sequence_length: 1024, shuffle: false}
batch: {global: 2, micro: 2}
optimizer: {type: adamw, lr: 3.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: fp32}
device: cpu
checkpoint: {every: 0}
output: {export: none}
