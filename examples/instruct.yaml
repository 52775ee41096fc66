# Tunes a small Llama on prompts and completions. Give it a downloaded folder, such as that of
# HuggingFaceTB/SmolLM2-135M-Instruct, and for real use your own data:
#
#   shardwright train examples/instruct.yaml model.from=SmolLM2-135M-Instruct
#
# Only completions count in the loss, and short samples are packed into rows together.
data: {train: instruct.jsonl}
batch: {global: 8}
epochs: 3
optimizer: {type: adamw, lr: 2e-4}
schedule: {type: linear, warmup_steps: 2}
sample: {prompt: "Question: Which key turns clipping off?\nAnswer:"}
