// A mixture of experts on its way through the passes.

#include "shardwright/nn/experts.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <iterator>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/experts.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using Routings = std::vector<nn::MixtureOfExperts::Routing>;

constexpr int64_t kRoutedSamples = 12;
constexpr int64_t kRoutedLength = 5;
constexpr int64_t kRoutedWidth = 7;
constexpr int64_t kHidden = 11;
constexpr int64_t kExperts = 5;

// What MixtureOfExperts means, with no sorting: every expert sees every token.
// Its parameters have the same names, and so the same initial values.
class DenseMixture : public nn::Module {
 public:
  DenseMixture(Module* parent, std::string_view name, int64_t width,
               int64_t hidden, const nn::ExpertsOptions& options)
      : Module(parent, name), per_token_(options.per_token) {
    const auto add = [&](const std::string& layer, int64_t in, int64_t out) {
      layers_.emplace_back(this, layer, in, out,
                           nn::LinearOptions{.bias = false});
    };
    for (int64_t i = 0; i < kExperts; ++i) {
      add(absl::StrCat("experts.", i, ".w1"), width, hidden);
      add(absl::StrCat("experts.", i, ".w2"), hidden, width);
      add(absl::StrCat("experts.", i, ".w3"), width, hidden);
    }
    add("gate", width, kExperts);
  }

  Tensor operator()(Tensor x, Routings* routings) const {
    const Tensor probabilities = Softmax(layers_.back()(x));
    const Tensor choices =
        CountIds(TopK(probabilities, per_token_).ids, kExperts);
    routings->push_back({probabilities, choices});
    const Tensor kept = probabilities * choices;
    const Tensor shares = kept / Sum(kept, -1, /*keep_axis=*/true);
    Tensor total = x * 0;
    for (int64_t i = 0; i < kExperts; ++i) {
      const Tensor hidden = Silu(layers_[3 * i](x)) * layers_[(3 * i) + 2](x);
      total = total + (layers_[(3 * i) + 1](hidden) * Slice(shares, 2, i, 1));
    }
    return total;
  }

 private:
  int64_t per_token_;
  std::deque<nn::Linear> layers_;
};

// Mixtures named "0", "1" and so on, over packed rows.
template <typename Mixture>
class Stack : public nn::Model {
 public:
  Stack(int layers, int64_t per_token) {
    for (int i = 0; i < layers; ++i) {
      layers_.emplace_back(
          this, absl::StrCat(i), kRoutedWidth, kHidden,
          nn::ExpertsOptions{.experts = kExperts, .per_token = per_token});
    }
  }

  Tensor Loss(nn::Inputs& inputs) const override {
    Tensor x = inputs.Floats("x", {kRoutedLength, kRoutedWidth});
    const Tensor positions = inputs.Integers("positions", {kRoutedLength});
    Routings routings;
    for (const Mixture& layer : layers_) x = x + layer(x, &routings);
    return Sum(Square(x), -1) + nn::BalancingLoss(routings, positions);
  }

 private:
  std::deque<Mixture> layers_;
};

using Sparse = Stack<nn::MixtureOfExperts>;
using Dense = Stack<DenseMixture>;

Batch BatchOf(const Floats& x) {
  Integers positions(x.size() / kRoutedWidth);
  for (int i = 0; i < std::ssize(positions); ++i) {
    positions[i] = i % static_cast<int>(kRoutedLength) % 3;
  }
  return {{"x", x}, {"positions", positions}};
}

std::vector<Batch> Batches() {
  return {
      BatchOf(RandomFloats(kRoutedSamples * kRoutedLength * kRoutedWidth, 1)),
      BatchOf(RandomFloats(kRoutedSamples * kRoutedLength * kRoutedWidth, 2))};
}

TEST_CASE("a sparse mixture trains as a dense one in every layout",
          "[experts]") {
  const Outcome expected = Train(
      Dense(3, 2), Sgd(0.5, kRoutedSamples, {1, 0, kRoutedSamples}), Batches());
  for (const Layout layout : {Layout{1, 0, kRoutedSamples},
                              {2, 0, 2},
                              {3, 1, 2},
                              {2, 2, 1},
                              {3, 3, 1}}) {
    CAPTURE(layout.ranks, layout.stage, layout.micro);
    CheckClose(Train(Sparse(3, 2), Sgd(0.5, kRoutedSamples, layout), Batches()),
               expected);
  }
}

