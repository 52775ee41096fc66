# The sizes of Llama-3-70B, on 32 H100s. Planning needs no GPU, weights or data:
#
#   shardwright plan examples/llama-3-70b.yaml
#   shardwright plan examples/llama-3-70b.yaml ranks=8    # This fits by offloading.
model:
  config:
    model_type: llama
    vocab_size: 128256
    hidden_size: 8192
    intermediate_size: 28672
    num_hidden_layers: 80
    num_attention_heads: 64
    num_key_value_heads: 8
data: {sequence_length: 1024}
batch: {global: 32, micro: 1}
machine: h100
ranks: 32
