#ifndef SHARDWRIGHT_APP_GENERATE_GENERATION_CONFIG_H_
#define SHARDWRIGHT_APP_GENERATE_GENERATION_CONFIG_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/app/generate/generator.h"

namespace shardwright::generate {

// Settings that may be left to others. The members have transformers' meanings.
struct GivenSettings {
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> repetition_penalty;
  std::optional<int64_t> max_new_tokens;
  std::optional<uint64_t> seed;

  // Whether one is given that matters only where tokens are drawn.
  bool asks_for_draws() const { return top_k || top_p || seed; }
};

// What a model's generation_config.json says, apart from its token ids.
struct GenerationConfig {
  // Whatever is not valid, or is not built here, is left out and gets a
  // warning. None of it keeps the model from generating.
  static GenerationConfig Parse(std::string_view json);

  // The settings with `overrides` on top. Tokens are drawn if the file has
  // do_sample, or if `overrides` have a temperature or ask for draws.
  Settings Apply(const GivenSettings& overrides,
                 int64_t default_new_tokens) const;

  bool do_sample = false;
  GivenSettings given;
  std::optional<int64_t> max_length;
  std::vector<std::string> warnings;
};

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_APP_GENERATE_GENERATION_CONFIG_H_
