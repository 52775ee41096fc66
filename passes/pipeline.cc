#include "shardwright/passes/pipeline.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/ir/verifier.h"
#include "shardwright/passes/baselines.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/offload/offload.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/schedule/schedule.h"
#include "shardwright/passes/shard/shard.h"

namespace shardwright {

Pipeline Pipeline::BuiltIn(const std::vector<Pass>& schedule,
                           Strategy strategy) {
  Pipeline pipeline(
      {MixPrecision(),     JoinAttentionHeads(), FlashAttention(),
       CudnnAttention(),   Autograd(),           FoldCasts(),
       RemoveDeadCode(),   FuseBiases(),         ChunkLoss(),
       MergeMatmuls(),     FuseAdditions(),      RecomputeElementwise(),
       HoistElementwise(), FuseElementwise(),    Recompute(),
       FuseActivations(),  FuseNorms(),          OffloadActivations(),
       Unroll(),           ShardWeights(),       ReduceGradients(),
       ApplyOptimizer(),   CastBeforeGather(),   KeepWorkingCopies(),
       FuseAccumulation()},
      strategy);
  std::vector<Pass>& passes = pipeline.passes_;
  passes.insert(passes.end(), schedule.begin(), schedule.end());
  // These follow the schedule, so that a fetch stands where its gather does.
  passes.push_back(FetchWeights());
  if (strategy == Strategy::kDeepCompile)
    passes.push_back(SwapOptimizerState());
  passes.insert(passes.end(), {OffloadGradients(), StreamUpdate(), FuseUpdate(),
                               OverlapCopies()});
  pipeline.built_in_ = true;
  return pipeline;
}

Pipeline Pipeline::Default() {
  return BuiltIn({BucketCollectives(), PrefetchGathers(), OverlapReductions()},
                 Strategy::kSearch);
}

Pipeline Pipeline::Eager() {
  return BuiltIn({GatherByModule(), PrefetchInOrder(), FillReduceBuckets(),
                  AlternateReduceBuckets()},
                 Strategy::kEager);
}

Pipeline Pipeline::DeepCompile() {
  return BuiltIn({FillReduceBuckets(), AlternateReduceBuckets(), FuseGathers(),
                  PrefetchIntoFreeMemory()},
                 Strategy::kDeepCompile);
}

absl::Status Pipeline::Splice(std::string_view name, int offset, int removed,
                              std::optional<Pass> added) {
  std::vector<Pass> passes = passes_;
  auto place = std::ranges::find(passes, name, &Pass::name);
  if (place == passes.end()) {
    std::vector<std::string> names(passes.size());
    std::ranges::transform(passes, names.begin(), &Pass::name);
    return Invalid("the pipeline has no pass '", name, "'",
                   DidYouMean(name, names));
  }
  place = passes.erase(place + offset, place + offset + removed);
  if (added) {
    if (std::ranges::count(passes, added->name, &Pass::name) > 0) {
      return Invalid("the pipeline has a pass '", added->name, "' already");
    }
    passes.insert(place, *std::move(added));
  }
  passes_ = std::move(passes);
  built_in_ = false;
  return absl::OkStatus();
}

absl::Status Pipeline::InsertBefore(std::string_view name, Pass pass,
                                    CallSite site) {
  return At(site, Splice(name, 0, 0, std::move(pass)));
}

absl::Status Pipeline::InsertAfter(std::string_view name, Pass pass,
                                   CallSite site) {
  return At(site, Splice(name, 1, 0, std::move(pass)));
}

absl::Status Pipeline::Replace(std::string_view name, Pass pass,
                               CallSite site) {
  return At(site, Splice(name, 0, 1, std::move(pass)));
}

absl::Status Pipeline::Remove(std::string_view name, CallSite site) {
  return At(site, Splice(name, 0, 1, std::nullopt));
}

absl::Status Pipeline::Disable(const std::vector<std::string>& names) {
  std::vector<std::string> optional;
  for (const Pass& pass : passes_) {
    if (pass.optional) optional.push_back(pass.name);
  }
  for (const std::string& name : names) {
    if (std::ranges::count(optional, name) > 0) continue;
    const bool exists = std::ranges::count(passes_, name, &Pass::name) > 0;
    const std::string hint = exists ? "" : DidYouMean(name, optional);
    return Invalid(
        exists ? "no step can run without the pass '" : "there is no pass '",
        name, "'",
        hint.empty()
            ? "; these can be disabled: " + absl::StrJoin(optional, ", ")
            : hint);
  }
  std::erase_if(passes_, [&](const Pass& pass) {
    return std::ranges::count(names, pass.name) > 0;
  });
  return absl::OkStatus();
}

std::pair<Pipeline, Pipeline> Pipeline::SplitAtPlan() const {
  const auto plan = std::ranges::find(passes_, true, &Pass::follows_plan);
  std::pair halves(*this, *this);
  halves.first.passes_.assign(passes_.begin(), plan);
  halves.second.passes_.assign(plan, passes_.end());
  return halves;
}

absl::Status Pipeline::Run(Graph& graph, const PassContext& context,
                           const RunOptions& options) const {
  using Clock = std::chrono::steady_clock;
  const bool verifies = !built_in_ || !options.trust_built_in;
  if (verifies) {
    SW_RETURN_IF_ERROR(
        WithContext(VerifyGraph(graph), "before the first pass"));
  }
  for (const Pass& pass : passes_) {
    const std::string label = absl::StrCat("pass '", pass.name, "'");
    if (!pass.run) return Invalid(label, " has no function");
    const Clock::time_point start = Clock::now();
    SW_RETURN_IF_ERROR(WithContext(pass.run(graph, context).status(), label));
    if (options.times != nullptr) {
      options.times->push_back(
          {pass.name,
           std::chrono::duration<double>(Clock::now() - start).count()});
    }
    if (options.observer)
      SW_RETURN_IF_ERROR(options.observer(pass.name, graph));
    // Whatever the pass says it did: a broken one may be wrong about that too.
    if (verifies) {
      SW_RETURN_IF_ERROR(
          WithContext(VerifyGraph(graph), label + " broke the graph"));
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwright
