# The CPU workload of docs/performance.md. bench/cpu.sh supplies the tokens and the first weights.
model:
  config:
    model_type: llama
    vocab_size: 8192
    hidden_size: 512
    intermediate_size: 1408
    num_hidden_layers: 8
    num_attention_heads: 8
    num_key_value_heads: 4
    tie_word_embeddings: true
data: {sequence_length: 256, shuffle: false}
batch: {global: 8, micro: 2}
optimizer: {type: adamw, lr: 3.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: fp32}
device: cpu
checkpoint: {every: 0}
output: {export: none}
