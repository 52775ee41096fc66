# A GPU workload of docs/performance.md. bench/gpu.sh supplies the tokens and the first weights.
x-h100-thousand-tokens: 520  # The target, a second.
model:
  config:
    model_type: gpt2
    vocab_size: 50257
    n_positions: 1024
    n_embd: 768
    n_layer: 12
    n_head: 12
    activation_function: gelu_pytorch_tanh  # gelu_new, in one PyTorch kernel.
    attn_pdrop: 0.0
    embd_pdrop: 0.0
    resid_pdrop: 0.0
data: {sequence_length: 1024, shuffle: false}
batch: {global: 512, micro: 32}
optimizer: {type: adamw, lr: 1.0e-4, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: bf16}
device: cuda
checkpoint: {every: 0}
output: {export: none}
