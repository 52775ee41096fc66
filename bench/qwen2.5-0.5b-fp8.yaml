# A GPU workload of docs/performance.md. bench/gpu.sh supplies the tokens and the first weights.
x-h100-thousand-tokens: 175  # The target, a second.
model:
  config:
    model_type: qwen2
    vocab_size: 151936
    hidden_size: 896
    intermediate_size: 4864
    num_hidden_layers: 24
    num_attention_heads: 14
    num_key_value_heads: 2
    rope_theta: 1000000.0
    tie_word_embeddings: true
data: {sequence_length: 1024, shuffle: false}
batch: {global: 512, micro: 32}
optimizer: {type: adamw, lr: 1.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: bf16, matmul: fp8}
device: cuda
checkpoint: {every: 0}
output: {export: none}
