# LoRA on the sizes of Llama-3-8B, on one GPU, for `shardwright plan` and the GPU bundle's `lora` stage.
model:
  config:
    model_type: llama
    vocab_size: 128256
    hidden_size: 4096
    intermediate_size: 14336
    num_hidden_layers: 32
    num_attention_heads: 32
    num_key_value_heads: 8
    max_position_embeddings: 8192
lora: {rank: 16}
data: {sequence_length: 4096}
batch: {global: 8}
steps: 12
ranks: 1
checkpoint: {every: 0}
output: {export: none, overwrite: true}
