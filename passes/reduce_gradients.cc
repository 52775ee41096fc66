#include <map>
#include <string>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/passes/passes.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// The sum starts as a copy, because other nodes may read `part` later. When
// none does, the copy takes over its buffer and costs nothing.
Tensor AddTo(Tensor total, Tensor part) {
  return total.valid() ? Apply("accumulate", total, {part})
                       : Apply("copy", part, {}, {}, {part.type()});
}

class Reducer {
 public:
  Reducer(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        ranks_(context.target.ranks),
        rewriter_(graph) {}

  absl::StatusOr<bool> Run() {
    for (const Node& node : graph_.nodes()) {
      if (node.Is("gradient")) {
        SW_RETURN_IF_ERROR(AddGradient(node));
      } else if (node.Is("output")) {
        Tensor& total = outputs_[node.attributes.String("name")];
        rewriter_.At(node);
        total = AddTo(total, rewriter_[node.inputs[0]]);
      } else {
        rewriter_.Copy(node);
      }
    }
    for (const auto& [name, total] : outputs_) {
      rewriter_.AtUpdate(StreamId::kReduce);
      const Tensor sum = AllReduce(total);
      rewriter_.AtUpdate();
      rewriter_.builder().Output(name, sum);
    }
    return rewriter_.Finish();
  }

 private:
  absl::Status AddGradient(const Node& node) {
    const std::string& name = node.attributes.String("name");
    SW_ASSIGN_OR_RETURN(const Decision decision, context_.decisions.Get(name));
    const bool is_last =
        node.metadata.section == graph_.nodes().back().metadata.section;
    const Tensor part = rewriter_[node.inputs[0]];
    Tensor& total = gradients_[name];

    rewriter_.At(node);
    if (decision.sharded && decision.reduction == Reduction::kEveryMicroStep) {
      // The addition follows on the reduce stream, so compute never waits.
      const Tensor shard = ReduceScatter(node, part);
      total = total.valid() ? AddTo(total, shard) : shard;
    } else {
      total = AddTo(total, part);
      if (is_last && decision.sharded) {
        total = ReduceScatter(node, total);
      } else if (is_last) {
        total = Reshape(total, {-1});
        rewriter_.At(node, StreamId::kReduce);
        total = AllReduce(total);
      }
    }
    if (is_last) rewriter_.Copy(node, {total});
    return absl::OkStatus();
  }

  // Leaves the builder on the reduce stream.
  Tensor ReduceScatter(const Node& node, Tensor whole) {
    const int64_t size = CeilDiv(whole.elements(), ranks_);
    const TensorType padded{whole.dtype(), {size * ranks_}};
    const Tensor flat = padded.elements() == whole.elements()
                            ? Reshape(whole, padded.shape)
                            : Apply("copy", whole, {}, {}, {padded});
    rewriter_.At(node, StreamId::kReduce);
    return Apply("reduce_scatter", flat, {}, {}, {{whole.dtype(), {size}}});
  }

  Tensor AllReduce(Tensor x) const {
    return ranks_ == 1 ? x : Apply("all_reduce", x);
  }

  const Graph& graph_;
  const PassContext& context_;
  int ranks_;
  Rewriter rewriter_;
  // The sums so far.
  std::map<std::string, Tensor> gradients_;
  std::map<std::string, Tensor> outputs_;
};

}  // namespace

Pass ReduceGradients() {
  return {.name = "reduce_gradients",
          .run =
              [](Graph& graph, const PassContext& context) {
                return Reducer(graph, context).Run();
              },
          .follows_plan = true};
}

}  // namespace shardwright
