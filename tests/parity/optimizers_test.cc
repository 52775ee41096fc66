// The settings are those of optimizers.py.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/io/json.h"
#include "shardwright/ir/functions.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using enum nn::OptimizerType;
using enum Tier;

Sketch Problem() {
  return {{3},
          {{3, 5}, {5}, {5}},
          nn::Init::Constant(0),
          [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
            return Square(Tanh(Matmul(x, w[0]) + w[1]) * w[2]);
          }};
}

WeightMap TenSteps(const EngineOptions& options, const io::Json& record) {
  const Sketch model = Problem();
  Engine engine = Must(Engine::Compile(
      model, options,
      [&](std::string_view name, int64_t offset, std::span<float> values) {
        const Floats first = record.at("first").at(name.back() - '0');
        std::copy_n(first.begin() + offset, values.size(), values.begin());
        return absl::OkStatus();
      }));
  for (const io::Json& x : record.at("batches"))
    Must(engine.Step({{"x", x.get<Floats>()}}));
  return ReadWeights(engine, model);
}

TEST_CASE("each optimizer follows PyTorch, sharded, offloaded and in groups") {
  const io::Json record =
      Must(io::ReadJsonObject("tests/parity/fixture/optimizers.json"));
  const auto [name, type] =
      GENERATE(std::pair<std::string, nn::OptimizerType>("adamw", kAdamW),
               std::pair("adam", kAdam), std::pair("sgd", kSgd),
               std::pair("adagrad", kAdagrad), std::pair("lion", kLion));
  const Layout layout = GENERATE(Layout{1, 0, 4}, Layout{2, 1}, Layout{3, 3});
  CAPTURE(name, layout.ranks);
  EngineOptions options = Sgd(0, 4, layout);
  options.optimizer = {
      .type = type,
      .lr = 0.05,
      .betas = {0.8, 0.9},
      .eps = 1e-3,
      .momentum = 0.9,
      .weight_decay = 0.1,
      .clip_norm = 0.3,
      .groups = {{.parameters = {"*2"}, .lr = 0.02, .weight_decay = 0.3}}};
  options.schedule.warmup_steps = 3;
  const WeightMap weights = TenSteps(options, record);
  for (const auto& [parameter, ours] : weights) {
    const Floats theirs = record.at("last").at(name).at(parameter.back() - '0');
    REQUIRE(ours.size() == theirs.size());
    for (size_t i = 0; i < ours.size(); ++i) {
      CAPTURE(parameter, i);
      CHECK(std::abs(ours[i] - theirs[i]) < 2e-6);
    }
  }

  const Scratch disk;
  options.memory.disk.path = disk.path();
  for (const Tier site : {kDevice, kHost}) {
    options.offload = {kDisk, kHost, kDevice, site};
    CHECK(TenSteps(options, record) == weights);
  }
}

TEST_CASE("a group that matches nothing, or overlaps another, is refused") {
  const auto plan = [](const std::vector<nn::ParameterGroup>& groups,
                       double lr = 1) {
    EngineOptions options = Sgd(lr, 4);
    options.optimizer.groups = groups;
    return Engine::Compile(Problem(), options).status();
  };
  CheckRefused(plan({{{"w0", "bias"}}}),
               {"optimizer.groups", "'bias' matches no parameter"});
  CheckRefused(plan({{{"w[01]"}}, {{"w1"}}}), {"'w1' is in two groups"});
  CheckRefused(plan({{{"w0"}, -1}}), {"a rate in optimizer.groups is -1"});
  CheckRefused(plan({{{"w0"}, 1}}, 0), {"optimizer.lr is 0"});
}

}  // namespace
}  // namespace shardwright::testing
