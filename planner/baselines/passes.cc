#include "shardwright/planner/baselines/passes.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/memory/buffers.h"
#include "shardwright/passes/memory/liveness.h"
#include "shardwright/passes/schedule/transfers.h"

namespace shardwright {
namespace {

constexpr int64_t kGigabyte = 1'000'000'000;

Pass Scheduling(const char* name,
                absl::StatusOr<bool> (*run)(Graph&, const PassContext&)) {
  return {.name = name, .run = run, .optional = true, .follows_plan = true};
}

absl::StatusOr<bool> Fill(Graph& graph, const PassContext& context) {
  const int64_t cap = context.decisions.transfers().reduce_bucket;
  return MergeBuckets(
      graph,
      MakeBuckets(
          graph, FindReductions(graph, /*between_replicas=*/false),
          [cap](int64_t held, const Collective& /*previous*/,
                const Collective& next) { return held + next.bytes > cap; }));
}

absl::StatusOr<bool> Alternate(Graph& graph, const PassContext& context) {
  if (context.target.ranks == 1) return false;
  Rewriter rewriter(graph);
  GraphBuilder& builder = rewriter.builder();
  std::deque<std::vector<Tensor>> flights;
  Tensor latest;  // The reduce stream's latest result.
  const auto land_all_but = [&](size_t count) {
    builder.metadata().stream = StreamId::kCompute;
    for (; flights.size() > count; flights.pop_front()) {
      if (!flights.front().empty()) builder.Add("done", flights.front());
    }
  };
  for (const Node& node : graph.nodes()) {
    if (latest.valid() && node.metadata.section != builder.metadata().section) {
      land_all_but(0);
      builder.Add("await", {std::exchange(latest, {})});
    }
    const bool reduces = node.metadata.stream == StreamId::kReduce &&
                         node.metadata.section != Section::kUpdate;
    if (reduces && (node.op->kind == OpKind::kCollective || flights.empty())) {
      land_all_but(1);
      flights.emplace_back();
    }
    rewriter.Copy(node);
    if (!reduces) continue;
    for (const ValueId buffer : BuffersOf(node))
      flights.back().push_back(rewriter[buffer]);
    latest = rewriter[node.outputs[0]];
  }
  return rewriter.Finish();
}

const Node* StateGathered(const Graph& graph, const Collective& gather) {
  return StateOf(graph, graph.nodes()[gather.position].inputs[0]);
}

// A step that gathers at its start and waits takes as long as one that gathers
// at its end.
absl::StatusOr<bool> GatherUpFront(Graph& graph,
                                   const std::vector<Collective>& gathers) {
  std::map<RankGroup, Bucket> by_group;
  for (const Collective& gather : gathers)
    by_group[gather.group].push_back(gather.position);
  Mover mover(graph);
  Rewriter& rewriter = mover.rewriter();
  for (const auto& [group, all] : by_group) {
    mover.EmitAsOne(all);
    rewriter.builder().metadata() = {};
    Apply("await", rewriter[graph.nodes()[all.front()].outputs[0]]);
  }
  for (int position = 0; position < graph.node_count(); ++position)
    mover.Emit(position);
  return rewriter.Finish();
}

absl::StatusOr<bool> ByModule(Graph& graph, const PassContext& context) {
  const std::vector<Collective> gathers = FindGathers(graph);
  if (gathers.empty()) return false;
  if (context.decisions.transfers().gather_window == 0) {
    return GatherUpFront(graph, gathers);
  }
  return MergeBuckets(
      graph, MakeBuckets(graph, gathers,
                         [&](int64_t /*held*/, const Collective& previous,
                             const Collective& next) {
                           const Node* a = StateGathered(graph, previous);
                           const Node* b = StateGathered(graph, next);
                           return a == nullptr || b == nullptr ||
                                  a->metadata.module != b->metadata.module;
                         }));
}

absl::StatusOr<bool> InOrder(Graph& graph, const PassContext& context) {
  const int64_t window = context.decisions.transfers().gather_window;
  const std::vector<Collective> gathers = FindGathers(graph);
  Launches launches;
  size_t entered = 0;  // The earliest module from which this one is in reach.
  int64_t ahead = 0;
  for (size_t i = 0; i < gathers.size(); ++i) {
    if (gathers[i].section != gathers[entered].section) entered = i;
    ahead = entered == i ? 0 : ahead + gathers[i].bytes;
    while (ahead > window && entered + 1 < i) ahead -= gathers[++entered].bytes;
    launches.emplace(gathers[entered].position, gathers[i].position);
  }
  return MoveEarlier(graph, launches);
}

absl::StatusOr<bool> Fuse(Graph& graph, const PassContext& context) {
  const CostModel& costs = context.costs;
  return MergeBuckets(
      graph, MakeBuckets(graph, FindGathers(graph),
                         [&](int64_t held, const Collective& /*previous*/,
                             const Collective& next) {
                           const double longer = costs.GatherSeconds(
                               next.group, std::max(held, next.bytes));
                           return held + next.bytes >= kGigabyte ||
                                  costs.GatherSeconds(next.group,
                                                      held + next.bytes) >=
                                      1.2 * longer;
                         }));
}

absl::StatusOr<bool> IntoFreeMemory(Graph& graph, const PassContext& context) {
  std::vector<Collective> gathers = FindGathers(graph);
  if (gathers.empty()) return false;
  SW_ASSIGN_OR_RETURN(const Liveness liveness,
                      AnalyzeLiveness(graph, context.target));
  const std::vector<int64_t> in_use = liveness.Profile();
  const int64_t limit = context.decisions.transfers().arena_limit -
                        LayOutState(graph).bytes.device;

  // Walks backwards, carrying gathers along until they no longer fit.
  std::deque<Collective> carried;  // The latest needed comes first.
  int64_t bytes = 0;
  std::vector<std::pair<int, int>> dropped;
  for (int position = graph.node_count() - 1; position >= 0; --position) {
    if (!gathers.empty() && gathers.back().position == position) {
      carried.push_back(gathers.back());
      bytes += gathers.back().bytes;
      gathers.pop_back();
    }
    const auto fits_before = [&](const Collective& gather) {
      if (position == 0) return false;
      const Metadata& before = graph.nodes()[position - 1].metadata;
      return before.section == gather.section &&
             (before.phase == Phase::kForward) == gather.forward &&
             bytes <= 4 * kGigabyte && in_use[position - 1] + bytes <= limit;
    };
    for (; !carried.empty() && !fits_before(carried.front());
         carried.pop_front()) {
      dropped.emplace_back(position, carried.front().position);
      bytes -= carried.front().bytes;
    }
  }
  return MoveEarlier(graph, Launches(dropped.rbegin(), dropped.rend()));
}

}  // namespace

Pass FillReduceBuckets() { return Scheduling("fill_reduce_buckets", Fill); }
Pass AlternateReduceBuckets() {
  return Scheduling("alternate_reduce_buckets", Alternate);
}
Pass GatherByModule() { return Scheduling("gather_by_module", ByModule); }
Pass PrefetchInOrder() { return Scheduling("prefetch_in_order", InOrder); }
Pass FuseGathers() { return Scheduling("fuse_gathers", Fuse); }
Pass PrefetchIntoFreeMemory() {
  return Scheduling("prefetch_into_free_memory", IntoFreeMemory);
}

}  // namespace shardwright
