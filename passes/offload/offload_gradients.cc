#include <deque>
#include <set>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/offload/copies.h"
#include "shardwright/passes/offload/offload.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// One buffer's life, from a gradient's first part through each addition to it.
struct Sum {
  std::string parameter;
  Tier tier = Tier::kHost;
  Section complete = Section::kFirst;  // Where it is last written.
  Tensor home;                         // The sum so far, in its own tier.
  Tensor squares;
};

class Offloader {
 public:
  explicit Offloader(Graph& graph)
      : graph_(graph),
        rewriter_(graph),
        sum_of_(graph.value_count()),
        leaves_(graph.value_count()) {}

  absl::StatusOr<bool> Run(const DecisionTable& decisions) {
    std::set<std::string> seen;
    for (const Node& node : graph_.nodes()) {
      const auto gradient = AsUpdateGradient(node);
      // A parameter's second mark is on what its MatrixRule made on the device.
      if (!gradient || !seen.insert(gradient->parameter).second) continue;
      const std::string& name = gradient->parameter;
      SW_ASSIGN_OR_RETURN(const Decision decision, decisions.Get(name));
      if (decision.placement.gradient == Tier::kDevice) continue;
      Trace(node.outputs[0],
            sums_.emplace_back(
                Sum{.parameter = name, .tier = decision.placement.gradient}));
    }
    if (sums_.empty()) return false;
    for (const Node& node : graph_.nodes()) {
      rewriter_.At(node);
      if (node.metadata.section == Section::kUpdate) {
        CopyInUpdate(node);
      } else {
        CopyInMicroStep(node);
      }
    }
    return rewriter_.Finish();
  }

 private:
  // Marks the values of a sum, and the one that each section leaves it with.
  void Trace(ValueId finished, Sum& sum) {
    Section later = Section::kUpdate;
    for (ValueId value = finished; value != kNoValue;
         value = Underlying(graph_, value)) {
      sum_of_[value] = &sum;
      const Node& node = graph_.producer(value);
      if (node.op->kind == OpKind::kFree || node.metadata.section == later) {
        continue;
      }
      if (later == Section::kUpdate) sum.complete = node.metadata.section;
      later = node.metadata.section;
      leaves_[value] = true;
    }
  }

  void CopyInMicroStep(const Node& node) {
    for (const ValueId input : node.inputs) {
      const Sum* sum = sum_of_[input];
      if (sum == nullptr ||
          graph_.producer(input).metadata.section == node.metadata.section) {
        continue;
      }
      rewriter_.Map(input, Reshape(Move(sum->home, {sum->tier, Tier::kDevice}),
                                   graph_.type(input).shape));
    }
    rewriter_.Copy(node);
    // The kernels first, so that the stores of a bucket leave as one batch.
    for (const ValueId output : node.outputs) {
      Sum* sum = sum_of_[output];
      if (!leaves_[output] || node.metadata.section != sum->complete) continue;
      const Tensor zero =
          rewriter_.builder().AddOne("fill", {}, {}, {{DType::kF32}});
      sum->squares = Apply("sum_squares", zero, {rewriter_[output]});
    }
    for (const ValueId output : node.outputs) {
      if (leaves_[output]) Leave(*sum_of_[output], rewriter_[output]);
    }
  }

  void Leave(Sum& sum, Tensor value) {
    if (!sum.home.valid()) {
      sum.home =
          rewriter_.builder().AddOne("state", {},
                                     {{"name", sum.parameter},
                                      {"slot", std::string(kGradientSlot)},
                                      {"tier", std::string(Name(sum.tier))}},
                                     {{value.dtype(), {value.elements()}}});
    }
    sum.home = Store(sum.home, value, {Tier::kDevice, sum.tier});
  }

  void CopyInUpdate(const Node& node) {
    const Sum* sum =
        node.inputs.empty() ? nullptr : sum_of_[node.inputs.back()];
    if (sum != nullptr && node.Is(OpCode::kGradientOf)) {
      rewriter_.Copy(node, {sum->home});
    } else if (sum != nullptr && node.Is(OpCode::kSumSquares)) {
      rewriter_.Map(
          node.outputs[0],
          Apply("accumulate", rewriter_[node.inputs[0]], {sum->squares}));
    } else {
      rewriter_.Copy(node);
    }
  }

  const Graph& graph_;
  Rewriter rewriter_;
  std::deque<Sum> sums_;
  // By value.
  std::vector<Sum*> sum_of_;
  std::vector<bool> leaves_;
};

absl::StatusOr<bool> RunOffloadGradients(Graph& graph,
                                         const PassContext& context) {
  if (!context.decisions.OffloadsState()) return false;
  return Offloader(graph).Run(context.decisions);
}

}  // namespace

Pass OffloadGradients() {
  return {.name = "offload_gradients",
          .run = RunOffloadGradients,
          .follows_plan = true};
}

}  // namespace shardwright
