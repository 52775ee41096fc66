# A CPU workload of docs/performance.md: the real SmolLM2-135M, tuned in bf16 on one long sample a step.
# bench/cpu.sh supplies the tokens.
x-text: ../docs/architecture.md
x-trainers: [eager-bf16, bf16, compile-bf16]
x-speed-up: 2.3  # The target, over the faster of PyTorch eager and torch.compile.
model: {from: HuggingFaceTB/SmolLM2-135M-Instruct}
data: {sequence_length: 2048, shuffle: false}
batch: {global: 1, micro: 1}
optimizer: {type: adamw, lr: 2.0e-5, betas: [0.9, 0.95], eps: 1.0e-8, weight_decay: 0.1, clip_norm: 1.0}
precision: {compute: bf16}
device: cpu
checkpoint: {every: 0}
output: {export: none}
