#include "shardwright/app/trainer/step_work.h"

#include <cstdint>
#include <vector>

#include "catch2/catch_test_macros.hpp"

namespace shardwright::trainer {
namespace {

using Integers = std::vector<int32_t>;

TEST_CASE("a step's work is that of its sequences, without the padding") {
  // In a row of 4, a token takes 100 in matmuls, and a sequence of n takes n*n
  // in attention.
  PlanSummary plan;
  plan.sample_flops = 416;
  plan.sample_attention_flops = 16;

  const StepWork whole = CountWork({{"targets", Integers(8, -1)}}, 4, plan);
  CHECK(whole.tokens == 8);
  CHECK(whole.flops == 832);

  // The sequences have 3, 1 and 2 tokens.
  const StepWork packed =
      CountWork({{"targets", Integers{-1, -1, 7, 7, -1, 7, -1, -1}},
                 {"positions", Integers{0, 1, 2, 0, 0, 1, 0, 0}}},
                4, plan);
  CHECK(packed.tokens == 6);
  CHECK(packed.flops == 600 + 9 + 1 + 4);
}

}  // namespace
}  // namespace shardwright::trainer
