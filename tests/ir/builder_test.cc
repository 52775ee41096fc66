#include "shardwright/ir/builder.h"

#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/autograd.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::CheckRefused;

// The status of a graph that does `misuse` to an f32[4,6].
absl::Status StatusOf(const std::function<Tensor(Tensor)>& misuse) {
  GraphBuilder builder({.samples = 4});
  const Tensor y = misuse(builder.Input("x", {DType::kF32, {4, 6}}));
  CHECK_FALSE(y.valid());
  return builder.Finish().status();
}

TEST_CASE("the first mistake is kept, with op, shapes, module and line") {
  GraphBuilder builder;
  builder.metadata().module = "layers.3.mlp";
  const Tensor a = builder.Input("a", {DType::kF32, {512, 768}});
  const Tensor b = builder.Input("b", {DType::kF32, {1024, 768}});
  const int line = __LINE__ + 1;
  const Tensor product = Matmul(a, b);
  CHECK_FALSE(Reshape(Silu(product) + a, {7}).valid());
  CHECK(builder.Finish().status().message() ==
        absl::StrCat("builder_test.cc:", line,
                     ": matmul in layers.3.mlp: cannot multiply f32[512,768] "
                     "by f32[1024,768]"));
}

TEST_CASE("an operator names the line that used it") {
  const int line = __LINE__ + 1;
  const auto add = [](Tensor x) { return x + Transpose(x, {1, 0}); };
  CheckRefused(StatusOf(add), {absl::StrCat("builder_test.cc:", line, ": add"),
                               "cannot broadcast f32[4,6] with f32[6,4]"});
}

TEST_CASE("misuse is an error and never a crash") {
  CheckRefused(StatusOf([](Tensor x) { return Reshape(x, {5, -1}); }),
               {"cannot reshape f32[4,6] to [5,-1]"});
  CheckRefused(StatusOf([](Tensor x) { return Reshape(x, {0, -1}); }),
               {"cannot reshape"});
  CheckRefused(StatusOf([](Tensor x) { return Sum(x, -3); }), {"no axis -3"});
  CheckRefused(StatusOf([](Tensor x) { return Slice(x, 1, 4, 3); }),
               {"3 elements from 4"});
  CheckRefused(StatusOf([](Tensor x) { return Transpose(x, {0, 0}); }),
               {"not an order of the axes"});
  CheckRefused(StatusOf([](Tensor x) { return x * Tensor(); }),
               {"operand 1 is an empty Tensor"});
  CheckRefused(StatusOf([](Tensor x) { return x + Cast(x, DType::kBF16); }),
               {"differ in element type"});
  CheckRefused(StatusOf([](Tensor x) { return Embedding(x, x); }), {"i32 ids"});
  CheckRefused(StatusOf([](Tensor x) { return Attention(x, x, x); }),
               {"[batch, length, heads, size]"});
  CheckRefused(StatusOf([](Tensor x) { return Dropout(x, 1); }), {"rate 1"});
  CheckRefused(
      StatusOf([](Tensor x) { return Dropout(Transpose(x, {1, 0}), 0.5); }),
      {"must run over the 4 samples"});
  CheckRefused(
      StatusOf([](Tensor x) { return SquaredError(x, Slice(x, 1, 0, 1)); }),
      {"differ in shape"});
  CheckRefused(
      StatusOf([](Tensor x) { return Broadcast(x, {1LL << 62, 4, 6}); }),
      {"more than 2^44 elements"});

  GraphBuilder other;
  const Tensor stranger = other.Input("x", {DType::kF32, {4, 6}});
  CheckRefused(StatusOf([&](Tensor x) { return x + stranger; }),
               {"belongs to another graph"});
}

TEST_CASE("a gradient is ready before the layers below it are differentiated") {
  GraphBuilder builder;
  const Tensor x = builder.Input("x", {DType::kF32, {2, 2}});
  const std::vector weights = {builder.Parameter("low", {2, 2}, ""),
                               builder.Parameter("unused", {2}, ""),
                               builder.Parameter("high", {2, 2}, "")};
  builder.metadata().module = "top";
  const Tensor y = Matmul(Tanh(Matmul(x, weights[0])), weights[2]);

  std::vector<int> order;
  Differentiate(y, x, weights, [&](int i, Tensor gradient) {
    order.push_back(i);
    CHECK(gradient.id() == builder.graph().value_count() - 1);
    const Metadata& metadata = builder.graph().producer(gradient.id()).metadata;
    CHECK(metadata.phase == Phase::kBackward);
    CHECK(metadata.module.str() == "top");
    CHECK(metadata.location.str().starts_with("builder_test.cc:"));
  });
  CHECK(order == std::vector{2, 0});
}

TEST_CASE("an op with no gradient rule stops autograd by name") {
  GraphBuilder builder;
  const Tensor w = builder.Parameter("w", {2}, "");
  Differentiate(Apply("relu_grad", w, {w}), w, {w});
  CheckRefused(builder.status(), {"relu_grad: has no gradient"});
}

TEST_CASE("a definition gives its op's cost") {
  GraphBuilder builder;
  const Tensor y =
      Matmul(builder.Input("a", {DType::kBF16, {5, 3}}),
             builder.Input("b", {DType::kBF16, {5, 7}}), {.transpose_a = true});
  const Node& node = builder.graph().producer(y.id());
  const Cost cost = CostOf(*node.op, SignatureOf(builder.graph(), node));
  CHECK(cost.flops == 2 * 3 * 5 * 7);
  CHECK(cost.bytes == 2 * (15 + 35 + 21));
}

}  // namespace
}  // namespace shardwright
