# A GPU workload of docs/performance.md. bench/gpu.sh supplies the tokens and the first weights.
x-h100-thousand-tokens: 20  # The target, a second.
x-peer: {micro: 4, by_layer: true}  # The whole model would take minutes to compile.
model:
  config:
    model_type: qwen2
    vocab_size: 152064
    hidden_size: 3584
    intermediate_size: 18944
    num_hidden_layers: 28
    num_attention_heads: 28
    num_key_value_heads: 4
    rope_theta: 1000000.0
    tie_word_embeddings: false
data: {sequence_length: 1024, shuffle: false}
batch: {global: 256}
optimizer: {type: adamw, lr: 1.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: bf16, matmul: fp8, moments: bf16, master: bf16}
device: cuda
checkpoint: {every: 0}
output: {export: none}
