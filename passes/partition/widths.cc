#include "shardwright/passes/partition/widths.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// A layer is not worth collectives of its own if one side is this many times
// the other, as an adapter's or a router's is.
constexpr int64_t kNarrowRatio = 12;

constexpr const char* kUnfollowed =
    "its width cannot be followed from one layer to the next";

struct Reader {
  const Node* node;
  size_t operand;
};

// One width, as far as it has been followed.
struct Width {
  std::map<const Node*, NodeCut> cuts;
  std::map<ValueId, Split> values;
  std::vector<ValueId> unvisited;
  // The nodes that make a value of it, and cannot do so in parts.
  std::vector<const Node*> whole_producers;
  std::string failure;
};

std::string NeedsWhole(const Node& node) {
  return absl::StrCat(DescribeAlike(node), " needs that width whole");
}

// By value: whether it is the residual stream, which is what an input or an
// embedding becomes, size for size, with no layer on the way.
std::vector<bool> FindResiduals(const Graph& graph,
                                const std::vector<bool>& weights) {
  std::vector<bool> residuals(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (IsLayer(graph, node, weights)) continue;
    for (const ValueId output : node.outputs) {
      residuals[output] =
          node.Is("input") || node.Is("embedding") ||
          std::ranges::any_of(node.inputs, [&](ValueId input) {
            return residuals[input] && graph.type(input).elements() ==
                                           graph.type(output).elements();
          });
    }
  }
  return residuals;
}

