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
      router_(this, options.router_name, width, options.experts,
              {.bias = options.join == ExpertsJoin::kInterleaved,
               .init = options.init}) {
  const Init inward = options.init.value_or(Init::FanIn(width));
  const Init outward = options.init.value_or(Init::FanIn(hidden));
  const int64_t count = options.experts;
  if (options.join != ExpertsJoin::kNone) {
    AddJoined(gate_up_, "experts.gate_up_proj", width, 2 * hidden);
    AddJoined(down_, "experts.down_proj", hidden, width);
  } else if (options.stacked) {
    gate_.weights.emplace_back(this, "experts.gate_proj.weight",
                               Shape{count, hidden, width}, inward);
    up_.weights.emplace_back(this, "experts.up_proj.weight",
                             Shape{count, hidden, width}, inward);
    down_.weights.emplace_back(this, "experts.down_proj.weight",
                               Shape{count, width, hidden}, outward);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      const std::string expert = absl::StrCat("experts.", i);
      gate_.weights.emplace_back(this, expert + ".w1.weight",
                                 Shape{hidden, width}, inward);
      down_.weights.emplace_back(this, expert + ".w2.weight",
                                 Shape{width, hidden}, outward);
      up_.weights.emplace_back(this, expert + ".w3.weight",
                               Shape{hidden, width}, inward);
    }
  }
  MarkAsBlock();
}

void MixtureOfExperts::AddJoined(Projection& projection,
                                 const std::string& name, int64_t inputs,
                                 int64_t outputs) {
  const int64_t count = options_.experts;
  const Init init = options_.init.value_or(Init::FanIn(inputs));
  if (options_.join == ExpertsJoin::kHalves) {
    projection.weights.emplace_back(this, name, Shape{count, outputs, inputs},
                                    init);
    return;
  }
  projection.weights.emplace_back(this, name, Shape{count, inputs, outputs},
                                  init);
  projection.bias.emplace(this, name + "_bias", Shape{count, outputs},
                          Init::Constant(0));
}

Tensor MixtureOfExperts::operator()(Operand x,
                                    std::vector<Routing>* routings) const {
  const Scope scope = Enter(x);
  return Run(x, Route(x, routings));
}

Tensor MixtureOfExperts::Steered(Operand x, Tensor router_input,
                                 Tensor scales) const {
  const Scope scope = Enter(x);
  const auto [shares, ids] = Route(x.With(router_input), nullptr);
  const Tensor own = shardwright::Embedding(Reshape(scales, {-1, 1}), ids);
  return Run(x, {shares * Reshape(own, ids.shape()), ids});
}

Chosen MixtureOfExperts::Route(const Operand& x,
                               std::vector<Routing>* routings) const {
  const Tensor probabilities = Softmax(router_(x));
  const Chosen chosen = TopK(x.With(probabilities), options_.per_token);
  if (routings != nullptr) {
    routings->push_back(
        {probabilities, CountIds(chosen.ids, options_.experts)});
  }
  if (!options_.normalize) return chosen;
  return {chosen.values / Sum(chosen.values, -1, /*keep_axis=*/true),
          chosen.ids};
}

Tensor MixtureOfExperts::Run(const Operand& x, const Chosen& chosen) const {
  const Assignment assignment =
      SortByExpert(x.With(chosen.ids), options_.experts);
  const Tensor hidden = Hidden(Dispatch(x, assignment), assignment);
  return Combine(Project(down_, hidden, assignment), assignment, chosen.values);
}

Tensor MixtureOfExperts::Project(const Projection& projection,
                                 const Operand& rows,
                                 const Assignment& assignment) const {
  std::vector<Tensor> weights;
  weights.reserve(projection.weights.size());
  for (const Parameter& weight : projection.weights)
    weights.push_back(weight.In(rows));
  return GroupedLinear(
      rows, assignment, weights,
      {.transposed = options_.join == ExpertsJoin::kInterleaved,
       .bias = projection.bias ? projection.bias->In(rows) : Tensor()});
}

Tensor MixtureOfExperts::Hidden(const Operand& rows,
                                const Assignment& assignment) const {
  const Tensor both = options_.join == ExpertsJoin::kNone
                          ? Tensor()
                          : Project(gate_up_, rows, assignment);
  // Part 0 is the gate, and part 1 the up projection.
  const auto part = [&](int64_t index) {
    if (options_.join == ExpertsJoin::kNone)
      return Project(index == 0 ? gate_ : up_, rows, assignment);
    const int64_t hidden = both.dim(-1) / 2;
    if (options_.join == ExpertsJoin::kHalves)
      return Slice(both, -1, index * hidden, hidden);
    const Tensor pairs = Reshape(both, {-1, hidden, 2});
    return Reshape(Slice(pairs, -1, index, 1), {-1, hidden});
  };
  const Tensor gate = options_.activation(part(0));
  const Tensor up = part(1);
  return gate *
         (options_.up_activation == nullptr ? up : options_.up_activation(up));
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
