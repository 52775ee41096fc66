# QLoRA on the sizes of Llama-3-8B, on a 24 GB card and a 64 GB host.
# Planning needs no GPU, weights or data:
#
#   shardwright plan examples/llama-3-8b-qlora.yaml
#   shardwright plan examples/llama-3-8b-qlora.yaml data.sequence_length=4096 memory.device=12GiB
model:
  config:
    model_type: llama
    vocab_size: 128256
    hidden_size: 4096
    intermediate_size: 14336
    num_hidden_layers: 32
    num_attention_heads: 32
    num_key_value_heads: 8
    max_position_embeddings: 262144
  quantize: nf4
lora: {rank: 32}
data: {sequence_length: 81920}
batch: {global: 4}
offload: {parameters: none}
machine: rtx4090
ranks: 1
