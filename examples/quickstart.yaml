# A small Llama learns Shardwright's manual, byte by byte, with its weights,
# gradients and optimizer state sharded over two ranks:
#
#   ./bazelw run //:shardwright -- train examples/quickstart.yaml
#
# The results go to runs/quickstart, under the folder that you run it from.
# Any key can be set after the file's name, such as steps=1000 or device=cuda.
# `shardwright keys` lists them.
model:
  config:
    vocab_size: 256
    hidden_size: 96
    intermediate_size: 256
    num_hidden_layers: 3
    num_attention_heads: 3
    tie_word_embeddings: true
data:
  train: [../*.md, ../docs/*.md, "*.cc"]
  validation: 0.05
  sequence_length: 128
batch: {global: 8}
steps: 300
optimizer: {type: adamw, lr: 3e-3}
schedule: {type: cosine, warmup_steps: 20}
device: cpu
ranks: 2
sharding: {stage: 3}
evaluate: {every: 100}
sample: {prompt: "A step ", tokens: 100, temperature: 0.6}
