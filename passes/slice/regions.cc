#include "shardwright/passes/slice/regions.h"

#include <algorithm>
#include <list>
#include <optional>
#include <utility>

#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// For each value that is made from weights alone, the block of the first of
// them. It is null for any other value.
std::vector<const std::string*> WeightBlocks(const Graph& graph) {
  std::vector<const std::string*> blocks(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (const auto parameter = AsParameter(node)) {
      blocks[parameter->value] = &parameter->block;
    } else if (!node.inputs.empty() &&
               std::ranges::all_of(node.inputs, [&](ValueId input) {
                 return blocks[input] != nullptr;
               })) {
      for (const ValueId output : node.outputs)
        blocks[output] = blocks[node.inputs[0]];
    }
  }
  return blocks;
}

// Grows regions in the graph's order. A region is open to more nodes until one
// needs a result of it whole, or its block or its pass ends.
class RegionFinder {
 public:
  RegionFinder(const Graph& graph, const Fuser& fuser, int64_t rows)
      : graph_(graph),
        fuser_(fuser),
        rows_(rows),
        weight_blocks_(WeightBlocks(graph)) {}

  std::vector<Region> Run() {
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      if (fuser_.IsReshape(node) ||
          (!node.outputs.empty() && weight_blocks_[node.outputs[0]] != nullptr))
        continue;
      CloseAllAtBoundary(node);
      Visit(node, position);
    }
    CloseAll();
    return std::move(found_);
  }

 private:
  using Open = std::list<Region>::iterator;

  void CloseAllAtBoundary(const Node& node) {
    const bool forward = node.metadata.phase == Phase::kForward;
    // No read may move past an op that writes in place.
    if (std::exchange(forward_, forward) != forward ||
        node.aliasing() == Aliasing::kOverwrites) {
      CloseAll();
    }
    for (const ValueId input : node.inputs) {
      const std::string* block = weight_blocks_[input];
      if (block == nullptr || *block == block_) continue;
      CloseAll();
      block_ = *block;
    }
  }

  void Visit(const Node& node, int position) {
    const auto is_sum = [&](ValueId value) { return IsOpen(value, true); };
    const auto has_rows = [&](ValueId value) { return IsOpen(value, false); };
    if (std::ranges::any_of(node.inputs, is_sum) &&
        std::ranges::none_of(node.inputs, has_rows)) {
      MergeSources(node).followers.insert(position);
      return;
    }
    std::optional<RowSplit> split = SplitByRows(graph_, node, rows_);
    // A forward sum is no gradient, and the rest of the model waits for it.
    if (split && split->sums && forward_) split.reset();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (!split || !split->by_rows[i] || is_sum(input)) Close(SourceOf(input));
    }
    if (split) MergeSources(node).nodes.emplace(position, *std::move(split));
  }

  // The open region that makes a value, or the end of the list.
  Open SourceOf(ValueId value) {
    const int position = fuser_.Position(value);
    return std::ranges::find_if(open_, [&](const Region& region) {
      return region.nodes.contains(position) ||
             region.followers.contains(position);
    });
  }

  // Whether an open region makes the value, as a sum or as rows.
  bool IsOpen(ValueId value, bool as_sum) {
    const auto region = SourceOf(value);
    if (region == open_.end()) return false;
    const auto node = region->nodes.find(fuser_.Position(value));
    return as_sum == (node == region->nodes.end() || node->second.sums);
  }

  // Makes one region of the open ones that the node reads from.
  Region& MergeSources(const Node& node) {
    Region merged{.block = block_};
    for (const ValueId input : node.inputs) {
      const auto source = SourceOf(input);
      if (source == open_.end()) continue;
      merged.nodes.merge(source->nodes);
      merged.followers.merge(source->followers);
      open_.erase(source);
    }
    return open_.emplace_back(std::move(merged));
  }

  void CloseAll() {
    while (!open_.empty()) Close(open_.begin());
  }

  void Close(Open region) {
    if (region == open_.end()) return;
    const auto is_inside = [&](int position) {
      return region->nodes.contains(position);
    };
    int64_t inside = 0;  // The bytes of the widest tensor of each kind.
    int64_t at_edge = 0;
    for (const auto& [position, split] : region->nodes) {
      const Node& node = graph_.nodes()[position];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (split.by_rows[i] && !is_inside(fuser_.Position(node.inputs[i])))
          at_edge = std::max(at_edge, graph_.type(node.inputs[i]).bytes());
      }
      if (split.sums) continue;
      for (const ValueId output : node.outputs) {
        const bool stays =
            std::ranges::all_of(fuser_.Readers(output), is_inside);
        if (!stays) region->escaping.insert(output);
        int64_t& widest = stays ? inside : at_edge;
        widest = std::max(widest, graph_.type(output).bytes());
      }
    }
    if (inside > at_edge) found_.push_back(std::move(*region));
    open_.erase(region);
  }

  const Graph& graph_;
  const Fuser& fuser_;
  int64_t rows_;
  std::vector<const std::string*> weight_blocks_;  // By value.
  std::string block_;  // That of the weight which was read last.
  bool forward_ = true;
  std::list<Region> open_;
  std::vector<Region> found_;
};

}  // namespace

int64_t TokenRows(const Graph& graph) {
  const std::vector<const std::string*> blocks = WeightBlocks(graph);
  int64_t rows = 0;
  for (const Node& node : graph.nodes()) {
    const std::optional<MatmulForm> form = AsMatmul(node);
    if (form && !form->transpose_a && blocks[node.outputs[0]] == nullptr &&
        blocks[node.inputs[form->b()]] != nullptr) {
      rows = std::max(rows, graph.type(node.inputs[form->a()]).dim(-2));
    }
  }
  return rows;
}

std::vector<Region> FindRegions(const Graph& graph, const Fuser& fuser,
                                int64_t rows) {
  return RegionFinder(graph, fuser, rows).Run();
}

}  // namespace shardwright
