# The bundle's benchmark: a Llama of 125 million parameters. tools/gpu_bundle.sh supplies the text.
model:
  config:
    model_type: llama
    vocab_size: 32000
    hidden_size: 768
    intermediate_size: 2048
    num_hidden_layers: 12
    num_attention_heads: 12
    num_key_value_heads: 4
data: {train: text.txt, tokenizer: bytes, sequence_length: 1024}
batch: {global: 32, micro: 8}
steps: 20
optimizer: {lr: 6.0e-4, weight_decay: 0.1}
schedule: {warmup_steps: 5}
device: cuda
checkpoint: {every: 0}
output: {export: none, overwrite: true}
