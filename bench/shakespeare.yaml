# The convergence check of docs/performance.md. bench/shakespeare.sh supplies the text.
model:
  config:
    model_type: llama
    vocab_size: 256
    hidden_size: 128
    intermediate_size: 352
    num_hidden_layers: 4
    num_attention_heads: 4
data: {tokenizer: bytes, sequence_length: 128, validation: 0.05}
batch: {global: 8}
steps: 400
optimizer: {type: adamw, lr: 2.0e-3}
schedule: {type: cosine, warmup_steps: 20}
ranks: 2
sharding: {stage: 3}
device: cpu
checkpoint: {every: 0}
output: {export: none}
