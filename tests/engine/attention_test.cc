// Attention's integer operands, the positions and the random key, on their way
// through the passes.

#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/functions.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

constexpr int64_t kSamples = 6;
constexpr int64_t kLength = 9;
constexpr int64_t kWidth = 8;

class PackedModel : public nn::Model {
 public:
  Tensor Loss(nn::Inputs& inputs) const override {
    Tensor x = inputs.Floats("x", {kLength, kWidth});
    const Tensor places = inputs.Integers("places", {kLength + 1});
    for (const nn::Linear* layer : {&a_, &b_, &c_}) {
      const Tensor h = Reshape((*layer)(x), {-1, kLength, 2, kWidth / 2});
      // Made in the block, so that it too is recomputed or offloaded.
      const Tensor positions = Slice(places, 1, 0, kLength);
      const Tensor mixed = Attention(h, h, h,
                                     {.causal = true,
                                      .window = 4,
                                      .positions = positions,
                                      .dropout = 0.3});
      x = x + Reshape(mixed, x.shape());
    }
    return Square(x);
  }

 private:
  nn::Linear a_{this, "a", kWidth, kWidth}, b_{this, "b", kWidth, kWidth},
      c_{this, "c", kWidth, kWidth};
};

std::vector<Batch> PackedBatches() {
  Integers places(kSamples * (kLength + 1));
  for (int i = 0; i < std::ssize(places); ++i) places[i] = i % 7;
  return {
      {{"x", RandomFloats(kSamples * kLength * kWidth)}, {"places", places}}};
}

TEST_CASE("packed attention with dropout trains alike in every layout",
          "[attention]") {
  const PackedModel model;
  const Outcome expected =
      Train(model, Sgd(1, kSamples, {1, 0, kSamples}), PackedBatches());
  for (const Layout layout :
       {Layout{1, 0, 1}, {2, 0, 3}, {3, 1, 2}, {3, 2, 1}, {2, 3, 2}}) {
    CAPTURE(layout.ranks, layout.stage, layout.micro);
    CheckClose(Train(model, Sgd(1, kSamples, layout), PackedBatches()),
               expected);
  }
}

TEST_CASE(
    "recomputing or offloading packed attention with dropout keeps the bits",
    "[attention]") {
  const PackedModel model;
  const int stage = GENERATE(0, 1, 2, 3);
  for (const DType compute : {DType::kF32, DType::kBF16}) {
    CAPTURE(compute, stage);
    EngineOptions plain = Sgd(1, kSamples, {2, stage, 1});
    plain.precision.compute = compute;
    plain.recompute = EngineOptions::Recompute::kNone;
    const Outcome expected = Train(model, plain, PackedBatches());
    const PlanSummary plan = Must(Engine::Plan(model, plain));

    EngineOptions recomputed = plain;
    recomputed.recompute = EngineOptions::Recompute::kFull;
    CHECK(Must(Engine::Plan(model, recomputed)).compute_seconds >
          plan.compute_seconds);
    CheckSameBits(Train(model, recomputed, PackedBatches()), expected);

    EngineOptions offloaded = plain;
    offloaded.offload.activations = Tier::kHost;
    CHECK(Must(Engine::Plan(model, offloaded)).moved.downloaded_bytes >
          plan.moved.downloaded_bytes);
    CheckSameBits(Train(model, offloaded, PackedBatches()), expected);

    recomputed.offload = {Tier::kHost, Tier::kHost, Tier::kHost};
    CheckSameBits(Train(model, recomputed, PackedBatches()), expected);
  }
}

}  // namespace
}  // namespace shardwright::testing
