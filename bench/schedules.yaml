# The workload of bench/schedules.py, which supplies the data, the profile and the link's rate.
model:
  config:
    model_type: llama
    vocab_size: 256
    hidden_size: 256
    intermediate_size: 704
    num_hidden_layers: 8
    num_attention_heads: 4
data: {sequence_length: 64}
batch: {global: 16, micro: 1}
precision: {compute: fp32}
device: cpu
ranks: 2
threads: 1
checkpoint: {every: 0}
output: {export: none}
offload: {optimizer: none, parameters: none, activations: none}
