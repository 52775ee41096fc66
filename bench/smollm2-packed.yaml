# A GPU workload of docs/performance.md: a fine-tune of SmolLM2-135M on packed samples.
# bench/gpu.sh supplies the samples and the first weights.
x-median-sample: 400  # Tokens. Lengths are log-normal, and the first third of each is its prompt.
model:
  config:
    model_type: llama
    vocab_size: 49152
    hidden_size: 576
    intermediate_size: 1536
    num_hidden_layers: 30
    num_attention_heads: 9
    num_key_value_heads: 3
    rope_theta: 100000.0
    tie_word_embeddings: true
data: {sequence_length: 2048, shuffle: false}
batch: {global: 64}
optimizer: {type: adamw, lr: 2.0e-5, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: bf16}
device: cuda
checkpoint: {every: 0}
output: {export: none}
