#include <map>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/collectives.h"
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
        mesh_(context.target.mesh()),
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
        rewriter_.Copy(node, rewriter_.InputsOf(node), context_.reduce);
      } else {
        rewriter_.Copy(node);
      }
    }
    for (const auto& [name, total] : outputs_) {
      rewriter_.AtUpdate(StreamId::kReduce);
      const Tensor sum = AllReduce(total, RankGroup::World());
      rewriter_.AtUpdate();
      rewriter_.builder().Report(name, sum);
    }
    return rewriter_.Finish();
  }

 private:
  // The type that a gradient travels in, if it travels at all.
  DType WireOf(const Decision& decision) const {
    return mesh_.Size(decision.split.holders()) == 1 ? DType::kF32
                                                     : context_.reduce;
  }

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
    if (context_.reduce == DType::kF32) return narrowed;
    const std::vector<int> uses = graph_.UseCounts();
    for (const Node& node : graph_.nodes()) {
      const auto gradient = AsGradient(node);
      if (!gradient) continue;
      SW_ASSIGN_OR_RETURN(const Decision decision,
                          context_.decisions.Get(gradient->parameter));
      const DType wire = WireOf(decision);
      if (wire == DType::kF32) continue;
      ValueId value = gradient->value;
      while (uses[value] == 1 && graph_.producer(value).Is(OpCode::kView)) {
        value = graph_.producer(value).inputs[0];
      }
      const Node& source = graph_.producer(value);
      narrowed[value] = TravelsAtOnce(decision) && uses[value] == 1 &&
                        source.op->widens_result &&
                        (source.op->family == OpFamily::kFp8Matmul ||
                         graph_.type(source.inputs[0]).dtype == wire);
    }
    return narrowed;
  }

  absl::Status AddGradient(const Node& node, const std::string& name) {
    SW_ASSIGN_OR_RETURN(const Decision decision, context_.decisions.Get(name));
    const bool is_last =
        node.metadata.section == graph_.nodes().back().metadata.section;
    const Tensor part = rewriter_[node.inputs[0]];
    Tensor& total = gradients_[name];
    const DType wire = WireOf(decision);
    const WeightSplit& split = decision.split;

    rewriter_.At(node);
    if (decision.sharded && decision.reduction == Reduction::kEveryMicroStep) {
      // The addition follows on the reduce stream, so compute never waits.
      const Tensor shard = ReduceScatter(node, As(wire, part), split.sharers());
      total = total.valid() ? AddTo(total, shard) : As(DType::kF32, shard);
    } else {
      // Narrowing a lone part makes the copy that a sum starts as.
      const bool lone = wire != DType::kF32 && TravelsAtOnce(decision);
      total = lone ? part : AddTo(total, part);
      if (is_last && decision.sharded) {
        total = As(DType::kF32,
                   ReduceScatter(node, As(wire, total), split.sharers()));
      } else if (is_last) {
        total =
            SumOver(split.holders(), node, Reshape(total, {-1}), wire, lone);
      }
    }
    if (!is_last) return absl::OkStatus();
    // So a step crosses between replicas once, and only with its shards.
    if (decision.sharded && mesh_.degrees.replicate > 1)
      total =
          SumOver({MeshAxis::kReplicate}, node, total, wire, /*lone=*/false);
    rewriter_.Copy(node, {total});
    return absl::OkStatus();
  }

  // The shard is of the operand's type. Leaves the builder on the reduce
  // stream.
  Tensor ReduceScatter(const Node& node, Tensor whole, RankGroup group) {
    const ShardLayout layout{whole.elements(), mesh_.Size(group)};
    const TensorType padded{whole.dtype(), {layout.padded_elements()}};
    const Tensor flat = padded.elements() == whole.elements()
                            ? Reshape(whole, padded.shape)
                            : Apply("copy", whole, {}, {}, {padded});
    rewriter_.At(node, StreamId::kReduce);
    return Apply("reduce_scatter", flat, {}, Among(mesh_, group),
                 {{padded.dtype, {layout.shard_elements()}}});
  }

  // All-reduces a flat gradient, and returns it in fp32.
  Tensor SumOver(RankGroup group, const Node& node, Tensor total, DType wire,
                 bool lone) {
    const Tensor sent = As(wire, total);
    rewriter_.At(node, StreamId::kReduce);
    const Tensor sum = AllReduce(sent, group);
    // An accumulator keeps one buffer, which offloading follows.
    return lone || wire == DType::kF32 ? As(DType::kF32, sum)
                                       : Apply("cast_into", total, {sum});
  }

  Tensor AllReduce(Tensor x, RankGroup group) const {
    if (mesh_.Size(group) == 1) return x;
    return Apply("all_reduce", x, {}, Among(mesh_, group));
  }

  const Graph& graph_;
  const PassContext& context_;
  Mesh mesh_;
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
