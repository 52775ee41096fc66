#ifndef SHARDWRIGHT_APP_GENERATE_CHOICE_H_
#define SHARDWRIGHT_APP_GENERATE_CHOICE_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"

namespace shardwright::generate {

// How the next token is chosen.
struct Choice {
  // 0 takes the likeliest token, and the first of any that tie.
  double temperature = 0;
  // Only this many of the likeliest tokens can be drawn. 0 allows all.
  int64_t top_k = 0;
  uint64_t seed = 0;

  // The token for the `draw`-th place of a text. It depends on nothing else.
  absl::StatusOr<int32_t> Pick(std::span<const float> logits,
                               int64_t draw) const;
};

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_APP_GENERATE_CHOICE_H_
