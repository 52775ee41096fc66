// Properties that must hold for any model, budget and machine.

#include <algorithm>
#include <deque>
#include <initializer_list>
#include <random>
#include <ranges>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  int Between(int low, int high) {
    return low + static_cast<int>(random_() % (high - low + 1));
  }

  template <typename T>
  T Among(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, static_cast<int>(choices.size()) - 1)];
  }

 private:
  std::mt19937 random_;
};

constexpr int64_t kRows = 24;  // Per sample.

// One of several kinds of residual layer, with some weights that it never uses.
class Layer : public nn::Module {
 public:
  Layer(Module* parent, int index, int64_t width, Dice& dice)
      : Module(parent, "layer" + std::to_string(index)),
        kind_(dice.Between(0, 4)),
        dropout_(dice.Among({0.0, 0.5})),
        hidden_(dice.Between(3, 40)),
        norm_(this, "norm", width),
        up_(this, "up", width, hidden_, {.bias = dice.Among({true, false})}),
        // Under the softmax a bias would have no gradient but rounding error.
        gate_(this, "gate", width, hidden_, {.bias = false}),
        down_(this, "down", hidden_, width),
        shift_(this, "shift", {kRows, width}, nn::Init::Normal(0.1)),
        twin_(this, "twin", {kRows, width}, nn::Init::Normal(0.1)) {
    if (dice.Between(0, 3) > 0) MarkAsBlock();
  }

  Tensor operator()(Tensor x) const {
    const Tensor n = norm_(x);
    Tensor h = up_(n);
    if (kind_ == 0) {
      h = Silu(h);
      h = h * gate_(n);
    } else if (kind_ == 1) {
      h = Matmul(Softmax(Matmul(h, gate_(n), {.transpose_b = true})), h);
    } else if (kind_ == 2) {
      h = Gelu(Concat({Slice(h, 2, 1, hidden_ - 1), Slice(h, 2, 0, 1)}, 2));
    } else if (kind_ == 3) {
      x = x + (shift_.In(x) + twin_.In(x));  // These two get one gradient.
    }
    return x + down_(Dropout(Tanh(h), dropout_));
  }

 private:
  int kind_;
  double dropout_;
  int64_t hidden_;
  nn::LayerNorm norm_;
  nn::Linear up_, gate_, down_;
  nn::Parameter shift_, twin_;
};

// A path through such layers that may visit one twice, with a long skip.
class RandomModel : public nn::Model {
 public:
  explicit RandomModel(Dice& dice) : width_(dice.Between(5, 21)) {
    const int count = dice.Between(1, 3);
    for (int i = 0; i < count; ++i) {
      layers_.emplace_back(this, i, width_, dice);
      path_.push_back(i);
      if (dice.Between(0, 3) == 0) path_.push_back(dice.Between(0, i));
    }
  }

  Tensor Loss(nn::Inputs& inputs) const override {
    const Tensor input = inputs.Floats("x", {kRows, width_});
    const Tensor skip = layers_[path_.front()](input);
    Tensor x = skip;
    for (const int layer : path_ | std::views::drop(1)) x = layers_[layer](x);
    return SquaredError(Tanh(x) * skip, input);
  }

  Batch Draw(int64_t samples, uint32_t seed) const {
    return {{"x", RandomFloats(samples * kRows * width_, seed)}};
  }

 private:
  int64_t width_;
  std::deque<Layer> layers_;
  std::vector<int> path_;
};

// A machine on which the link is anything from idle to the bottleneck.
MachineProfile RandomMachine(Dice& dice) {
  MachineProfile machine = GenericCpuProfile(4, int64_t{1} << 30);
  machine.inside_node = {dice.Among({0.0, 1e-6, 2e-5}),
                         dice.Among({1e7, 2e8, 1e10})};
  machine.host_rate = dice.Among({1e7, 1e9, 1e11});
  return machine;
}

// Gives the options a budget between the least and the most that they can use.
void Squeeze(const nn::Model& model, EngineOptions& options, Dice& dice) {
  options.memory.device.reset();
  const PlanSummary ample = Must(Engine::Plan(model, options));
  const int64_t range =
      std::max<int64_t>(0, ample.device_bytes - ample.min_device_bytes);
  options.memory.device =
      ample.min_device_bytes + (range * dice.Between(0, 10) / 10);
  CHECK(Must(Engine::Plan(model, options)).device_bytes <=
        *options.memory.device);
}

