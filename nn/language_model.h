#ifndef SHARDWRIGHT_NN_LANGUAGE_MODEL_H_
#define SHARDWRIGHT_NN_LANGUAGE_MODEL_H_

#include <cstdint>
#include <string_view>

#include "shardwright/nn/model.h"

namespace shardwright::nn {

// What each row of a language model's batch holds.
enum class Row : uint8_t {
  kSequence,  // kTokens and kTargets.
  kPacked,    // Those and kPositions, for several sequences end to end.
  kPrompt,    // kTokens and kLast. It reports kLogits, and has no loss.
};

// A model that predicts each token from those before it.
class LanguageModel : public Model {
 public:
  // The batch's columns, each of `length` values a row.
  static constexpr std::string_view kTokens = "tokens";
  // The token that follows each, or a negative number to mask it.
  static constexpr std::string_view kTargets = "targets";
  // Each token's place in its own sequence. No token sees another sequence.
  static constexpr std::string_view kPositions = "positions";
  // Floats: 1 at the prompt's last token, and 0 elsewhere.
  static constexpr std::string_view kLast = "last";

  // Reports: the scores of the token after a prompt, and the part of the summed
  // loss that is not cross-entropy, if there is one.
  static constexpr std::string_view kLogits = "logits";
  static constexpr std::string_view kPenalty = "penalty";

  // i32[batch, length] -> [batch, length, vocabulary]
  Tensor Logits(Tensor tokens) const;

  Tensor Loss(Inputs& inputs) const override;

 protected:
  struct Decoded {
    Tensor states;  // [batch, length, width]
    // If valid, f32[batch, length]: what to add to each target's loss.
    Tensor penalty;
  };

  LanguageModel(int64_t length, Row row) : length_(length), row_(row) {}

  // `positions` is invalid unless the rows are packed.
  virtual Decoded Decode(Tensor tokens, Tensor positions) const = 0;
  // [..., width] -> [..., vocabulary]
  virtual Tensor Head(Tensor states) const = 0;

 private:
  int64_t length_;
  Row row_;
};

// `positions`, or 0, 1, 2, ... along each row of `tokens` if it is invalid.
Tensor PositionsOf(Tensor tokens, Tensor positions);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_LANGUAGE_MODEL_H_
