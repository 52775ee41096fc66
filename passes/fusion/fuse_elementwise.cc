#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "shardwright/ir/chain.h"
#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewrite/activations.h"

namespace shardwright {
namespace {

// How often each element of `operand` repeats in a row when it is broadcast to
// `result`. Nothing if its own axes are not next to each other there.
std::optional<int64_t> RepeatOf(const TensorType& operand,
                                const TensorType& result) {
  int64_t repeat = 1;
  int64_t covered = 1;
  for (int back = 1; covered < operand.elements(); ++back) {
    const int64_t size = operand.dim(-back);
    if (size != result.dim(-back)) {
      if (covered > 1) return std::nullopt;
      repeat *= result.dim(-back);
    }
    covered *= size;
  }
  return repeat;
}

// An operand of a chain: a value that is no reshape, and its repeat.
using Source = std::pair<ValueId, int64_t>;

// The positions of a chain's nodes, in order. The chain will stand where the
// last of them did.
using Group = std::vector<int>;

// Grows groups in one sweep. A group stays open until another node reads one of
// its results, so none has to wait for a result of its own.
class Chainer {
 public:
  explicit Chainer(Graph& graph)
      : graph_(graph),
        activations_(graph),
        fuser_(graph),
        groups_(graph.node_count()) {}

  absl::StatusOr<bool> Run() {
    for (int position = 0; position < graph_.node_count(); ++position) {
      if (!fuser_.IsReshape(At(position))) Visit(position);
    }
    std::vector<bool> chained(graph_.node_count());
    for (const Group& group : groups_) {
      for (const int member : group) chained[member] = group.size() > 1;
    }
    if (std::ranges::count(chained, true) == 0) return false;
    for (int position = 0; position < graph_.node_count(); ++position) {
      if (!chained[position]) {
        fuser_.Copy(At(position));
      } else if (!groups_[position].empty()) {
        Emit(groups_[position]);
      }
    }
    return fuser_.Finish();
  }

 private:
  const Node& At(int position) const { return graph_.nodes()[position]; }
  const TensorType& ResultOf(int position) const {
    return graph_.type(At(position).outputs[0]);
  }

  // The casts of a weight stay, since they become its working copy.
  bool CanChain(const Node& node) const {
    if (!node.op->elementwise && !node.Is(OpCode::kBroadcast)) return false;
    const TensorType& result = graph_.type(node.outputs[0]);
    return activations_.weight(node.outputs[0]) == nullptr &&
           std::ranges::all_of(node.inputs, [&](ValueId input) {
             return IsFloat(graph_.type(input).dtype) &&
                    RepeatOf(graph_.type(input), result).has_value();
           });
  }

  Source SourceOf(ValueId input, int reader) const {
    return {fuser_.Root(input),
            RepeatOf(graph_.type(input), ResultOf(reader)).value_or(1)};
  }

  bool Holds(const Group& group, ValueId value) const {
    return std::ranges::binary_search(group, fuser_.Position(value));
  }

  std::vector<Source> OperandsOf(const Group& group) const {
    std::vector<Source> operands;
    for (const int member : group) {
      for (const ValueId input : At(member).inputs) {
        const Source source = SourceOf(input, member);
        if (!Holds(group, input) && std::ranges::count(operands, source) == 0) {
          operands.push_back(source);
        }
      }
    }
    return operands;
  }

  // Whether no group may reach past `node`: that would hold tensors and weights
  // into another block, or read what is overwritten.
  bool EndsGroups(const Node& node) {
    const Phase phase = node.metadata.phase;
    bool ends = std::exchange(phase_, phase) != phase ||
                node.aliasing() == Aliasing::kOverwrites;
    for (const ValueId input : node.inputs) {
      if (const ParameterView* weight = activations_.weight(input)) {
        const std::string& block = weight->block;
        ends = std::exchange(block_, block) != block || ends;
      }
    }
    return ends;
  }