TEST_CASE(
    "random models in random budgets fit, match one rank, and keep their "
    "bits") {
  const Scratch disk;
  for (uint32_t seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    const RandomModel model(dice);
    const int ranks = dice.Between(1, 4);
    const int micro_steps = dice.Among({1, 2, 3, 5});
    const int samples = ranks * micro_steps;
    const std::vector batches = {model.Draw(samples, 1),
                                 model.Draw(dice.Between(1, samples), 2)};
    CAPTURE(seed, ranks, micro_steps);

    // Close: the search's own choices, or a baseline's. The rate is large so
    // that the update shows the gradient.
    EngineOptions options = Sgd(1024, samples, {ranks});
    options.sharding.stage.reset();
    options.machine = RandomMachine(dice);
    options.compile.pipeline =
        dice.Among({"default", "default", "eager", "deepcompile"});
    options.compile.poison = true;
    Squeeze(model, options, dice);
    CheckClose(Train(model, options, {batches[0]}),
               Train(model, Sgd(1024, samples, {1, 0, samples}), {batches[0]}));

    // Exact: the stage fixes the deferred reductions, and all else may change.
    EngineOptions plain =
        Sgd(0.01, samples, {ranks, dice.Among({0, 1, 2, 3, 3, 3})});
    plain.optimizer.type = nn::OptimizerType::kAdamW;
    plain.precision.compute = dice.Among({DType::kF32, DType::kBF16});
    options = plain;
    plain.compile = {.disable = {"bucket_collectives", "prefetch_gathers",
                                 "overlap_reductions"},
                     .serial = true};
    options.machine = RandomMachine(dice);
    options.compile.poison = dice.Among({true, false});
    if (dice.Between(0, 1) == 0)
      options.sharding.gather_bucket = dice.Among({0, 500, 5000});
    if (dice.Between(0, 1) == 0)
      options.sharding.reduce_bucket = dice.Among({0, 500, 5000});
    if (dice.Between(0, 3) == 0) options.throttle.link = 1e8;
    options.memory.disk.path = disk.path();
    for (auto* tier : {&options.offload.optimizer, &options.offload.parameters,
                       &options.offload.gradients}) {
      if (dice.Between(0, 1) == 0) *tier = kTiers[dice.Between(0, 2)];
    }
    if (dice.Between(0, 1) == 0) {
      options.offload.activations = options.offload.update =
          kTiers[dice.Between(0, 1)];
    }
    Squeeze(model, options, dice);
    CheckSameBits(Train(model, options, batches), Train(model, plain, batches));
  }
}

TEST_CASE("P3: on random models and machines a larger budget is never slower") {
  for (uint32_t seed = 100; seed < 110; ++seed) {
    Dice dice(seed);
    const RandomModel model(dice);
    EngineOptions options =
        Sgd(1, 24, {dice.Between(2, 4), 3, dice.Between(1, 4)});
    if (seed % 2 == 0) options.sharding.stage.reset();
    options.machine = RandomMachine(dice);
    const PlanSummary ample = Must(Engine::Plan(model, options));
    double faster = ample.step_seconds;
    for (int tenths = 9; tenths >= 0; tenths -= 3) {
      CAPTURE(seed, tenths);
      options.memory.device =
          ample.min_device_bytes +
          (std::max<int64_t>(0, ample.device_bytes - ample.min_device_bytes) *
           tenths / 10);
      const double seconds = Must(Engine::Plan(model, options)).step_seconds;
      CHECK(seconds >= faster);
      faster = seconds;
    }
  }
}

TEST_CASE("P4: recomputation draws the same dropout masks") {
  class Dropping : public nn::Model {
   public:
    Tensor Loss(nn::Inputs& inputs) const override {
      Tensor x = inputs.Floats("x", {64});
      for (const nn::Linear* layer : {&a_, &b_, &c_})
        x = Tanh(Tanh(Dropout((*layer)(x), 0.5)));
      return x;
    }

   private:
    nn::Linear a_{this, "a", 64, 64}, b_{this, "b", 64, 64},
        c_{this, "c", 64, 64};
  };
  const Dropping model;
  const std::vector<Batch> batches(2, {{"x", RandomFloats(64 * 8)}});
  EngineOptions off = Sgd(1, 8, {2, 3, 2});
  off.recompute = EngineOptions::Recompute::kNone;
  EngineOptions on = off;
  on.recompute = EngineOptions::Recompute::kFull;
  CHECK(Must(Engine::Plan(model, on)).compute_seconds >
        Must(Engine::Plan(model, off)).compute_seconds);
  CheckSameBits(Train(model, on, batches), Train(model, off, batches));
}

}  // namespace

}  // namespace shardwright::testing
