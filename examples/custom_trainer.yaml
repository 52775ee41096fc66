# For examples/custom_trainer.cc, which adds the model family and the optimizer.
model:
  config: {model_type: bigram, width: 48}
data: {train: "*.cc", sequence_length: 64}
steps: 200
optimizer: {type: rmsprop, lr: 3e-3}
ranks: 2
