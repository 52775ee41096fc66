# Pre-trains GPT-2 124M on 10 billion tokens. Tokenize a corpus once, and then train on every GPU:
#
#   shardwright tokenize --tokenizer gpt2/tokenizer.json --output examples/tokens/web.bin 'web/*.jsonl'
#   shardwright train examples/gpt2-124m.yaml data.tokenizer=gpt2/tokenizer.json
#
# The second command copies the tokenizer into the trained model's folder, for `shardwright sample`.
model:
  config:  # The sizes are GPT-2's defaults.
    model_type: gpt2
    attn_pdrop: 0
    embd_pdrop: 0
    resid_pdrop: 0
data:
  train: tokens/*.bin
  validation: 0.001
  sequence_length: 1024
batch: {global: 512}  # 524,288 tokens a step.
steps: 19073
optimizer: {type: adamw, lr: 6e-4, weight_decay: 0.1}
schedule: {type: cosine, warmup_steps: 700, min_lr: 6e-5}
evaluate: {every: 250}
checkpoint: {every: 1000}