TEST_CASE("recomputing or offloading a mixture keeps the bits", "[experts]") {
  const Sparse model(3, 2);
  const Scratch disk;
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  const int stage = GENERATE(0, 1, 2, 3);
  CAPTURE(compute, stage);
  EngineOptions plain = Sgd(0.01, kRoutedSamples, {2, stage, 2});
  plain.optimizer.type = nn::OptimizerType::kAdamW;
  plain.precision.compute = compute;
  plain.recompute = EngineOptions::Recompute::kNone;
  plain.offload = EngineOptions::Offload::None();
  plain.memory.disk.path = disk.path();
  plain.compile.poison = true;
  const Outcome expected = Train(model, plain, Batches());
  const PlanSummary plan = Must(Engine::Plan(model, plain));

  EngineOptions recomputed = plain;
  recomputed.recompute = EngineOptions::Recompute::kFull;
  CHECK(Must(Engine::Plan(model, recomputed)).compute_seconds >
        plan.compute_seconds);
  CheckSameBits(Train(model, recomputed, Batches()), expected);

  EngineOptions offloaded = plain;
  offloaded.offload.activations = Tier::kHost;
  CHECK(Must(Engine::Plan(model, offloaded)).moved.downloaded_bytes >
        plan.moved.downloaded_bytes);
  CheckSameBits(Train(model, offloaded, Batches()), expected);

  const Tier tier = stage % 2 == 0 ? Tier::kHost : Tier::kDisk;
  recomputed.offload = {tier, tier, Tier::kHost, Tier::kHost, tier};
  CheckSameBits(Train(model, recomputed, Batches()), expected);
}

// A sample whose tokens all score highest with one row of a router's weight.
Floats SampleFor(int64_t expert, const Floats& router) {
  Floats sample;
  for (uint32_t seed = 0; std::ssize(sample) < kRoutedLength * kRoutedWidth;
       ++seed) {
    REQUIRE(seed < 1000);
    const Floats token = RandomFloats(kRoutedWidth, seed);
    Floats scores(kExperts);
    for (int64_t i = 0; i < kExperts; ++i) {
      scores[i] = std::inner_product(token.begin(), token.end(),
                                     router.begin() + (i * kRoutedWidth), 0.0F);
    }
    if (std::ranges::max_element(scores) - scores.begin() == expert) {
      sample.insert(sample.end(), token.begin(), token.end());
    }
  }
  return sample;
}

TEST_CASE("M1: ranks may use different experts, and leave the rest unused",
          "[experts]") {
  const Sparse model(1, 1);
  Engine engine = Must(Engine::Compile(model, Sgd(1, 2)));
  const Floats router = Must(engine.ReadParameter("0.gate.weight"));
  // Each of two ranks gets one of the samples.
  Floats x = SampleFor(0, router);
  std::ranges::copy(SampleFor(1, router), std::back_inserter(x));
  const Outcome expected = Train(Dense(1, 1), Sgd(1, 2), {BatchOf(x)});

  for (const int stage : {0, 1, 2, 3}) {
    EngineOptions options = Sgd(1, 2, {2, stage, 1});
    options.compile.poison = true;
    const Outcome outcome = Train(model, options, {BatchOf(x)});
    CAPTURE(stage);
    CheckClose(outcome, expected);
    for (int64_t expert = 0; expert < kExperts; ++expert) {
      CAPTURE(expert);
      const Floats& update =
          outcome.updates.at(absl::StrCat("0.experts.", expert, ".w2.weight"));
      CHECK((update == Floats(update.size())) == (expert > 1));
    }
  }
}

TEST_CASE("a router that sees NaN costs one step", "[experts]") {
  const Sparse model(2, 2);
  const EngineOptions options = Sgd(0.5, kRoutedSamples, {2, 3, 2});
  Floats x = RandomFloats(kRoutedSamples * kRoutedLength * kRoutedWidth);
  x[3] = NAN;
  const Outcome outcome = Train(model, options, {BatchOf(x), Batches()[0]});
  CHECK(std::isnan(outcome.steps[0].loss));
  CHECK(outcome.weights == Train(model, options, {Batches()[0]}).weights);
}

}  // namespace
}  // namespace shardwright::testing
