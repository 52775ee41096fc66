// What a language model is trained or run for. An objective declares the
// batch's columns, calls the network, and gives losses or outputs. One of a
// user's own is written in the same way, in the Loss of a model that adopts the
// network.

#ifndef SHARDWRIGHT_NN_OBJECTIVES_H_
#define SHARDWRIGHT_NN_OBJECTIVES_H_

#include <memory>
#include <string_view>

#include "shardwright/nn/language_model.h"
#include "shardwright/nn/model.h"

namespace shardwright::nn {

// The cross-entropy of each target, plus the network's penalty. The step's loss
// is their mean over the unmasked targets.
Tensor NextTokenLoss(const LanguageModel& network, Inputs& inputs);

// Predicts the scores of the token that follows each prompt.
class NextTokenLogits : public InferenceModel {
 public:
  // The column beside kTokens. It holds floats: 1 at the prompt's last token,
  // and 0 elsewhere.
  static constexpr std::string_view kLast = "last";
  static constexpr std::string_view kLogits = "logits";  // The output.

  // The network's parameters keep their names.
  explicit NextTokenLogits(std::unique_ptr<LanguageModel> network);

  void Predict(Inputs& inputs) const override;

 private:
  const LanguageModel& network_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_OBJECTIVES_H_
