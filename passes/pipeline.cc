#include "shardwright/passes/pipeline.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/ir/verifier.h"
#include "shardwright/passes/passes.h"

namespace shardwright {

Pipeline Pipeline::Default() {
  return Pipeline({MixPrecision(), Autograd(), FoldCasts(), RemoveDeadCode(),
                   Unroll(), ShardWeights(), ReduceGradients(),
                   ApplyOptimizer(), CastBeforeGather(), KeepWorkingCopies(),
                   FuseAccumulation(), PrefetchGathers(), OverlapReductions()});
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

absl::Status Pipeline::Run(Graph& graph, const PassContext& context,
                           const Observer& observer) const {
  SW_RETURN_IF_ERROR(WithContext(VerifyGraph(graph), "before the first pass"));
  for (const Pass& pass : passes_) {
    const std::string label = absl::StrCat("pass '", pass.name, "'");
    const absl::StatusOr<bool> changed = pass.run(graph, context);
    SW_RETURN_IF_ERROR(WithContext(changed.status(), label));
    if (observer) SW_RETURN_IF_ERROR(observer(pass.name, graph));
    if (*changed) {
      SW_RETURN_IF_ERROR(
          WithContext(VerifyGraph(graph), label + " broke the graph"));
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwright
