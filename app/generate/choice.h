#ifndef SHARDWRIGHT_APP_GENERATE_CHOICE_H_
#define SHARDWRIGHT_APP_GENERATE_CHOICE_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright::generate {

// How the next token is chosen. As in transformers, the penalty comes first,
// and then the temperature, top-k and top-p.
struct Choice {
  // 0 takes the likeliest token, and the first of any that tie.
  double temperature = 0;
  // Only this many of the likeliest tokens can be drawn. 0 allows all.
  int64_t top_k = 0;
  // Only the fewest likeliest tokens that have this probability together can be
  // drawn.
  double top_p = 1;
  // Divides the positive scores of the tokens that the text has already, and
  // multiplies the negative ones.
  double repetition_penalty = 1;
  uint64_t seed = 0;

  // Refuses a member that is outside its range.
  absl::Status Check() const;

  void Penalize(std::span<const int32_t> text, std::span<float> logits) const;

  // The token for the `draw`-th place of the `text`-th text. It depends on
  // nothing else.
  absl::StatusOr<int32_t> Pick(std::span<const float> logits, int64_t draw,
                               uint32_t text = 0) const;
};

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_APP_GENERATE_CHOICE_H_
