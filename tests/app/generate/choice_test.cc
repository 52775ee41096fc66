#include "shardwright/app/generate/choice.h"

#include <cmath>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"

namespace shardwright::generate {
namespace {

using testing::Must;

// The draws are fixed, and the limit is four standard deviations.
void CheckShares(const Choice& choice, const std::vector<double>& shares) {
  constexpr int kDraws = 10'000;
  const std::vector<float> logits = {std::log(2.F), std::log(4.F), 0, 0};
  std::vector<double> seen(logits.size());
  for (int draw = 0; draw < kDraws; ++draw)
    seen.at(Must(choice.Pick(logits, draw))) += 1;
  for (size_t id = 0; id < seen.size(); ++id) {
    CAPTURE(choice.temperature, choice.top_k, id, seen[id]);
    CHECK(std::abs((seen[id] / kDraws) - shares[id]) <=
          4 * std::sqrt(shares[id] * (1 - shares[id]) / kDraws));
  }
}

TEST_CASE("tokens are drawn by the softmax of the scaled scores") {
  CheckShares({.temperature = 0}, {0, 1, 0, 0});
  CheckShares({.temperature = 1e-300}, {0, 1, 0, 0});
  CheckShares({.temperature = 1}, {2. / 8, 4. / 8, 1. / 8, 1. / 8});
  CheckShares({.temperature = 0.5, .top_k = 99},
              {4. / 22, 16. / 22, 1. / 22, 1. / 22});
  CheckShares({.temperature = 1, .top_k = 3, .seed = 5},
              {2. / 7, 4. / 7, 1. / 7, 0});
}

TEST_CASE("top-p keeps the fewest tokens that reach it, after the rest") {
  CheckShares({.temperature = 1, .top_p = 0}, {0, 1, 0, 0});
  CheckShares({.temperature = 1, .top_p = 0.7}, {2. / 6, 4. / 6, 0, 0});
  CheckShares({.temperature = 1, .top_p = 0.8}, {2. / 7, 4. / 7, 1. / 7, 0});
  CheckShares({.temperature = 0.5, .top_p = 0.7}, {0, 1, 0, 0});
  CheckShares({.temperature = 1, .top_k = 2, .top_p = 0.6}, {0, 1, 0, 0});
}

TEST_CASE("a repeated token is penalized once, whatever its score's sign") {
  std::vector<float> logits = {4, -4, 4};
  Choice{.repetition_penalty = 2}.Penalize(std::vector{0, 1, 0, 7}, logits);
  CHECK(logits == std::vector<float>{2, -8, 4});
}

TEST_CASE("scores that are not finite are refused") {
  testing::CheckRefused(
      Choice().Pick(std::vector{1.F, std::nanf("")}, 0).status(),
      {"not finite"});
}

}  // namespace
}  // namespace shardwright::generate
