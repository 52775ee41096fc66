#include "shardwright/passes/schedule/transfers.h"

#include <algorithm>

#include "shardwright/ir/collectives.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/costs.h"

namespace shardwright {
namespace {

// The gathers of fp8 weights wait for this one, so it joins no bucket.
bool GathersScales(const Graph& graph, const Node& node) {
  return node.Is(OpCode::kAllGather) &&
         graph.producer(node.inputs[0]).Is(OpCode::kConcat);
}

std::vector<Collective> Find(const Graph& graph, bool gathers) {
  std::vector<Collective> found;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (node.op->kind == OpKind::kCollective && !MovesActivation(node) &&
        node.Is(OpCode::kAllGather) == gathers &&
        node.metadata.section != Section::kUpdate &&
        !GathersScales(graph, node)) {
      found.push_back({position, node.metadata.section,
                       node.metadata.phase == Phase::kForward,
                       WholeBytes(graph, node), GroupOf(node.attributes)});
    }
  }
  return found;
}

}  // namespace

std::vector<Collective> FindGathers(const Graph& graph) {
  return Find(graph, true);
}

std::vector<Collective> FindReductions(const Graph& graph) {
  return Find(graph, false);
}

std::vector<Collective> FindReductions(const Graph& graph,
                                       bool between_replicas) {
  std::vector<Collective> found = FindReductions(graph);
  std::erase_if(found, [&](const Collective& reduction) {
    return (reduction.group == RankGroup{MeshAxis::kReplicate}) !=
           between_replicas;
  });
  return found;
}

const Node* StateOf(const Graph& graph, ValueId operand) {
  const Node* source = &graph.producer(operand);
  if (source->Is(OpCode::kCast) || source->Is(fp8::kCastOp))
    source = &graph.producer(source->inputs[0]);
  return source->Is(OpCode::kState) ? source : nullptr;
}

std::vector<ValueId> BuffersOf(const Node& node) {
  const bool in_place = node.aliasing() == Aliasing::kOverwrites;
  return {node.inputs.begin() + (in_place ? std::ssize(node.outputs) : 0),
          node.inputs.end()};
}

std::vector<Bucket> MakeBuckets(
    const Graph& graph, const std::vector<Collective>& collectives,
    const std::function<bool(int64_t, const Collective&, const Collective&)>&
        starts) {
  // The bucket that each group is filling.
  struct Filling {
    size_t bucket = 0;
    int64_t bytes = 0;
    const Collective* previous = nullptr;
  };
  std::map<RankGroup, Filling> filling;
  std::vector<Bucket> buckets;
  for (const Collective& next : collectives) {
    auto& [bucket, bytes, previous] = filling[next.group];
    if (previous == nullptr || !next.InSamePassAs(*previous) ||
        graph.nodes()[next.position].op !=
            graph.nodes()[previous->position].op ||
        starts(bytes, *previous, next)) {
      bucket = buckets.size();
      buckets.emplace_back();
      bytes = 0;
    }
    buckets[bucket].push_back(next.position);
    bytes += next.bytes;
    previous = &next;
  }
  return buckets;
}

absl::StatusOr<bool> MergeBuckets(Graph& graph,
                                  const std::vector<Bucket>& buckets) {
  std::vector<const Bucket*> launches(graph.node_count());
  std::vector<bool> in_bucket(graph.node_count());
  for (const Bucket& bucket : buckets) {
    if (bucket.size() == 1) continue;
    const bool gathers = graph.nodes()[bucket.front()].Is(OpCode::kAllGather);
    launches[gathers ? bucket.front() : bucket.back()] = &bucket;
    for (const int position : bucket) in_bucket[position] = true;
  }
  if (std::ranges::count(in_bucket, true) == 0) return false;

  Mover mover(graph);
  // Readers of a reduction whose bucket is still filling.
  std::vector<int> waiting;
  std::vector<bool> waits(graph.node_count());
  const auto is_late = [&](ValueId input) {
    const int source = graph.position(input);
    return !mover.emitted(source) && (in_bucket[source] || waits[source]);
  };
  for (int position = 0; position < graph.node_count(); ++position) {
    if (launches[position] != nullptr) {
      mover.EmitAsOne(*launches[position]);
      std::erase_if(waiting, [&](int reader) {
        if (std::ranges::any_of(graph.nodes()[reader].inputs, is_late))
          return false;
        mover.Emit(reader);
        return true;
      });
    } else if (in_bucket[position]) {
      continue;
    } else if (std::ranges::any_of(graph.nodes()[position].inputs, is_late)) {
      waits[position] = true;
      waiting.push_back(position);
    } else {
      mover.Emit(position);
    }
  }
  return mover.rewriter().Finish();
}

void Mover::Emit(int position, Section section) {
  if (emitted_[position]) return;
  emitted_[position] = true;
  const Node& node = graph_.nodes()[position];
  for (const ValueId input : node.inputs) Emit(graph_.position(input), section);
  if (node.metadata.section == section) return rewriter_.Copy(node);
  Node moved = node;
  moved.metadata.section = section;
  rewriter_.Copy(moved);
}

void Mover::EmitAsOne(const Bucket& bucket) {
  Node merged = graph_.nodes()[bucket.front()];
  merged.inputs.clear();
  merged.outputs.clear();
  for (const int position : bucket) {
    const Node& node = graph_.nodes()[position];
    for (const ValueId input : node.inputs) {
      Emit(graph_.position(input), merged.metadata.section);
      merged.inputs.push_back(input);
    }
    merged.outputs.insert(merged.outputs.end(), node.outputs.begin(),
                          node.outputs.end());
    emitted_[position] = true;
  }
  rewriter_.Copy(merged);
}

absl::StatusOr<bool> MoveEarlier(Graph& graph, const Launches& launches) {
  if (launches.empty()) return false;
  Mover mover(graph);
  auto next = launches.begin();
  for (int position = 0; position < graph.node_count(); ++position) {
    for (; next != launches.end() && next->first == position; ++next) {
      mover.Emit(next->second);
    }
    mover.Emit(position);
  }
  return mover.rewriter().Finish();
}

}  // namespace shardwright
