#include "shardwright/nn/lora.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/op.h"
#include "shardwright/nn/experts.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::nn {
namespace {

using Paths = std::vector<std::string>;

struct Adaptable : Module {
  Module block{this, "block"};
  Embedding table{this, "table", 5, 4};
  Linear up{&block, "up", 4, 6};
  Linear warm_up{&block, "warm_up", 6, 4, {.transposed = true}};
  MixtureOfExperts moe{&block, "moe", 4, 4, {.experts = 2}};
  Linear head{this, "lm_head", 4, 5};
};

Paths Targeted(const LoraTargets& targets) {
  Adaptable model;
  Paths paths;
  for (const Linear* layer : testing::Must(FindLoraTargets(model, targets)))
    paths.push_back(layer->path());
  return paths;
}

TEST_CASE("targets have PEFT's meanings") {
  CHECK(Targeted(kAllLinear) == Paths{"block.up", "block.warm_up"});
  CHECK(Targeted(Paths{"lm_head", "up"}) == Paths{"block.up", "lm_head"});
  CHECK(Targeted(R"(block\.(w|warm_up))") == Paths{"block.warm_up"});
}

TEST_CASE("a refused adapter leaves the model as it was") {
  Adaptable model;
  const auto add = [&](const LoraTargets& targets) {
    return AddLora(model, {.targets = targets});
  };
  using testing::CheckRefused;
  CheckRefused(add(Paths{"up", "dwon"}), {"'dwon'", "lm_head, up, warm_up"});
  CheckRefused(add("up"), {"matches no linear layer", "in a list"});
  CheckRefused(add("(up"), {"no regular expression"});
  CheckRefused(add(Paths{"table"}), {"only linear layers"});
  CheckRefused(add(Paths{"gate"}), {"block.moe.gate", "routers"});
  CheckRefused(add(Paths{"w1"}), {"experts.0.w1"});
  CheckRefused(AddLora(model, {.rank = 0}), {"lora.rank is 0"});
  CheckRefused(AddLora(model, {.dropout = 1}), {"lora.dropout is 1"});
  CHECK(std::ranges::none_of(model.parameters(), &Parameter::frozen));
  testing::Must(add(kAllLinear));
  CheckRefused(add(kAllLinear), {"has adapters already"});
}

TEST_CASE("only adapters train, and they start as PEFT's do") {
  Adaptable model;
  testing::Must(AddLora(model, {.rank = 50, .targets = Paths{"warm_up"}}));
  std::vector<const Parameter*> trained = model.parameters();
  std::erase_if(trained, [](const Parameter* p) { return p->frozen(); });
  REQUIRE(trained.size() == 2);
  CHECK(trained[0]->name() == "block.warm_up.lora_A.weight");
  CHECK(trained[0]->shape() == Shape{50, 6});
  CHECK(trained[1]->shape() == Shape{4, 50});

  const ParameterSource source = WithFreshAdapters(model, 1, nullptr);
  std::vector<float> values(200);
  testing::Must(source(trained[0]->name(), 0, values));
  const float reach = std::ranges::max(values) * std::sqrt(6.0F);
  CHECK((reach > 0.9 && reach <= 1));
  testing::Must(source(trained[1]->name(), 0, values));
  CHECK(values == std::vector<float>(200));
}

TEST_CASE("adapters can be left out of a trace, and drop only in training") {
  Adaptable model;
  testing::Must(AddLora(model, {.dropout = 0.5}));
  const auto count = [&](const std::string& op, bool training) {
    GraphBuilder builder({.training = training});
    model.up(builder.Input("x", {DType::kF32, {1, 4}}));
    return std::ranges::count_if(
        builder.graph().nodes(),
        [&](const Node& node) { return node.op->name == op; });
  };
  {
    const WithoutAdapters off;
    CHECK(count("matmul", true) == 1);
  }
  CHECK(count("matmul", true) == 3);
  CHECK(count("dropout", true) == 1);
  CHECK(count("dropout", false) == 0);
}

}  // namespace
}  // namespace shardwright::nn
