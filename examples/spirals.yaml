# How examples/spirals.cc trains. The model and the data are in the program.
batch: {global: 64}
steps: 300
optimizer: {type: adamw, lr: 1e-2}
schedule: {type: cosine, warmup_steps: 10}
ranks: 2
sharding: {stage: 3}