  // Whether one kernel for both would read a tensor once where two read it
  // twice.
  bool SharesOperand(const Group& group, int position) const {
    if (At(group.back()).metadata.module != At(position).metadata.module) {
      return false;
    }
    const std::vector<Source> operands = OperandsOf(group);
    return std::ranges::any_of(At(position).inputs, [&](ValueId input) {
      return graph_.type(input).elements() == ResultOf(position).elements() &&
             std::ranges::count(operands, SourceOf(input, position)) > 0;
    });
  }

  bool IsReadOutside(const Group& group, int member) const {
    return std::ranges::any_of(
        fuser_.Readers(At(member).outputs[0]),
        [&](int reader) { return !std::ranges::binary_search(group, reader); });
  }

  // Whether recomputation could drop some of its results, and not all.
  bool PinsResults(const Group& group) const {
    std::set<bool> escapes;
    for (const int member : group) {
      if (IsReadOutside(group, member))
        escapes.insert(activations_.escapes(At(member).outputs[0]));
    }
    return escapes.size() > 1;
  }

  // Moves the group that ends at `last` into the one that ends at `position`,
  // if the two make a chain.
  bool Absorb(int position, int last) {
    Group both = groups_[position];
    both.insert(both.end(), groups_[last].begin(), groups_[last].end());
    std::ranges::sort(both);
    if (ResultOf(last).elements() != ResultOf(position).elements() ||
        std::ssize(both) > Chain::kMaxSteps ||
        std::ssize(OperandsOf(both)) > Chain::kMaxOperands ||
        PinsResults(both)) {
      return false;
    }
    groups_[position] = std::move(both);
    groups_[last].clear();
    return true;
  }

  void Visit(int position) {
    const Node& node = At(position);
    if (EndsGroups(node)) open_.clear();
    const bool chains = CanChain(node);
    if (chains) groups_[position] = {position};
    std::erase_if(open_, [&](int last) {
      const Group& group = groups_[last];
      const bool reads = std::ranges::any_of(
          node.inputs, [&](ValueId input) { return Holds(group, input); });
      const bool joins = chains && (reads || SharesOperand(group, position)) &&
                         Absorb(position, last);
      return reads || joins;
    });
    if (chains) open_.insert(position);
  }

  void Emit(const Group& group) {
    const std::vector<Source> operands = OperandsOf(group);
    fuser_.At(At(group.back()));
    Chain chain;
    std::vector<Tensor> inputs;
    for (const auto& [value, repeat] : operands) {
      inputs.push_back(fuser_[value]);
      chain.repeats.push_back(repeat);
    }
    ValueList results;
    for (const int member : group) {
      const Node& node = At(member);
      if (IsReadOutside(group, member) || member == group.back()) {
        chain.results.insert(chain.results.begin(),
                             std::ssize(operands) + std::ssize(chain.steps));
        results.insert(results.begin(), node.outputs[0]);
      }
      chain.steps.push_back(StepOf(member, group, operands));
    }
    fuser_.Emit("chain", inputs, chain.ToAttributes(), results,
                graph_.types(results));
  }

  Chain::Step StepOf(int member, const Group& group,
                     const std::vector<Source>& operands) const {
    const Node& node = At(member);
    // Reading its operand is all that a broadcast does.
    Chain::Step step{node.op->elementwise ? node.op->name : "cast",
                     ResultOf(member).dtype};
    for (const ValueId input : node.inputs) {
      const int64_t value =
          Holds(group, input)
              ? std::ssize(operands) +
                    (std::ranges::find(group, fuser_.Position(input)) -
                     group.begin())
              : std::ranges::find(operands, SourceOf(input, member)) -
                    operands.begin();
      step.operands.push_back(static_cast<int>(value));
    }
    for (const auto& [name, value] : node.attributes.entries()) {
      step.constants.push_back(std::get<double>(value));
    }
    return step;
  }

  const Graph& graph_;
  Activations activations_;
  Fuser fuser_;
  std::vector<Group> groups_;  // By the position of the last member.
  std::set<int> open_;         // Such positions.
  Phase phase_ = Phase::kForward;
  std::string block_;
};

}  // namespace

Pass FuseElementwise() {
  return {"fuse_elementwise",
          [](Graph& graph, const PassContext& /*context*/) {
            return Chainer(graph).Run();
          },
          /*optional=*/true};
}

}  // namespace shardwright
