// Objectives that compare two answers to a prompt. docs/preferences.md shows
// how to write one.

#ifndef SHARDWRIGHT_NN_PREFERENCES_H_
#define SHARDWRIGHT_NN_PREFERENCES_H_

#include <memory>
#include <string_view>

#include "shardwright/nn/language_model.h"
#include "shardwright/nn/model.h"
#include "shardwright/nn/pairs.h"

namespace shardwright::nn {

// Trains a language model on batches from PackPairs. A subclass gives the loss
// of a pair from the log-probabilities of its sides, and the step's loss is the
// mean over the pairs. The logits are only ever made a chunk at a time.
class PreferenceModel : public Model {
 public:
  // The output of Engine::Predict. It is laid out as PairRow::kReference is, so
  // a model's output before training is that column for the same batch.
  static constexpr std::string_view kLogProbabilities = "log_probabilities";

  // The network's parameters keep their names. A sample of the engine is one
  // row of pairs, so batch.global pairs never take too many.
  explicit PreferenceModel(std::unique_ptr<LanguageModel> network);

  // The mean of the network's penalty over a pair's targets, if it has one, is
  // added to the pair's loss.
  Tensor Loss(Inputs& inputs) const final;

  // Dropout would add noise to every comparison.
  bool allows_dropout() const override { return false; }

 protected:
  // A number for each side of each slot. Both are f32[rows, PairRow::kSlots].
  struct Sides {
    Tensor chosen;
    Tensor rejected;
  };

  struct Pairs {
    // The sum over each side's targets. It is 0 in an empty slot.
    Sides log_probabilities;
    // The number of those targets, but at least 1, so it is safe to divide by.
    Sides lengths;
    // 1 in a slot that holds a pair, and else 0. A metric must be multiplied by
    // it.
    Tensor present;
  };

  // Returns each slot's loss. That of an empty slot does not count, but must be
  // finite.
  virtual Tensor PairLoss(const Pairs& pairs, Inputs& inputs) const = 0;

  // Declares the column PairRow::kReference.
  static Sides Reference(Inputs& inputs);

 private:
  static Sides Split(Tensor both);

  const LanguageModel& network_;
};

// Direct preference optimization (Rafailov et al., 2023). A side's reward is
// beta times its log-probability less the reference's, and a pair's loss is
// -log sigmoid(chosen reward - rejected reward).
class Dpo : public PreferenceModel {
 public:
  // The metrics: the mean difference of the rewards, and the share of the pairs
  // in which it is above 0.
  static constexpr std::string_view kRewardMargin = "reward_margin";
  static constexpr std::string_view kRewardAccuracy = "reward_accuracy";

  Dpo(std::unique_ptr<LanguageModel> network, double beta);

 protected:
  Tensor PairLoss(const Pairs& pairs, Inputs& inputs) const override;

 private:
  double beta_;
};

// -log sigmoid(x), in a form that cannot overflow.
Tensor LogisticLoss(Operand x);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_PREFERENCES_H_
