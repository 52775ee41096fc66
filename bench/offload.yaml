# The workload of bench/offload.py, which supplies the data, the profile and the link's rate.
model:
  config:
    model_type: llama
    vocab_size: 256
    hidden_size: 512
    intermediate_size: 1408
    num_hidden_layers: 12
    num_attention_heads: 8
data: {sequence_length: 256}
batch: {global: 2, micro: 1}
precision: {compute: fp32}
device: cpu
ranks: 1
threads: 1 # The copies need a core, as they would have an engine on a GPU.
recompute: none
offload: {optimizer: none, parameters: none, activations: none}
checkpoint: {every: 0}
output: {export: none}
