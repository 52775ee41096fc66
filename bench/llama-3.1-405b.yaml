# The sizes of Llama-3.1-405B, on 512 H100s, for `shardwright plan`.
model:
  config:
    model_type: llama
    vocab_size: 128256
    hidden_size: 16384
    intermediate_size: 53248
    num_hidden_layers: 126
    num_attention_heads: 128
    num_key_value_heads: 8
    max_position_embeddings: 131072
data: {sequence_length: 8192}
batch: {global: 512}
machine: h100
ranks: 512
