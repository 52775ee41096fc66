#include "shardwright/nn/language_model.h"

#include "shardwright/ir/functions.h"

namespace shardwright::nn {

Tensor LanguageModel::Logits(Tensor tokens) const {
  return Head(Decode(tokens, Tensor()).states);
}

Tensor LanguageModel::Loss(Inputs& inputs) const {
  const Tensor tokens = inputs.Integers(kTokens, {length_});
  if (row_ == Row::kPrompt) {
    const Tensor last =
        Reshape(inputs.Floats(kLast, {length_}), {-1, length_, 1});
    const Tensor states = Decode(tokens, Tensor()).states;
    inputs.Report(kLogits, Head(Sum(states * last, 1)));
    return Full(tokens, {DType::kF32, {inputs.samples()}}, 0);
  }

  const Tensor targets = inputs.Labels(kTargets, {length_});
  const Decoded decoded = Decode(
      tokens,
      row_ == Row::kPacked ? inputs.Integers(kPositions, {length_}) : Tensor());
  const Tensor losses = CrossEntropy(Head(decoded.states), targets);
  if (!decoded.penalty.valid()) return losses;
  const Tensor counts =
      Greater(Cast(targets, DType::kF32), Full(targets, {DType::kF32}, -1));
  const Tensor penalty = decoded.penalty * counts;
  inputs.Report(kPenalty, Sum(penalty, 1));
  return losses + penalty;
}

Tensor PositionsOf(Tensor tokens, Tensor positions) {
  return positions.valid() ? positions : Iota(tokens, tokens.shape(), 1);
}

}  // namespace shardwright::nn
