#include "shardwright/nn/preferences.h"

#include <utility>

#include "shardwright/ir/functions.h"

namespace shardwright::nn {
namespace {

// 1 where an integer is not masked, and else 0.
Tensor IsUnmasked(Tensor integers) {
  return Greater(Cast(integers, DType::kF32),
                 Full(integers, {DType::kF32}, -1));
}

// The relative error of an fp32 sum of log-probabilities.
constexpr double kSumRounding = 1e-6;

Tensor AtLeastOne(Tensor x) { return Maximum(x, Full(x, {DType::kF32}, 1)); }

// Sums a number of each token over each side, and gives f32[rows, 2, kSlots].
// It uses no matmul, which mixed precision would round to 16 bits.
class SumBySide {
 public:
  explicit SumBySide(Tensor sides) : rows_(sides.dim(0)) {
    const Tensor numbers = Iota(sides, {1, 2 * PairRow::kSlots, 1}, 1);
    is_in_side_ = Equal(Cast(Reshape(sides, {rows_, 1, -1}), DType::kF32),
                        Cast(numbers, DType::kF32));
  }

  Tensor operator()(Tensor x) const {
    return Reshape(Sum(is_in_side_ * Reshape(x, {rows_, 1, -1}), 2),
                   {rows_, 2, PairRow::kSlots});
  }

 private:
  int64_t rows_;
  Tensor is_in_side_;
};

}  // namespace

PreferenceModel::PreferenceModel(std::unique_ptr<LanguageModel> network)
    : network_(Adopt("", std::move(network))) {}

Tensor PreferenceModel::Loss(Inputs& inputs) const {
  const Shape row = {PairRow::kLanes, network_.length()};
  const Shape lanes = {-1, network_.length()};
  const Tensor tokens =
      Reshape(inputs.Integers(LanguageModel::kTokens, row), lanes);
  const Tensor targets =
      Reshape(inputs.Targets(LanguageModel::kTargets, row), lanes);
  const Tensor positions =
      Reshape(inputs.Integers(LanguageModel::kPositions, row), lanes);
  const LanguageModel::Decoded decoded = network_.States(tokens, positions);
  const Tensor losses = CrossEntropy(network_.Project(decoded.states), targets);

  const SumBySide sum(inputs.Integers(PairRow::kSides, row));
  const Tensor log_probabilities = -sum(losses);
  inputs.Output(kLogProbabilities, log_probabilities);
  const Tensor is_target = IsUnmasked(targets);
  const Tensor lengths = sum(is_target);
  const Pairs pairs{
      .log_probabilities = Split(log_probabilities),
      .lengths = Split(AtLeastOne(lengths)),
      .present = IsUnmasked(inputs.Labels(PairRow::kPairs, {PairRow::kSlots}))};
  Tensor loss = PairLoss(pairs, inputs);
  if (decoded.penalty.valid()) {
    loss = loss + (Sum(sum(decoded.penalty * is_target), 1) /
                   AtLeastOne(Sum(lengths, 1)));
  }
  return loss * pairs.present;
}

PreferenceModel::Sides PreferenceModel::Reference(Inputs& inputs) {
  return Split(inputs.Floats(PairRow::kReference, {2, PairRow::kSlots}));
}

PreferenceModel::Sides PreferenceModel::Split(Tensor both) {
  const Shape slots = {-1, PairRow::kSlots};
  return {Reshape(Slice(both, 1, 0, 1), slots),
          Reshape(Slice(both, 1, 1, 1), slots)};
}

Dpo::Dpo(std::unique_ptr<LanguageModel> network, double beta)
    : PreferenceModel(std::move(network)), beta_(beta) {}

Tensor Dpo::PairLoss(const Pairs& pairs, Inputs& inputs) const {
  const Sides& policy = pairs.log_probabilities;
  const Sides reference = Reference(inputs);
  const Tensor margin = beta_ * ((policy.chosen - reference.chosen) -
                                 (policy.rejected - reference.rejected));
  inputs.Metric(kRewardMargin, margin * pairs.present);
  // A sum rounds differently at each place in a row, so two sides that are the
  // same would otherwise win or lose by chance.
  const Tensor rounding =
      (-kSumRounding * beta_) * (policy.chosen + policy.rejected);
  inputs.Metric(kRewardAccuracy, Greater(margin, rounding) * pairs.present);
  return LogisticLoss(margin);
}

Tensor LogisticLoss(Operand x) {
  return BinaryCrossEntropy(x, Full(x, {DType::kF32, x.shape()}, 1));
}

}  // namespace shardwright::nn