class WidthFinder {
 public:
  WidthFinder(const Graph& graph, const NodeCutter& cutter,
              const AxisTask& task)
      : graph_(graph),
        cutter_(cutter),
        task_(task),
        parts_(task.degree()),
        weights_(FindWeights(graph)),
        residuals_(FindResiduals(graph, weights_)),
        readers_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      for (size_t i = 0; i < node.inputs.size(); ++i)
        readers_[node.inputs[i]].push_back({&node, i});
    }
  }

  // Each width is followed back from a node that sums over it, since that one
  // tells which entries belong together.
  SplitWidths Run() {
    for (const Node& node : graph_.nodes()) {
      if (node.Is(OpCode::kCrossEntropy) ||
          (IsWideLayer(node) && !found_.cuts.contains(&node))) {
        TryFrom(node);
      }
    }
    for (const Node& node : graph_.nodes()) {
      if (AsParameter(node)) TryTable(node);
    }
    std::erase_if(found_.reasons, [&](const auto& reason) {
      return found_.cuts.contains(reason.first);
    });
    return std::move(found_);
  }

 private:
  bool IsWideLayer(const Node& node) const {
    if (!IsLayer(graph_, node, weights_)) return false;
    const auto [less, more] =
        std::ranges::minmax(graph_.type(node.inputs[1]).shape);
    return less * kNarrowRatio > more;
  }

  void TryFrom(const Node& end) {
    const TensorType& type = graph_.type(end.inputs[0]);
    const int64_t size = type.dim(-1);
    if (size % parts_ != 0) {
      return Blame(
          end, absl::StrCat(parts_, " does not divide its width of ", size));
    }
    const Split split = Split::Of(type.elements() / size, size, 1, parts_);
    Width width;
    Add(end.inputs[0], split, width);
    VisitReader({&end, 0}, split, width);
    while (!width.unvisited.empty() && width.failure.empty()) {
      const ValueId value = width.unvisited.back();
      width.unvisited.pop_back();
      Visit(value, width);
    }
    const bool is_made_by_layer =
        std::ranges::any_of(width.cuts, [&](const auto& entry) {
          return IsLayer(graph_, *entry.first, weights_) &&
                 !entry.second.sums();
        });
    if (width.failure.empty() && is_made_by_layer) return Keep(end, width);
    Blame(end, width.failure.empty() ? kUnfollowed : width.failure);
  }

  void Keep(const Node& end, Width& width) {
    found_.cuts.merge(width.cuts);
    for (const Node* producer : width.whole_producers)
      BlameMakers(*producer, NeedsWhole(*producer));
    for (const auto& [value, split] : width.values) {
      if (AsParameter(graph_.producer(value))) found_.values[value] = split;
    }
    if (end.Is(OpCode::kCrossEntropy))
      found_.values[end.inputs[0]] = width.values.at(end.inputs[0]);
  }

  // A layer that reads the residual stream is split by its outputs if at all,
  // so its reason has to come from the width that it makes.
  void Blame(const Node& end, const std::string& reason) {
    const bool is_residual = residuals_[end.inputs[0]];
    if (!end.Is(OpCode::kCrossEntropy))
      found_.reasons[&end] = is_residual ? kUnfollowed : reason;
    if (!is_residual) BlameMakers(end, reason);
  }

  // Gives a reason to the layers that a node reads from, unless they have one.
  void BlameMakers(const Node& reader, const std::string& reason) {
    std::set<ValueId> left(reader.inputs.begin(), reader.inputs.end());
    while (!left.empty()) {
      const ValueId value = left.extract(*left.rbegin()).value();
      const Node& node = graph_.producer(value);
      if (residuals_[value]) continue;
      if (!IsLayer(graph_, node, weights_)) {
        left.insert(node.inputs.begin(), node.inputs.end());
      } else if (IsWideLayer(node) || reader.Is(OpCode::kCrossEntropy)) {
        std::string& known = found_.reasons[&node];
        if (known.empty() || known == kUnfollowed) known = reason;
      }
    }
  }

  void Add(ValueId value, const Split& split, Width& width) const {
    const auto [entry, is_new] = width.values.try_emplace(value, split);
    if (is_new) width.unvisited.push_back(value);
    if (entry->second == split) return;
    width.failure =
        absl::StrCat("the readers of ", DescribeAlike(graph_.producer(value)),
                     " need it split in different ways");
  }

  void Add(const Node& node, const NodeCut& cut, Width& width) const {
    if (const std::optional<MatmulForm> form = AsFp8Matmul(node);
        form && std::ranges::any_of(cut.operands[1].shape, [](int64_t size) {
          return size % fp8::kMultiple != 0;
        })) {
      width.failure = absl::StrCat(
          "fp8 needs parts whose sizes are multiples of ", fp8::kMultiple);
    }
    width.cuts.emplace(&node, cut);
    const auto add_all = [&](const ValueList& values,
                             const std::vector<TensorCut>& cuts) {
      for (size_t i = 0; i < values.size(); ++i) {
        if (cuts[i].layout && cuts[i].broadcast.empty())
          Add(values[i], *cuts[i].layout, width);
      }
    };
    add_all(node.inputs, cut.operands);
    add_all(node.outputs, cut.results);
  }

  // A value that its producer cannot make in parts ends the width: it is made
  // by tokens, and exchanged.
  void Visit(ValueId value, Width& width) const {
    const Split split = width.values.at(value);
    const Node& producer = graph_.producer(value);
    if (AsParameter(producer)) {
      CheckParameter(producer, split, width);
    } else if (!width.cuts.contains(&producer)) {
      if (found_.cuts.contains(&producer)) return;
      const std::optional<NodeCut> cut =
          cutter_.ByResult(producer, value - producer.outputs[0], split);
      if (!cut) return width.whole_producers.push_back(&producer);
      Add(producer, *cut, width);
    }
    for (const Reader& reader : readers_[value])
      VisitReader(reader, split, width);
  }

  void CheckParameter(const Node& parameter, const Split& split,
                      Width& width) const {
    const ValueId value = parameter.outputs[0];
    const AxisRange range = AxisRange::Of(graph_.type(value).shape, split);
    const auto earlier = found_.values.find(value);
    if (!parameter.attributes.String(nf4::kStorageAttribute).empty()) {
      width.failure = "quantised weights share their scales";
    } else if (task_.is_pinned &&
               task_.Find(parameter.attributes.String("name")) == nullptr) {
      width.failure = "the main program has that weight whole";
    } else if (range.first != range.last ||
               range.before > std::numeric_limits<int16_t>::max() ||
               (earlier != found_.values.end() && earlier->second != split)) {
      width.failure = "a weight would not be split along one axis";
    }
  }

  void VisitReader(const Reader& reader, const Split& split,
                   Width& width) const {
    const Node& node = *reader.node;
    const Shape& shape = graph_.type(node.inputs[reader.operand]).shape;
    // These take their operand by tokens, or whole, at no great cost.
    if (node.outputs.empty() || node.Is("dropout")) return;
    if ((node.Is(OpCode::kCrossEntropy) && SplitsLastAxis(shape, split)) ||
        (node.Is("embedding") && SplitsFirstAxis(shape, split)))
      return;
    const std::optional<NodeCut> cut =
        cutter_.ByOperand(node, reader.operand, split);
    const auto known = width.cuts.find(&node);
    if (!cut || found_.cuts.contains(&node) ||
        (known != width.cuts.end() && known->second != *cut)) {
      width.failure = NeedsWhole(node);
    } else if (known == width.cuts.end()) {
      Add(node, *cut, width);
    }
  }

  // Splits a table that only embeddings read by its rows.
  void TryTable(const Node& parameter) {
    const ValueId table = parameter.outputs[0];
    const TensorType& type = graph_.type(table);
    const std::vector<Reader>& readers = readers_[table];
    if (!readers.empty() && type.rank() == 2 && type.dim(0) % parts_ == 0 &&
        std::ranges::all_of(readers, [](const Reader& reader) {
          return reader.node->Is("embedding");
        })) {
      found_.values[table] = Split::Of(1, type.dim(0), type.dim(1), parts_);
    }
  }

  const Graph& graph_;
  const NodeCutter& cutter_;
  const AxisTask& task_;
  int64_t parts_;
  // By value.
  std::vector<bool> weights_;
  std::vector<bool> residuals_;
  std::vector<std::vector<Reader>> readers_;
  SplitWidths found_;
};

}  // namespace

SplitWidths FindSplitWidths(const Graph& graph, const NodeCutter& cutter,
                            const AxisTask& task) {
  return WidthFinder(graph, cutter, task).Run();
}

bool SplitsFirstAxis(const Shape& shape, const Split& split) {
  return !split.padded() && split.outer == 1 &&
         shape.front() % split.parts == 0;
}

bool SplitsLastAxis(const Shape& shape, const Split& split) {
  return !split.padded() && split.parts * split.inner == shape.back();
}

}  // namespace shardwright
