#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/builder.h"
#include "shardwright/models/llama/llama.h"
#include "shardwright/nn/init.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/loss_scale.h"
#include "shardwright/nn/schedule.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::nn {
namespace {

using Catch::Approx;

void CheckRates(const Schedule& schedule, const std::vector<double>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    CHECK(schedule.Rate(1, i + 1, 6) == Approx(expected[i]).margin(1e-4));
  }
}

TEST_CASE("the schedules over six steps, and one step beyond") {
  CheckRates({ScheduleType::kConstant, 4}, {0.25, 0.5, 0.75, 1, 1, 1, 1});
  CheckRates({ScheduleType::kLinear, 2, 0.2}, {0.5, 1, 1, 0.8, 0.6, 0.4, 0.2});
  CheckRates({ScheduleType::kCosine, 2}, {0.5, 1, 1, 0.8536, 0.5, 0.1464, 0});
}

// The values are those of get_wsd_schedule in transformers 5.17.
TEST_CASE("wsd has the rates of transformers") {
  const auto check = [](const Schedule& schedule, int64_t steps,
                        const std::vector<double>& expected) {
    for (int64_t n = 1; n <= std::ssize(expected); ++n) {
      CHECK(schedule.Rate(1, n, steps) == Approx(expected[n - 1]).margin(1e-6));
    }
  };
  constexpr ScheduleType kWsd = ScheduleType::kWsd;
  check({.type = kWsd, .min_lr = 0.1, .decay_steps = 4}, 10,
        {1, 1, 1, 1, 1, 1, 1, 0.868198, 0.55, 0.231802, 0.1, 0.1});
  check({.type = kWsd}, 11, {1, 1, 1, 1, 1, 1, 1, 1, 1, 0.75, 0.25, 0});
  // Their warm-up has the same rates one update later, as it starts from 0.
  check(
      {.type = kWsd, .total_steps = 10, .warmup_ratio = 0.25, .decay_steps = 5},
      99,
      {0.333333, 0.666667, 1, 1, 1, 1, 0.904508, 0.654508, 0.345492, 0.095492,
       0});
}

TEST_CASE("LogOfUniform draws the logarithms of uniform numbers") {
  std::vector<float> values(4000);
  Init::LogOfUniform(2, 6).Draw(0, "A_log", 0, values);
  for (float& value : values) value = std::exp(value);
  std::ranges::sort(values);
  CHECK(values.front() == Approx(2).margin(0.01));
  CHECK(values[1000] == Approx(3).margin(0.1));
  CHECK(values.back() == Approx(6).margin(0.01));
}

TEST_CASE("a warm-up's ratio rounds as in transformers") {
  CHECK(Schedule{.warmup_ratio = 0.1}.WarmupSteps(30) == 3);
  CHECK(Schedule{.warmup_ratio = 0.1}.WarmupSteps(31) == 4);
  // The product is a little over 7.
  CHECK(Schedule{.warmup_ratio = 0.07}.WarmupSteps(100) == 8);
  const Schedule theirs{.type = ScheduleType::kWarmupLr, .warmup_ratio = 0.4};
  CHECK(theirs.Rate(1, 3, 10) == Approx(0.5));
}

std::vector<float> Draw(Init init, uint64_t seed, std::string_view name,
                        int64_t offset = 0, int count = 40000) {
  std::vector<float> values(count);
  init.Draw(seed, name, offset, values);
  return values;
}

double Moment(const std::vector<float>& values, int order) {
  double sum = 0;
  for (const float value : values) sum += std::pow(value, order);
  return sum / static_cast<double>(values.size());
}

TEST_CASE("initial weights have their distributions") {
  // Each margin is about four standard errors.
  const std::vector<float> normal = Draw(Init::Normal(2), 0, "w");
  CHECK(Moment(normal, 1) == Approx(0).margin(0.04));
  CHECK(Moment(normal, 2) == Approx(4).margin(0.12));
  CHECK(Moment(normal, 4) == Approx(48).margin(3.2));
  const std::vector<float> uniform = Draw(Init::Uniform(3), 0, "w");
  CHECK(Moment(uniform, 1) == Approx(0).margin(0.035));
  CHECK(Moment(uniform, 2) == Approx(3).margin(0.055));
  CHECK(std::ranges::max(uniform) < 3);
}

TEST_CASE("a weight depends on seed, name and index alone") {
  const Init init = Init::Normal(1);
  const std::vector<float> all = Draw(init, 7, "w", 0, 20);
  CHECK(Draw(init, 7, "w", 5, 10) ==
        std::vector(all.begin() + 5, all.begin() + 15));
  CHECK(Draw(init, 8, "w", 0, 20) != all);
  CHECK(Draw(init, 7, "v", 0, 20) != all);
}

