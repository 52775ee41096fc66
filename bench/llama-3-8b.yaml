# The sizes of Llama-3-8B, on 8 H100s, for `shardwright plan` and bench/simulate.py.
model:
  config:
    model_type: llama
    vocab_size: 128256
    hidden_size: 4096
    intermediate_size: 14336
    num_hidden_layers: 32
    num_attention_heads: 32
    num_key_value_heads: 8
data: {sequence_length: 1024}
batch: {global: 8, micro: 1}
machine: h100
ranks: 8
