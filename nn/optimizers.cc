#include "shardwright/nn/optimizers.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/module.h"

namespace shardwright::nn {
namespace {

bool Holds(const ParameterGroup& group, const std::string& name) {
  return std::ranges::any_of(group.parameters, [&](const std::string& glob) {
    return MatchesGlob(glob, name);
  });
}

// An op of ir/ops/update.cc. The slots have PyTorch's names.
struct Rule {
  std::string op;
  std::vector<std::string> slots;
  Attributes attributes;
  bool counts = false;  // Whether it takes the update's number.
};

Rule RuleOf(const OptimizerOptions& options) {
  const auto [beta1, beta2] = options.betas;
  switch (options.type) {
    case OptimizerType::kSgd:
      if (options.momentum == 0) return {"sgd"};
      return {"sgd_momentum",
              {"momentum_buffer"},
              {{"momentum", options.momentum}}};
    case OptimizerType::kAdagrad:
      return {"adagrad", {"sum"}, {{"epsilon", options.eps}}};
    case OptimizerType::kLion:
      return {"lion", {"exp_avg"}, {{"beta1", beta1}, {"beta2", beta2}}};
    case OptimizerType::kAdam:
    case OptimizerType::kAdamW:
      break;
  }
  return {options.type == OptimizerType::kAdam ? "adam" : "adamw",
          {"exp_avg", "exp_avg_sq"},
          {{"beta1", beta1}, {"beta2", beta2}, {"epsilon", options.eps}},
          /*counts=*/true};
}

class FusedOptimizer : public Optimizer {
 public:
  explicit FusedOptimizer(const OptimizerOptions& options)
      : options_(options), rule_(RuleOf(options)) {}

  std::vector<std::string> Slots() const override { return rule_.slots; }

  Tensor Apply(const Update& u) const override {
    Tensor rate = u.rate;
    double decay = u.shape.size() >= 2 || options_.decay_vectors
                       ? options_.weight_decay
                       : 0;
    for (const ParameterGroup& group : options_.groups) {
      if (!Holds(group, u.name)) continue;
      if (group.lr) rate = rate * (*group.lr / options_.lr);
      decay = group.weight_decay.value_or(decay);
    }
    std::vector<Tensor> operands = u.slots;
    operands.insert(operands.end(), {u.gradient, rate, u.scale, u.apply});
    if (rule_.counts) operands.push_back(u.count);
    Attributes attributes = rule_.attributes;
    attributes.Set("weight_decay", decay);
    return shardwright::Apply(rule_.op, u.weight, operands,
                              std::move(attributes));
  }

 private:
  OptimizerOptions options_;
  Rule rule_;
};

}  // namespace

absl::Status CheckGroups(const std::vector<ParameterGroup>& groups,
                         const Module& model) {
  for (const ParameterGroup& group : groups) {
    if (group.parameters.empty())
      return Invalid("optimizer.groups: a group names no parameters");
    for (const std::string& glob : group.parameters) {
      SW_RETURN_IF_ERROR(
          WithContext(model.CheckGlob(glob), "optimizer.groups"));
    }
  }
  for (const Parameter* parameter : model.parameters()) {
    const auto holds = [&](const ParameterGroup& group) {
      return Holds(group, parameter->name());
    };
    if (std::ranges::count_if(groups, holds) > 1) {
      return Invalid("optimizer.groups: '", parameter->name(),
                     "' is in two groups");
    }
  }
  return absl::OkStatus();
}

std::unique_ptr<Optimizer> MakeOptimizer(const OptimizerOptions& options) {
  return std::make_unique<FusedOptimizer>(options);
}

}  // namespace shardwright::nn
