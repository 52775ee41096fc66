// Attention's options, as a graph's builder sees them.

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/linear_attention.h"
#include "shardwright/ir/op.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::CheckRefused;

Tensor Heads(GraphBuilder& builder) {
  return builder.Input("x", {DType::kF32, {2, 100, 3, 8}});
}

const Node& Attend(GraphBuilder& builder, const AttentionOptions& options) {
  const Tensor x = Heads(builder);
  const Tensor y = Attention(x, x, x, options);
  REQUIRE(y.valid());
  return builder.graph().producer(y.id());
}

TEST_CASE("attention refuses bad options, in evaluation too") {
  for (const bool training : {true, false}) {
    const auto status = [&](AttentionOptions options,
                            const TensorType& positions = {}) {
      GraphBuilder builder({.training = training});
      if (positions.rank() > 0) {
        options.positions = builder.Input("positions", positions);
      }
      const Tensor x = Heads(builder);
      Attention(x, x, x, options);
      return builder.status();
    };
    CheckRefused(status({.causal = true, .window = 0}),
                 {"attention", "window 0 is below 1"});
    CheckRefused(status({.window = 4}), {"a window needs causal"});
    CheckRefused(status({}, {DType::kI32, {2, 100}}),
                 {"positions need causal"});
    CheckRefused(status({.causal = true}, {DType::kF32, {2, 100}}),
                 {"positions", "must be i32[2,100], not f32[2,100]"});
    CheckRefused(status({.causal = true}, {DType::kI32, {100}}),
                 {"must be i32[2,100], not i32[100]"});
    CheckRefused(status({.softcap = 0}), {"leave it unset for no cap"});
    CheckRefused(status({.softcap = -1}), {"softcap must be", "above 0"});
    for (const double rate :
         {-0.1, 1.0, std::numeric_limits<double>::quiet_NaN()}) {
      CheckRefused(status({.dropout = rate}), {"is not in [0, 1)"});
    }
  }
}

TEST_CASE("attention's operands must fit its attributes") {
  GraphBuilder short_of_one;
  const Tensor x = Heads(short_of_one);
  Apply("attention", x, {x, x}, {{"scale", 1.0}, {"dropout", 0.5}});
  CheckRefused(short_of_one.status(), {"takes 4 operands"});

  GraphBuilder three_samples({.samples = 3});
  const Tensor y = Heads(three_samples);
  Attention(y, y, y, {.dropout = 0.5});
  CheckRefused(three_samples.status(), {"must run over the 3 samples"});
}

TEST_CASE("each attention draws from its own stream, and only in training") {
  GraphBuilder training;
  CHECK(Attend(training, {.dropout = 0.5}).attributes.Int("stream") == 0);
  CHECK(Attend(training, {.dropout = 0.5}).attributes.Int("stream") == 1);
  GraphBuilder evaluation({.training = false});
  CHECK(Attend(evaluation, {.dropout = 0.5}).inputs.size() == 3);
}

TEST_CASE("attention's cost knows the window") {
  const auto flops = [](const AttentionOptions& options) {
    GraphBuilder builder;
    const Node& node = Attend(builder, options);
    return CostOf(*node.op, SignatureOf(builder.graph(), node)).flops;
  };
  const int64_t causal = flops({.causal = true});
  CHECK(flops({}) == 2 * causal);
  CHECK(flops({.causal = true, .window = 1000}) == causal);
  CHECK(flops({.causal = true, .window = 10}) == causal * 19 / 100);
}

// What a function makes of inputs of these shapes.
template <typename Function>
absl::Status StatusOf(const std::vector<Shape>& shapes, const Function& f) {
  GraphBuilder builder;
  std::vector<Tensor> inputs;
  inputs.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    inputs.push_back(
        builder.Input(std::to_string(inputs.size()), {DType::kF32, shape}));
  }
  f(inputs);
  return builder.status();
}

TEST_CASE("sizes that no kernel takes are refused") {
  using Inputs = const std::vector<Tensor>&;
  const auto attend = [](Inputs x) {
    Attention(x[0], x[0], x[0], {.sinks = x[1]});
  };
  CHECK(StatusOf({{1, 2, 3, 512}, {3}}, attend).ok());
  CheckRefused(StatusOf({{1, 2, 3, 513}, {3}}, attend),
               {"above the limit of 512"});
  CheckRefused(StatusOf({{1, 2, 3, 8}, {2}}, attend),
               {"the sinks", "must be f32[3]"});

  const auto convolve = [](Inputs x) { CausalConv(x[0], x[1]); };
  CheckRefused(StatusOf({{1, 2, 3}, {3, 5}}, convolve), {"1 to 4 taps, not 5"});
  CheckRefused(StatusOf({{1, 2, 3}, {3, 1, 4}}, convolve),
               {"must be f32[3,4]"});

  const auto delta = [](Inputs x) {
    GatedDeltaRule(x[0], x[0], x[1], x[2], x[2]);
  };
  CHECK(StatusOf({{1, 2, 2, 128}, {1, 2, 4, 300}, {1, 2, 4}}, delta).ok());
  CheckRefused(StatusOf({{1, 2, 2, 129}, {1, 2, 4, 8}, {1, 2, 4}}, delta),
               {"key size 129 is above the limit of 128"});
  CheckRefused(StatusOf({{1, 2, 2, 8}, {1, 2, 3, 8}, {1, 2, 3}}, delta),
               {"key_heads dividing heads"});
  CheckRefused(StatusOf({{1, 2, 2, 8}, {1, 2, 4, 8}, {1, 2, 2}}, delta),
               {"log_decay must be f32[1,2,4]"});

  CheckRefused(StatusOf({{2}}, [](Inputs x) { SoftCap(x[0], 0); }),
               {"above 0"});
  CheckRefused(StatusOf({{2}}, [](Inputs x) { Clamp(x[0], 2, 1); }),
               {"between 2 and 1"});
}

}  // namespace
}  // namespace shardwright
