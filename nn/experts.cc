#include "shardwright/nn/experts.h"

#include "absl/strings/str_cat.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/experts.h"
#include "shardwright/ir/functions.h"

namespace shardwright::nn {
MixtureOfExperts::Expert::Expert(Module* parent, int64_t index, int64_t width,
                                 int64_t hidden,
                                 const std::optional<Init>& init)
    : Module(parent, absl::StrCat("experts.", index)),
      w1(this, "w1.weight", {hidden, width}, init.value_or(Init::FanIn(width))),
      w2(this, "w2.weight", {width, hidden},
         init.value_or(Init::FanIn(hidden))),
      w3(this, "w3.weight", {hidden, width},
         init.value_or(Init::FanIn(width))) {}

MixtureOfExperts::MixtureOfExperts(Module* parent, std::string_view name,
                                   int64_t width, int64_t hidden,
                                   const ExpertsOptions& options)
    : Module(parent, name),
      per_token_(options.per_token),
      gate_(this, "gate", width, options.experts,
            {.bias = false, .init = options.init}) {
  for (int64_t i = 0; i < options.experts; ++i) {
    experts_.emplace_back(this, i, width, hidden, options.init);
  }
  MarkAsBlock();
}

Tensor MixtureOfExperts::operator()(Operand x,
                                    std::vector<Routing>* routings) const {
  const Scope scope = Enter(x);
  const int64_t count = std::ssize(experts_);
  const Tensor probabilities = Softmax(gate_(x));
  const Chosen chosen = TopK(x.With(probabilities), per_token_);
  if (routings != nullptr) {
    routings->push_back({probabilities, CountIds(chosen.ids, count)});
  }
  const Tensor shares =
      chosen.values / Sum(chosen.values, -1, /*keep_axis=*/true);
  const Assignment assignment = SortByExpert(x.With(chosen.ids), count);

  const auto project = [&](Tensor rows, const Parameter Expert::* which) {
    std::vector<Tensor> weights;
    weights.reserve(experts_.size());
    for (const Expert& expert : experts_) {
      weights.push_back((expert.*which).In(x));
    }
    return GroupedLinear(rows, assignment, weights);
  };
  const Tensor rows = Dispatch(x, assignment);
  const Tensor gate = Silu(project(rows, &Expert::w1));
  const Tensor hidden = gate * project(rows, &Expert::w3);
  return Combine(project(hidden, &Expert::w2), assignment, shares);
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
    return positions.valid() ? SequenceMean(x, positions)
                             : Mean(x, 1, /*keep_axis=*/true);
  };
  const Tensor load = mean(choices);
  const auto count = static_cast<double>(layers.size());
  const Tensor loss = Sum(load * mean(probabilities), -1) *
                      (static_cast<double>(shape[2]) / (count * count));
  return Broadcast(loss, {shape[0], shape[1]});
}

}  // namespace shardwright::nn
