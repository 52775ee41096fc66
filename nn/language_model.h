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
};

// A network that scores each token from those before it. A family writes Decode
// and Head. By itself it trains on NextTokenLoss, and for another objective a
// model adopts it: see nn/objectives.h.
class LanguageModel : public Model {
 public:
  // The batch's columns, each of length() values a row.
  static constexpr std::string_view kTokens = "tokens";
  // The token that follows each, or a negative number to mask it.
  static constexpr std::string_view kTargets = "targets";
  // Each token's place in its own sequence. No token sees another sequence.
  static constexpr std::string_view kPositions = "positions";
  // The report of the part of the loss that is not cross-entropy, if there is
  // one.
  static constexpr std::string_view kPenalty = "penalty";

  struct Decoded {
    Tensor states;  // [batch, length, width]
    // If valid, f32[batch, length]: what to add to each target's loss.
    Tensor penalty;
  };

  // Both are i32[batch, length]. `positions` is only for packed rows.
  Decoded States(Operand tokens, Tensor positions = {}) const;
  // [..., width] -> [..., vocabulary]
  Tensor Project(Operand states) const;
  // i32[batch, length] -> [batch, length, vocabulary]
  Tensor Logits(Operand tokens) const {
    return Project(tokens.With(States(tokens).states));
  }

  Tensor Loss(Inputs& inputs) const override;

  int64_t length() const { return length_; }
  Row row() const { return row_; }

 protected:
  LanguageModel(int64_t length, Row row) : length_(length), row_(row) {}

  // What States and Project do.
  virtual Decoded Decode(Tensor tokens, Tensor positions) const = 0;
  virtual Tensor Head(Tensor states) const = 0;

 private:
  int64_t length_;
  Row row_;
};

// `positions`, or 0, 1, 2, ... along each row of `tokens` if it is invalid.
Tensor PositionsOf(Tensor tokens, Tensor positions);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_LANGUAGE_MODEL_H_
