#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/fp8/fp8.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// Here a weight is known by the value of its 16-bit state.
class Fp8Gatherer {
 public:
  Fp8Gatherer(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        rewriter_(graph),
        viewed_(graph.ViewedValues()) {}

  absl::StatusOr<bool> Run() {
    SW_RETURN_IF_ERROR(ChooseWeights());
    if (!shards_.empty()) AgreeOnScales();
    for (const Node& node : graph_.nodes()) {
      const ValueId cast = WeightCastBy(node);
      if (node.Is(OpCode::kState) && shards_.contains(node.outputs[0])) {
        continue;
      }
      if (node.Is(OpCode::kAllGather) && shards_.contains(node.inputs[0])) {
        Gather(node);
      } else if (cast != kNoValue && node.Is(fp8::kScaleOp)) {
        ShareScale(node, scales_[cast]);
      } else if (shards_.contains(cast)) {
        Arrange(node, shards_[cast]);
      } else {
        rewriter_.Copy(node);
      }
    }
    return rewriter_.Finish();
  }

 private:
  // Returns the weight of which `node` casts all, or finds the scale.
  ValueId WeightCastBy(const Node& node) const {
    if (!node.Is(fp8::kScaleOp) && !node.Is(fp8::kCastOp)) return kNoValue;
    const auto form = fp8::CastForm::Of(node.attributes);
    const Node* source = &graph_.producer(viewed_[node.inputs[0]]);
    if (source->Is(OpCode::kAllGather) && source->inputs.size() == 1)
      source = &graph_.producer(source->inputs[0]);
    const auto state = AsState(*source);
    const bool casts_all =
        state && form.producer == fp8::Producer::kNone &&
        form.format == fp8::kForwardFormat &&
        graph_.type(node.inputs[0]).elements() == Elements(state->shape);
    return casts_all ? state->value : kNoValue;
  }

  // Chooses the weights that lie on the device, and whose gathers only casts
  // read.
  absl::Status ChooseWeights() {
    std::set<ValueId> excluded;
    for (const Node& node : graph_.nodes()) {
      if (node.aliasing() == Aliasing::kView) continue;
      for (const ValueId input : node.inputs) {
        const Node& gather = graph_.producer(viewed_[input]);
        if (!gather.Is(OpCode::kAllGather)) continue;
        if (WeightCastBy(node) == gather.inputs[0]) {
          shards_.try_emplace(gather.inputs[0]);
        } else {
          excluded.insert(gather.inputs.begin(), gather.inputs.end());
        }
      }
    }
    for (const auto& [weight, shard] : shards_) {
      SW_ASSIGN_OR_RETURN(
          const Decision decision,
          context_.decisions.Get(AsState(graph_.producer(weight))->parameter));
      if (decision.placement.weight != Tier::kDevice) excluded.insert(weight);
    }
    for (const ValueId weight : excluded) shards_.erase(weight);
    return absl::OkStatus();
  }

  // Begins the step with one gather of the scales of all the shards.
  void AgreeOnScales() {
    GraphBuilder& builder = rewriter_.builder();
    std::vector<Tensor> own;
    for (const auto& [weight, shard] : shards_) {
      rewriter_.Copy(graph_.producer(weight));
      builder.metadata() = {.module = graph_.producer(weight).metadata.module};
      own.push_back(Reshape(Apply(fp8::kScaleOp, rewriter_[weight]), {1}));
    }
    const int64_t count = std::ssize(own);
    const int64_t ranks = context_.target.ranks;
    builder.metadata() = {};
    const Tensor joined = builder.AddOne("concat", own, {{"axis", int64_t{0}}});
    builder.metadata().stream = StreamId::kGather;
    const Tensor all =
        Apply("all_gather", joined, {}, {}, {{DType::kF32, {ranks * count}}});
    builder.metadata().stream = StreamId::kCompute;
    // cuBLASLt needs each scale on a boundary of 16 bytes.
    constexpr int64_t kStride = 4;
    const Tensor spread =
        Broadcast(Reshape(Max(Reshape(all, {ranks, count}), 0), {count, 1}),
                  {count, kStride});
    int64_t offset = 0;
    for (const auto& [weight, shard] : shards_) {
      scales_[weight] =
          Apply("view", spread, {}, {{"offset", offset}}, {{DType::kF32}});
      offset += kStride;
    }
  }

  void ShareScale(const Node& node, Tensor& scale) {
    if (!scale.valid()) {
      rewriter_.Copy(node);
      scale = rewriter_[node.outputs[0]];
    }
    rewriter_.Map(node.outputs[0], scale);
  }

  // A shard is cast for the step's first gather, and kept for the others.
  void Gather(const Node& gather) {
    const ValueId weight = gather.inputs[0];
    Tensor& shard = shards_[weight];
    if (!shard.valid()) {
      rewriter_.At(gather, StreamId::kCompute);
      shard = Apply(fp8::kCastOp, rewriter_[weight], {scales_[weight]});
    }
    rewriter_.Copy(gather, {shard}, fp8::kForwardFormat);
    in_flight_.insert(gather.outputs[0]);
  }

  // Replaces a cast of a weight that has arrived in fp8.
  void Arrange(const Node& cast, Tensor shard) {
    const auto form = fp8::CastForm::Of(cast.attributes);
    const Tensor matrix = rewriter_[cast.inputs[0]];
    rewriter_.At(cast);
    // A kernel that took over the shard's memory any sooner would have to wait
    // for the gather.
    if (in_flight_.erase(viewed_[cast.inputs[0]]) > 0)
      rewriter_.builder().Add("done", {shard});
    if (form.straight) rewriter_.Map(cast.outputs.front(), matrix);
    if (form.transposed)
      rewriter_.Map(cast.outputs.back(), Apply(fp8::kTransposeOp, matrix));
  }

  const Graph& graph_;
  const PassContext& context_;
  Rewriter rewriter_;
  std::vector<ValueId> viewed_;
  std::map<ValueId, Tensor> scales_;
  // The weights that are gathered in fp8, and their shards once they are cast.
  std::map<ValueId, Tensor> shards_;
  std::set<ValueId> in_flight_;  // The gathers that nothing has read yet.
};

absl::StatusOr<bool> RunGatherInFp8(Graph& graph, const PassContext& context) {
  if (std::ranges::none_of(graph.nodes(), [](const Node& node) {
        return node.Is(fp8::kCastOp);
      })) {
    return false;
  }
  return Fp8Gatherer(graph, context).Run();
}

}  // namespace

Pass GatherInFp8() {
  return {.name = "gather_in_fp8",
          .run = RunGatherInFp8,
          .optional = true,
          .follows_plan = true};
}

}  // namespace shardwright
