#include <map>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/passes/shard/shard.h"

namespace shardwright {
namespace {

// The sum starts as a copy, because other nodes may read `part` later. When
// none does, the copy takes over its buffer and costs nothing.
Tensor AddTo(Tensor total, Tensor part) {
  return total.valid() ? Apply("accumulate", total, {part})
                       : Apply("copy", part, {}, {}, {part.type()});
}

Tensor As(DType dtype, Tensor x) {
  return x.dtype() == dtype ? x : Cast(x, dtype);
}

class Reducer {
 public:
  Reducer(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        ranks_(context.target.ranks),
        wire_(ranks_ == 1 ? DType::kF32 : context.reduce),
        rewriter_(graph) {}

  absl::StatusOr<bool> Run() {
    SW_ASSIGN_OR_RETURN(const std::vector<bool> narrowed, NarrowedAtSource());
    for (const Node& node : graph_.nodes()) {
      if (const auto gradient = AsGradient(node)) {
        SW_RETURN_IF_ERROR(AddGradient(node, gradient->parameter));
      } else if (node.Is(OpCode::kReport)) {
        Tensor& total = outputs_[node.attributes.String("name")];
        rewriter_.At(node);
        total = AddTo(total, rewriter_[node.inputs[0]]);
      } else if (!node.outputs.empty() && narrowed[node.outputs[0]]) {
        rewriter_.Copy(node, rewriter_.InputsOf(node), wire_);
      } else {
        rewriter_.Copy(node);
      }
    }
    for (const auto& [name, total] : outputs_) {
      rewriter_.AtUpdate(StreamId::kReduce);
      const Tensor sum = AllReduce(total);
      rewriter_.AtUpdate();
      rewriter_.builder().Report(name, sum);
    }
    return rewriter_.Finish();
  }

 private:
  // Whether each micro-step's gradient travels as it is made.
  bool TravelsAtOnce(const Decision& decision) const {
    return context_.micro_steps == 1 ||
           (decision.sharded &&
            decision.reduction == Reduction::kEveryMicroStep);
  }

  // Marks the gradients that their op can write in the wire's type, so that no
  // fp32 copy and no cast is needed.
  absl::StatusOr<std::vector<bool>> NarrowedAtSource() const {
    std::vector<bool> narrowed(graph_.value_count());
    if (wire_ == DType::kF32) return narrowed;
    const std::vector<int> uses = graph_.UseCounts();
    for (const Node& node : graph_.nodes()) {
      const auto gradient = AsGradient(node);
      if (!gradient) continue;
      SW_ASSIGN_OR_RETURN(const Decision decision,
                          context_.decisions.Get(gradient->parameter));
      ValueId value = gradient->value;
      while (uses[value] == 1 && graph_.producer(value).Is(OpCode::kView)) {
        value = graph_.producer(value).inputs[0];
      }
      const Node& source = graph_.producer(value);
      narrowed[value] = TravelsAtOnce(decision) && uses[value] == 1 &&
                        source.op->widens_result &&
                        (source.op->family == OpFamily::kFp8Matmul ||
                         graph_.type(source.inputs[0]).dtype == wire_);
    }
    return narrowed;
  }

  absl::Status AddGradient(const Node& node, const std::string& name) {
    SW_ASSIGN_OR_RETURN(const Decision decision, context_.decisions.Get(name));
    const bool is_last =
        node.metadata.section == graph_.nodes().back().metadata.section;
    const Tensor part = rewriter_[node.inputs[0]];
    Tensor& total = gradients_[name];

    rewriter_.At(node);
    if (decision.sharded && decision.reduction == Reduction::kEveryMicroStep) {
      // The addition follows on the reduce stream, so compute never waits.
      const Tensor shard = ReduceScatter(node, part);
      total = total.valid() ? AddTo(total, shard) : As(DType::kF32, shard);
    } else {
      // Narrowing a lone part makes the copy that a sum starts as.
      const bool lone = wire_ != DType::kF32 && TravelsAtOnce(decision);
      total = lone ? part : AddTo(total, part);
      if (is_last && decision.sharded) {
        total = As(DType::kF32, ReduceScatter(node, total));
      } else if (is_last) {
        total = Reshape(total, {-1});
        const Tensor sent = As(wire_, total);
        rewriter_.At(node, StreamId::kReduce);
        const Tensor sum = AllReduce(sent);
        // An accumulator keeps one buffer, which offloading follows.
        total = lone || wire_ == DType::kF32 ? As(DType::kF32, sum)
                                             : Apply("cast_into", total, {sum});
      }
    }
    if (is_last) rewriter_.Copy(node, {total});
    return absl::OkStatus();
  }

  // The shard is of the wire's type. Leaves the builder on the reduce stream.
  Tensor ReduceScatter(const Node& node, Tensor whole) {
    whole = As(wire_, whole);
    const ShardLayout layout{whole.elements(), ranks_};
    const TensorType padded{wire_, {layout.padded_elements()}};
    const Tensor flat = padded.elements() == whole.elements()
                            ? Reshape(whole, padded.shape)
                            : Apply("copy", whole, {}, {}, {padded});
    rewriter_.At(node, StreamId::kReduce);
    return Apply("reduce_scatter", flat, {}, {},
                 {{wire_, {layout.shard_elements()}}});
  }

  Tensor AllReduce(Tensor x) const {
    return ranks_ == 1 ? x : Apply("all_reduce", x);
  }

  const Graph& graph_;
  const PassContext& context_;
  int ranks_;
  DType wire_;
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
