# Tunes a small chat model on a few chats. For real use, give it your own:
#
#   shardwright train examples/instruct.yaml data.train=chats.parquet
#
# Each chat goes through the model's own template, and only the assistant's turns count in the loss.
# `shardwright preview examples/instruct.yaml` shows the result.
model: {from: HuggingFaceTB/SmolLM2-135M-Instruct}
data: {train: instruct.jsonl}
batch: {global: 8}
epochs: 3
optimizer: {type: adamw, lr: 2e-4}
schedule: {type: linear, warmup_ratio: 0.25}
sample: {prompt: "Which key turns clipping off?"}
