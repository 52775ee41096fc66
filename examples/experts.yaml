# A small mixture of experts learns this repository's C++, byte by byte. Each token goes to two of
# a layer's eight experts. Run it in a checkout:
#
#   shardwright train examples/experts.yaml
model:
  config:
    model_type: mixtral
    vocab_size: 256
    hidden_size: 96
    intermediate_size: 128
    num_hidden_layers: 3
    num_attention_heads: 3
    num_key_value_heads: 3
    num_local_experts: 8
    num_experts_per_tok: 2
    output_router_logits: true  # As in transformers, this turns the balancing loss on.
    router_aux_loss_coef: 0.01
data:
  train: [../nn/**/*.cc, ../ir/**/*.cc, ../app/**/*.cc, ../engine/**/*.cc, ../data/**/*.cc]
  validation: 0.05
  sequence_length: 128
batch: {global: 8}
steps: 300
optimizer: {type: adamw, lr: 3e-3}
schedule: {type: cosine, warmup_steps: 20}
evaluate: {every: 100}
sample: {prompt: "  return ", temperature: 0.6}
