#include "shardwright/planner/model_profile.h"

#include <map>
#include <utility>

#include "shardwright/ir/nf4.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/state.h"
#include "shardwright/passes/rewrite/activations.h"
#include "shardwright/passes/slice/slice.h"

namespace shardwright {
namespace {

class WeightCounter {
 public:
  WeightCounter(const Graph& graph, const PassContext& context)
      : graph_(graph), context_(context) {}

  std::vector<ModelProfile::Weight> Run(const Activations& activations) {
    for (const Node& node : graph_.nodes()) {
      if (const auto gradient = AsGradient(node)) {
        ModelProfile::Weight& weight =
            weights_[indices_.at(gradient->parameter)];
        weight.gradient_bytes =
            Padded(weight, Elements(weight.shape)) * SizeOf(DType::kF32);
      }
      if (!node.outputs.empty() &&
          activations.weight(node.outputs[0]) != nullptr)
        continue;
      for (const ValueId input : node.inputs) {
        if (const ParameterView* parameter = activations.weight(input)) {
          Use(*parameter, graph_.type(input).dtype,
              node.metadata.phase == Phase::kForward);
          // A bias is the one operand that is no matrix.
          if (AsFp8Matmul(node) && graph_.type(input).rank() == 2)
            weights_[IndexOf(*parameter)].read_in_fp8 = true;
        }
      }
    }
    for (const Node& node : graph_.nodes()) {
      if (const auto parameter = AsParameter(node)) IndexOf(*parameter);
    }
    return std::move(weights_);
  }

 private:
  int64_t Padded(const ModelProfile::Weight& weight, int64_t elements) const {
    return ShardLayout{elements,
                       context_.target.mesh().Size(weight.split.sharers())}
        .padded_elements();
  }

  int64_t Gathered(const ModelProfile::Weight& weight, DType read_as) const {
    if (const auto packed = nf4::Matrix::Stored(weight.storage, weight.shape))
      return Padded(weight, packed->layout().words()) * SizeOf(DType::kI32);
    return Padded(weight, Elements(weight.shape)) * SizeOf(read_as);
  }

  size_t IndexOf(const ParameterView& parameter) {
    const std::string& name = parameter.name;
    const auto [entry, is_new] = indices_.emplace(name, weights_.size());
    if (is_new) {
      const Shape& shape = graph_.type(parameter.value).shape;
      weights_.push_back(
          {.name = name,
           .block = parameter.block,
           .shape = shape,
           .storage = graph_.producer(parameter.value)
                          .attributes.String(nf4::kStorageAttribute),
           .split = SplitOf(graph_.producer(parameter.value))});
      weights_.back().gathered_bytes =
          Gathered(weights_.back(), context_.compute);
      visits_.push_back(0);
    }
    return entry->second;
  }

  void Use(const ParameterView& parameter, DType dtype, bool forward) {
    const size_t index = IndexOf(parameter);
    ModelProfile::Weight& weight = weights_[index];
    (IsNarrow(dtype) ? weight.read_narrow : weight.read_wide) = true;
    weight.gathered_bytes =
        Gathered(weight, weight.read_narrow ? context_.compute : DType::kF32);
    if (visit_ == 0 || weight.block != block_) {
      block_ = weight.block;
      ++visit_;
    }
    weight.read_in_backward = weight.read_in_backward || !forward;
    if (std::exchange(visits_[index], visit_) != visit_) {
      ++(forward ? weight.forward_gathers : weight.backward_gathers);
    }
  }

  const Graph& graph_;
  const PassContext& context_;
  std::vector<ModelProfile::Weight> weights_;
  std::map<std::string, size_t> indices_;
  // A visit is a run of uses of one block. These are each weight's latest.
  std::vector<int> visits_;
  int visit_ = 0;
  std::string block_;
};

// Fills in one mode's figures. `blocks` maps a position to its block, or null.
void MeasureMode(const Graph& graph, const Activations& activations,
                 const std::vector<double>& seconds, Recomputation mode,
                 const std::vector<ModelProfile::Block*>& blocks) {
  const std::vector<bool> dropped = activations.Dropped(
      [mode](const std::string& /*block*/) { return mode; });
  const auto column = static_cast<size_t>(mode);
  std::vector<bool> needed(graph.value_count());  // In the backward pass.
  // A value that only fp8 matmuls need is kept in fp8.
  std::vector<bool> needed_as_is(graph.value_count());
  for (int position = graph.node_count() - 1; position >= 0; --position) {
    const Node& node = graph.nodes()[position];
    bool runs_in_backward = node.metadata.phase != Phase::kForward;
    for (const ValueId output : node.outputs) {
      if (!needed[output] || blocks[position] == nullptr) continue;
      if (dropped[position]) {
        runs_in_backward = true;
      } else {
        const TensorType& type = graph.type(output);
        blocks[position]->kept_bytes[column] +=
            needed_as_is[output] ? type.bytes() : type.elements();
      }
    }
    if (!runs_in_backward) continue;
    if (dropped[position])
      blocks[position]->recompute_seconds[column] += seconds[position];
    const bool reads_as_is =
        !AsFp8Matmul(node) && node.aliasing() != Aliasing::kView;
    for (const ValueId input : node.inputs) {
      if (activations.weight(input) != nullptr) continue;
      needed[activations.viewed(input)] = true;
      if (reads_as_is) needed_as_is[activations.viewed(input)] = true;
    }
  }
}

}  // namespace

int64_t ModelProfile::Total(int64_t Weight::* bytes) const {
  int64_t total = 0;
  for (const Weight& weight : weights) total += weight.*bytes;
  return total;
}

ModelProfile ProfileModel(const Graph& graph, const PassContext& context) {
  const Activations activations(graph);
  ModelProfile profile{.weights =
                           WeightCounter(graph, context).Run(activations)};

  std::vector<double> seconds(graph.node_count());
  std::map<std::string, size_t> indices;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    // A weight's casts become its working copy.
    if (!Computes(node) || activations.weight(node.outputs[0]) != nullptr) {
      continue;
    }
    seconds[position] = context.costs.Seconds(graph, node);
    (node.metadata.phase == Phase::kForward ? profile.forward_seconds
                                            : profile.backward_seconds) +=
        seconds[position];
    const std::string* block = activations.block(position);
    if (block != nullptr && indices.emplace(*block, indices.size()).second) {
      profile.blocks.push_back({*block});
    }
  }

  ModelProfile::Block last_segment;
  std::vector<ModelProfile::Block*> blocks(graph.node_count());
  for (int position = 0; position < graph.node_count(); ++position) {
    const std::string* block = activations.block(position);
    if (block != nullptr && indices.contains(*block)) {
      blocks[position] = activations.InLastSegment(position)
                             ? &last_segment
                             : &profile.blocks[indices[*block]];
    }
  }
  for (const Recomputation mode :
       {Recomputation::kNone, Recomputation::kCheap, Recomputation::kFull}) {
    MeasureMode(graph, activations, seconds, mode, blocks);
  }
  profile.last_block_bytes = last_segment.kept_bytes[0];
  profile.slices = SlicesFor(graph, context.target.device);
  return profile;
}

}  // namespace shardwright
