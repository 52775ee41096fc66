// A cast needs its tensor's scale, and so cannot begin before all of the tensor
// is known. A fused producer therefore runs twice: once for the scale, and once
// for the cast. For each element, SwiGLU then moves 10 bytes in place of 12,
// and its gradients 16 in place of 22.

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shardwright/ir/chain.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/passes/fp8/fp8.h"
#include "shardwright/passes/fusion/fuser.h"

namespace shardwright {
namespace {

// The operands of a producer, in its order.
constexpr std::array kOperandNames = {"gate", "up", "dy"};

struct Pattern {
  fp8::Producer producer;
  DType format;
  std::array<std::string_view, 2> formulas;  // One for each value.
};

constexpr auto kPatterns = std::to_array<Pattern>({
    {fp8::Producer::kSwiglu, fp8::kForwardFormat, {"mul(silu(gate),up)"}},
    {fp8::Producer::kSwigluGrad,
     fp8::kGradientFormat,
     {"silu_grad(mul(dy,up),gate)", "mul(dy,silu(gate))"}},
});

// The formulas of a chain's results, if its operand order[i] has the i-th name.
// The factors of a product are sorted.
std::vector<std::string> FormulasOf(const Chain& chain,
                                    const std::vector<int>& order) {
  std::vector<std::string> values(order.size());
  for (size_t i = 0; i < order.size(); ++i) values[order[i]] = kOperandNames[i];
  for (const Chain::Step& step : chain.steps) {
    std::vector<std::string> arguments;
    arguments.reserve(step.operands.size());
    for (const int operand : step.operands)
      arguments.push_back(values[operand]);
    if (step.op == "mul") std::ranges::sort(arguments);
    values.push_back(
        absl::StrCat(step.op, "(", absl::StrJoin(arguments, ","), ")"));
  }
  std::vector<std::string> results;
  results.reserve(chain.results.size());
  for (const int64_t result : chain.results) results.push_back(values[result]);
  return results;
}

// A chain that the casts of its results can compute.
struct FusedCast {
  fp8::CastForm form;
  ValueList operands;
  // The nodes that it replaces, for each value of the producer.
  std::vector<const Node*> scales;
  std::vector<const Node*> casts;
};

// Adds the two readers of `value`, if they are all, and are like those so far.
bool AddReaders(const Graph& graph, const Fuser& fuser, ValueId value,
                FusedCast& fused) {
  const std::vector<int>& readers = fuser.Readers(value);
  if (readers.size() != 2) return false;
  const Node& scale = graph.nodes()[readers[0]];
  const Node& cast = graph.nodes()[readers[1]];
  if (!scale.Is(fp8::kScaleOp) || !cast.Is(fp8::kCastOp)) return false;
  fused.scales.push_back(&scale);
  fused.casts.push_back(&cast);
  const Node& first = *fused.casts.front();
  return cast.attributes == first.attributes &&
         graph.type(cast.inputs[0]) == graph.type(first.inputs[0]);
}

std::optional<FusedCast> MatchInOrder(const Graph& graph, const Fuser& fuser,
                                      const Node& node, const Chain& chain,
                                      const Pattern& pattern,
                                      const std::vector<int>& order) {
  const std::vector<std::string> formulas = FormulasOf(chain, order);
  FusedCast fused;
  for (size_t value = 0; value < formulas.size(); ++value) {
    const auto found = std::ranges::find(formulas, pattern.formulas[value]);
    if (found == formulas.end() ||
        !AddReaders(graph, fuser, node.outputs[found - formulas.begin()],
                    fused)) {
      return std::nullopt;
    }
  }
  fused.form = fp8::CastForm::Of(fused.casts.front()->attributes);
  if (fused.form.format != pattern.format) return std::nullopt;
  fused.form.producer = pattern.producer;
  for (const int operand : order)
    fused.operands.push_back(node.inputs[operand]);
  return fused;
}

std::optional<FusedCast> Match(const Graph& graph, const Fuser& fuser,
                               const Node& node) {
  if (!node.Is("chain")) return std::nullopt;
  const auto* const pattern =
      std::ranges::find_if(kPatterns, [&](const Pattern& candidate) {
        return std::ssize(node.inputs) ==
                   fp8::OperandCount(candidate.producer) &&
               std::ssize(node.outputs) == fp8::ValueCount(candidate.producer);
      });
  // No pattern has a cast, so the operands have one element type.
  const auto is_broadcast = [&](ValueId input) {
    return graph.type(input).elements() !=
           graph.type(node.outputs[0]).elements();
  };
  if (pattern == kPatterns.end() ||
      std::ranges::any_of(node.inputs, is_broadcast)) {
    return std::nullopt;
  }
  const absl::StatusOr<Chain> chain = Chain::FromAttributes(node.attributes);
  if (!chain.ok()) return std::nullopt;
  std::vector<int> order(node.inputs.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    if (auto fused = MatchInOrder(graph, fuser, node, *chain, *pattern, order))
      return fused;
  } while (std::ranges::next_permutation(order).found);
  return std::nullopt;
}

void EmitFused(const Graph& graph, const FusedCast& fused, Fuser& fuser) {
  const Shape& shape = graph.type(fused.casts.front()->inputs[0]).shape;
  std::vector<Tensor> inputs;
  inputs.reserve(fused.operands.size() + fused.scales.size());
  for (const ValueId operand : fused.operands)
    inputs.push_back(fuser.As(operand, shape));
  ValueList scales;
  ValueList results;
  for (size_t value = 0; value < fused.casts.size(); ++value) {
    scales.push_back(fused.scales[value]->outputs[0]);
    const ValueList& layouts = fused.casts[value]->outputs;
    results.insert(results.end(), layouts.begin(), layouts.end());
  }
  fuser.Emit(fp8::kScaleOp, inputs, fused.form.ScaleAttributes(), scales);
  for (const ValueId scale : scales) inputs.push_back(fuser[scale]);
  fuser.Emit(fp8::kCastOp, inputs, fused.form.CastAttributes(), results);
}

absl::StatusOr<bool> RunFuseFp8Casts(Graph& graph,
                                     const PassContext& /*context*/) {
  if (std::ranges::none_of(graph.nodes(), [](const Node& node) {
        return node.Is(fp8::kCastOp);
      })) {
    return false;
  }
  Fuser fuser(graph);
  std::map<const Node*, FusedCast> by_chain;
  for (const Node& node : graph.nodes()) {
    if (auto fused = Match(graph, fuser, node))
      by_chain.emplace(&node, *std::move(fused));
  }
  if (by_chain.empty()) return false;
  for (const Node& node : graph.nodes()) {
    if (const auto found = by_chain.find(&node); found != by_chain.end()) {
      fuser.At(node);
      EmitFused(graph, found->second, fuser);
    } else if (node.outputs.empty() || !fuser.Has(node.outputs[0])) {
      fuser.Copy(node);
    }
  }
  return fuser.Finish();
}

}  // namespace

Pass FuseFp8Casts() {
  return {"fuse_fp8_casts", RunFuseFp8Casts, /*optional=*/true};
}

}  // namespace shardwright