TEST_CASE("a Llama's layers are its blocks, and a tied one has no head") {
  const Llama llama({.vocab_size = 11,
                     .hidden_size = 8,
                     .intermediate_size = 5,
                     .num_hidden_layers = 2,
                     .num_attention_heads = 4,
                     .num_key_value_heads = 2,
                     .head_dim = 6,
                     .tie_word_embeddings = true},
                    3);
  GraphBuilder builder({.samples = 2});
  Inputs inputs(&builder);
  CHECK(llama.Loss(inputs).shape() == Shape{2, 3});
  std::map<std::string, std::string> found;
  for (const Node& node : builder.graph().nodes()) {
    if (!node.Is("parameter")) continue;
    found[node.attributes.String("name")] =
        node.attributes.String("block") + " " +
        ToString(builder.graph().type(node.outputs[0]));
  }
  CHECK(found.size() == 2 + (2 * 9));
  CHECK(llama.parameters().size() == found.size());
  CHECK(found["model.embed_tokens.weight"] == "model.embed_tokens f32[11,8]");
  CHECK(found["model.layers.1.self_attn.k_proj.weight"] ==
        "model.layers.1 f32[12,8]");
}

TEST_CASE("a layer's error names the layer and its caller's line") {
  Module mlp(nullptr, "mlp");
  const Linear up(&mlp, "up", 4, 8);
  GraphBuilder builder;
  const Tensor x = builder.Input("x", {DType::kF32, {2, 3, 5}});
  const int line = __LINE__ + 1;
  up(x);
  testing::CheckRefused(
      builder.status(),
      {absl::StrCat("nn_test.cc:", line, ": matmul in mlp.up"),
       "f32[2,3,5] by f32[8,4] (transposed)"});
}

TEST_CASE("DeepSpeed's schedulers give DeepSpeed's rates") {
  // From its classes, with 4 steps of warm-up in 8.
  const std::map<ScheduleType, std::vector<double>> rates = {
      {ScheduleType::kWarmupLr, {0, 0, .5, .7925, 1, 1, 1, 1, 1, 1}},
      {ScheduleType::kWarmupDecayLr, {0, 0, .5, .7925, 1, 1, .75, .5, .25, 0}},
      {ScheduleType::kWarmupCosineLr,
       {0, 0, .5, .7925, 1, .8536, .5, .1465, .0001, .0001}}};
  for (const auto& [type, expected] : rates) {
    const Schedule schedule{
        .type = type, .warmup_steps = 4, .min_lr = 1e-4, .total_steps = 8};
    for (int n = 1; n <= 10; ++n) {
      CAPTURE(type, n);
      CHECK(std::abs(schedule.Rate(1, n, 100) - expected[n - 1]) < 5.1e-5);
    }
  }
  const Schedule linear{.type = ScheduleType::kWarmupDecayLr,
                        .warmup_steps = 4,
                        .warmup_type = WarmupType::kLinear,
                        .warmup_min_lr = 1};
  CHECK(linear.Rate(5, 1, 8) == 1);
  CHECK(linear.Rate(5, 3, 8) == 2);
  CHECK(linear.Rate(5, 7, 8) == 4);
  CHECK(linear.Rate(5, 99, 8) == 1);
}

// The scale after each step, where 'x' overflows, until one is fatal.
std::vector<double> Scales(const LossScale& rule, std::string_view steps) {
  std::vector<double> scales;
  LossScale::State state = rule.Start();
  for (const char step : steps) {
    const std::optional<LossScale::State> next = rule.After(state, step == 'x');
    if (!next) break;
    state = *next;
    scales.push_back(state.scale);
  }
  return scales;
}

TEST_CASE("the loss scale follows DeepSpeed's rule") {
  using Values = std::vector<double>;
  CHECK(Scales({}, "xxx") == Values{65536, 32768, 16384});
  CHECK(Scales({}, std::string(30, 'x')).size() == 17);
  // It doubles after a window and one step, and then after each window.
  CHECK(Scales({.initial = 8, .window = 2}, ".....") ==
        Values{8, 8, 16, 16, 32});
  // Only a doubling refills the hysteresis.
  CHECK(Scales({.initial = 8, .window = 2}, "x.x...xx") ==
        Values{8, 8, 4, 4, 4, 8, 8, 4});
  CHECK(Scales({.initial = 8, .consecutive_hysteresis = true}, "x.x.xx") ==
        Values{8, 8, 8, 8, 8, 4});
  CHECK(Scales({.initial = 4, .hysteresis = 1, .min = 3}, "xx") == Values{3});
  CHECK(Scales({.initial = LossScale::kMax, .window = 1}, "...").back() ==
        LossScale::kMax);
}

}  // namespace
}  // namespace shardwright::nn
