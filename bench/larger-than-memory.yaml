# A Llama of 297M parameters, whose 4.4 GiB of weights, moments and gradients stay on disk.
# bench/offload.py supplies the data and memory.disk.path.
model:
  config:
    model_type: llama
    vocab_size: 32000
    hidden_size: 1024
    intermediate_size: 2816
    num_hidden_layers: 18
    num_attention_heads: 16
data: {sequence_length: 256}
batch: {global: 2, micro: 1}
steps: 3
precision: {compute: fp32}
device: cpu
ranks: 1
offload: {optimizer: disk, parameters: disk}
