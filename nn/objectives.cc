#include "shardwright/nn/objectives.h"

#include <utility>

#include "shardwright/ir/functions.h"

namespace shardwright::nn {

Tensor NextTokenLoss(const LanguageModel& network, Inputs& inputs) {
  const Shape row = {network.length()};
  const Tensor tokens = inputs.Integers(LanguageModel::kTokens, row);
  const Tensor targets = inputs.Labels(LanguageModel::kTargets, row);
  const Tensor positions = network.row() == Row::kPacked
                               ? inputs.Integers(LanguageModel::kPositions, row)
                               : Tensor();
  const LanguageModel::Decoded decoded = network.States(tokens, positions);
  const Tensor losses = CrossEntropy(network.Project(decoded.states), targets);
  if (!decoded.penalty.valid() && !decoded.penalty.expired()) return losses;

  const Tensor counts =
      Greater(Cast(targets, DType::kF32), Full(targets, {DType::kF32}, -1));
  const Tensor penalty = decoded.penalty * counts;
  inputs.Report(LanguageModel::kPenalty, Sum(penalty, 1));
  return losses + penalty;
}

NextTokenLogits::NextTokenLogits(std::unique_ptr<LanguageModel> network)
    : network_(Adopt("", std::move(network))) {}

void NextTokenLogits::Predict(Inputs& inputs) const {
  const int64_t length = network_.length();
  const Tensor tokens = inputs.Integers(LanguageModel::kTokens, {length});
  const Tensor last = Reshape(inputs.Floats(kLast, {length}), {-1, length, 1});
  inputs.Output(
      kLogits, network_.Project(Sum(network_.States(tokens).states * last, 1)));
}

}  // namespace shardwright::nn
