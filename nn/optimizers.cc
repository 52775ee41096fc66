#include "shardwright/nn/optimizers.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op_registry.h"
#include "shardwright/nn/custom_optimizer.h"
#include "shardwright/nn/module.h"

namespace shardwright::nn {
namespace {

// One parameter's, after its group.
struct RateAndDecay {
  RateAndDecay(const OptimizerOptions& options, const Update& u)
      : rate(u.rate),
        decay(u.shape.size() >= 2 || options.decay_vectors
                  ? options.weight_decay
                  : 0) {
    for (const ParameterGroup& group : options.groups) {
      if (!Holds(group, u.name)) continue;
      if (group.lr) rate = rate * (*group.lr / options.lr);
      decay = group.weight_decay.value_or(decay);
    }
  }

  Tensor rate;
  double decay;
};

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
    case OptimizerType::kMuon:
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
    const auto [rate, decay] = RateAndDecay(options_, u);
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

class WrittenOptimizer : public Optimizer {
 public:
  explicit WrittenOptimizer(OptimizerOptions options)
      : options_(std::move(options)) {}

  std::vector<std::string> Slots() const override {
    return options_.custom->slots;
  }

  Tensor Apply(const Update& u) const override {
    const auto [rate, decay] = RateAndDecay(options_, u);
    ParameterUpdate update{u.weight, u.slots, u.gradient * u.scale,
                           rate,     u.count, decay,
                           u.name,   u.shape};
    GraphBuilder& builder = *u.weight.builder();
    const int first = builder.graph().node_count();
    options_.custom->rule(options_, update);
    CheckElementwise(builder, first);

    std::vector<Tensor> before = u.slots;
    std::vector<Tensor> after = update.slots;
    before.push_back(u.weight);
    after.push_back(update.weight);
    if (!std::ranges::equal(before, after, {}, &Tensor::type, &Tensor::type)) {
      return Fail(u.weight, options_.name(),
                  "the rule must leave the weight and each slot with the type "
                  "and size that it had");
    }
    // A tensor's old value is gone once it is written, so it moves by way of a
    // copy.
    for (size_t i = 0; i < after.size(); ++i) {
      if (after[i].id() != before[i].id() &&
          std::ranges::count(before, after[i].id(), &Tensor::id) > 0) {
        after[i] = after[i] * 1.0;
      }
    }
    for (size_t i = 0; i < after.size(); ++i) {
      if (after[i].id() == before[i].id()) continue;
      after[i] =
          shardwright::Apply("assign_if", before[i], {after[i], u.apply});
    }
    return after.back();
  }

 private:
  // A sum over a tensor, say, would be over a shard or a piece of it.
  void CheckElementwise(GraphBuilder& builder, int first) const {
    const Graph& graph = builder.graph();
    for (int position = first; position < graph.node_count(); ++position) {
      const Node& node = graph.nodes()[position];
      if (node.op->elementwise || node.Is(OpCode::kFill) || IsCustom(*node.op))
        continue;
      builder.Fail(options_.name(),
                   absl::StrCat("a rule must work element by element, and ",
                                node.op->name, " does not"));
    }
  }

  OptimizerOptions options_;
};

}  // namespace

std::string_view OptimizerOptions::name() const {
  return custom ? custom->name : kOptimizerNames[static_cast<size_t>(type)];
}

bool OptimizerOptions::Reads(std::string_view key) const {
  if (custom) return std::ranges::count(custom->keys, key) > 0;
  const bool sgd = type == OptimizerType::kSgd;
  if (key == "betas") return !sgd && type != OptimizerType::kAdagrad;
  if (key == "eps") return !sgd && type != OptimizerType::kLion;
  return key != "momentum" || sgd;
}

bool Holds(const ParameterGroup& group, const std::string& parameter) {
  return std::ranges::any_of(group.parameters, [&](const std::string& glob) {
    return MatchesGlob(glob, parameter);
  });
}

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
  if (options.custom) return std::make_unique<WrittenOptimizer>(options);
  return std::make_unique<FusedOptimizer>(options);
}

}  // namespace shardwright::nn
