// Linking this gives a program the pipelines "eager" and "deepcompile".

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/passes/pipeline.h"
#include "shardwright/passes/stages.h"
#include "shardwright/planner/baselines/passes.h"
#include "shardwright/planner/baselines/planners.h"

namespace shardwright {
namespace {

// The default pipeline with another schedule.
void RegisterBaseline(const std::string& name, BaselineKind kind,
                      std::vector<Pass> schedule) {
  std::vector<Stage> stages = DefaultStages();
  std::ranges::find(stages, "schedule", &Stage::name)->passes =
      std::move(schedule);
  if (kind == BaselineKind::kDeepCompile) {
    std::vector<Pass>& offload =
        std::ranges::find(stages, "offload", &Stage::name)->passes;
    offload.insert(std::ranges::find(offload, "offload_gradients", &Pass::name),
                   SwapOptimizerState());
  }
  const Pipeline pipeline = Pipeline::BuiltIn(std::move(stages), name);
  RegisterPlanner(name, MakeBaselinePlanner(kind)).IgnoreError();
  RegisterPipeline(name, pipeline).IgnoreError();
  // Most of the passes are registered already.
  for (const Pass& pass : pipeline.passes()) RegisterPass(pass).IgnoreError();
}

[[maybe_unused]] const bool kRegistered = [] {
  RegisterBaseline("eager", BaselineKind::kEager,
                   {GatherByModule(), PrefetchInOrder(), FillReduceBuckets(),
                    AlternateReduceBuckets()});
  RegisterBaseline("deepcompile", BaselineKind::kDeepCompile,
                   {FillReduceBuckets(), AlternateReduceBuckets(),
                    FuseGathers(), PrefetchIntoFreeMemory()});
  return true;
}();

}  // namespace

}  // namespace shardwright
