#include "shardwright/app/generate/generation_config.h"

#include <string>
#include <tuple>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/readers/mutator.h"

namespace shardwright::generate {
namespace {

constexpr const char* kDrawing =
    R"({"do_sample": true, "temperature": 0.7, "top_p": 0.8, "max_length": 99,
        "repetition_penalty": 1.1, "eos_token_id": [1, 2], "num_beams": 1,
        "min_p": null, "suppress_tokens": [], "use_cache": true})";

auto Applied(const char* json, const GivenSettings& overrides = {}) {
  const Settings s = GenerationConfig::Parse(json).Apply(overrides, 64);
  return std::tuple(s.choice.temperature, s.choice.top_k, s.choice.top_p,
                    s.choice.repetition_penalty, s.max_new_tokens,
                    s.max_length.value_or(0));
}

TEST_CASE("overrides lie on top of the model's settings") {
  CHECK(GenerationConfig::Parse(kDrawing).warnings.empty());
  CHECK(Applied(kDrawing) == std::tuple(0.7, 50, 0.8, 1.1, 64, 99));
  CHECK(
      Applied(kDrawing, {.temperature = 0, .top_k = 0, .max_new_tokens = 7}) ==
      std::tuple(0, 0, 0.8, 1.1, 7, 0));

  const char* greedy = R"({"temperature": 0.5, "max_new_tokens": 9})";
  CHECK(Applied(greedy) == std::tuple(0, 0, 1, 1, 9, 0));
  CHECK(Applied(greedy, {.seed = 1}) == std::tuple(0.5, 0, 1, 1, 9, 0));
  CHECK(Applied(R"({"do_sample": true, "top_k": -1})") ==
        std::tuple(1, 0, 1, 1, 64, 0));
  CHECK(Applied("{}", {.top_p = 0.5}) == std::tuple(1, 0, 0.5, 1, 64, 0));
}

TEST_CASE("a setting that has no effect is named") {
  const GenerationConfig config = GenerationConfig::Parse(
      R"({"num_beams": 4, "min_p": 0.1, "top_k": -2, "eos_token_id": "7"})");
  REQUIRE(config.warnings.size() == 1);
  CHECK(config.warnings[0].ends_with(
      R"("eos_token_id": "7", "min_p": 0.1, "num_beams": 4, "top_k": -2)"));
  CHECK(GenerationConfig::Parse(R"({"top_p": "high"})").warnings.size() == 1);
  CHECK(GenerationConfig::Parse("[").warnings.size() == 1);
}

TEST_CASE("a damaged generation_config.json gives valid settings") {
  testing::Mutator mutator(1);
  for (int i = 0; i < 2000; ++i) {
    const std::string json = mutator.Mutate(kDrawing);
    CAPTURE(json);
    const Settings settings = GenerationConfig::Parse(json).Apply({}, 64);
    REQUIRE(settings.choice.Check().ok());
    REQUIRE(settings.max_length.value_or(1) > 0);
  }
}

}  // namespace
}  // namespace shardwright::generate
