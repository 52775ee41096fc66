#include "shardwright/nn/experts.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/experts.h"
#include "shardwright/ir/functions.h"

namespace shardwright::nn {

MixtureOfExperts::MixtureOfExperts(Module* parent, std::string_view name,
                                   int64_t width, int64_t hidden,
                                   const ExpertsOptions& options)
    : Module(parent, name),
      options_(options),
      router_(this, "gate", width, options.experts,
              {.bias = false, .init = options.init}) {
  const Init inward = options.init.value_or(Init::FanIn(width));
  const Init outward = options.init.value_or(Init::FanIn(hidden));
  const int64_t count = options.experts;
  if (options.stacked) {
    gate_.emplace_back(this, "experts.gate_proj.weight",
                       Shape{count, hidden, width}, inward);
    up_.emplace_back(this, "experts.up_proj.weight",
                     Shape{count, hidden, width}, inward);
    down_.emplace_back(this, "experts.down_proj.weight",
                       Shape{count, width, hidden}, outward);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      const std::string expert = absl::StrCat("experts.", i);
      gate_.emplace_back(this, expert + ".w1.weight", Shape{hidden, width},
                         inward);
      down_.emplace_back(this, expert + ".w2.weight", Shape{width, hidden},
                         outward);
      up_.emplace_back(this, expert + ".w3.weight", Shape{hidden, width},
                       inward);
    }
  }
  MarkAsBlock();
}

Tensor MixtureOfExperts::operator()(Operand x,
                                    std::vector<Routing>* routings) const {
  const Scope scope = Enter(x);
  const int64_t count = options_.experts;
  const Tensor probabilities = Softmax(router_(x));
  const Chosen chosen = TopK(x.With(probabilities), options_.per_token);
  if (routings != nullptr) {
    routings->push_back({probabilities, CountIds(chosen.ids, count)});
  }
  const Tensor shares =
      options_.normalize
          ? chosen.values / Sum(chosen.values, -1, /*keep_axis=*/true)
          : chosen.values;
  const Assignment assignment = SortByExpert(x.With(chosen.ids), count);

  const auto project = [&](Tensor rows,
                           const std::deque<Parameter>& projection) {
    std::vector<Tensor> weights;
    weights.reserve(projection.size());
    for (const Parameter& weight : projection) weights.push_back(weight.In(x));
    return GroupedLinear(rows, assignment, weights);
  };
  const Tensor rows = Dispatch(x, assignment);
  const Tensor gate = Silu(project(rows, gate_));
  const Tensor hidden = gate * project(rows, up_);
  return Combine(project(hidden, down_), assignment, shares);
}

Tensor BalancingLoss(std::span<const MixtureOfExperts::Routing> layers,
                     Tensor positions) {
  if (layers.empty()) {
    return Fail(positions, "balancing_loss", "needs at least one routing");
  }
  const Shape shape = layers.front().probabilities.shape();
  Tensor probabilities;
  Tensor choices;
  for (const auto& layer : layers) {
    for (const Tensor part : {layer.probabilities, layer.choices}) {
      if (part.rank() == 3 && part.shape() == shape) continue;
      return Fail(
          part, "balancing_loss",
          absl::StrCat("needs routings of one shape [batch, length, "
                       "experts], not ",
                       ToString(shape), " and ", ToString(part.shape())));
    }
    probabilities = probabilities.valid() ? probabilities + layer.probabilities
                                          : layer.probabilities;
    choices = choices.valid() ? choices + layer.choices : layer.choices;
  }
  const auto mean = [&](Tensor x) {
    return positions.valid() || positions.expired()
               ? SequenceMean(x, positions)
               : Mean(x, 1, /*keep_axis=*/true);
  };
  const Tensor load = mean(choices);
  const auto count = static_cast<double>(layers.size());
  const Tensor loss = Sum(load * mean(probabilities), -1) *
                      (static_cast<double>(shape[2]) / (count * count));
  return Broadcast(loss, {shape[0], shape[1]});
}

}  // namespace shardwright::nn
