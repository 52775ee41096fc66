#include "shardwright/engine/forecast.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/engine/quantized_weights.h"
#include "shardwright/engine/report.h"
#include "shardwright/engine/training_plan.h"
#include "shardwright/planner/simulator.h"

namespace shardwright {
namespace {

constexpr int64_t kShownMicroSteps = 3;
constexpr int kBudgets = 9;

void AddTimeline(const TrainingPlan& plan, Forecast& forecast) {
  forecast.micro_steps = std::min(plan.summary.micro_steps, kShownMicroSteps);
  forecast.timeline.ops = TimelineOps(plan);
  const PlanSummary::Memory state = StateOnDevice(plan);
  for (const SimulatedLaunch& launch : SimulateLaunches(
           plan.main().program, plan.costs, forecast.micro_steps)) {
    forecast.timeline.spans.push_back(
        {launch.instruction, 0, launch.micro_step, launch.begin, launch.end});
    forecast.waits.push_back(launch.waited);
    forecast.memory.push_back(
        WithScratch(state, plan.scratch[launch.instruction]));
  }
}

// From the least that will do to where more memory gains nothing, or to twice
// the budget. The plan's own budget replaces the nearest.
std::vector<int64_t> ChooseBudgets(const PlanSummary& plan, int64_t ample) {
  const int64_t own = plan.budget.device;
  const int64_t low = plan.min_device_bytes;
  // The baselines want some headroom.
  const int64_t high = std::max(low, std::min(ample + (ample / 4), 2 * own));
  std::vector<int64_t> budgets(kBudgets);
  for (int i = 0; i < kBudgets; ++i) {
    budgets[i] = low + ((high - low) * i / (kBudgets - 1));
  }
  if (own <= high) {
    *std::ranges::min_element(budgets, {}, [=](int64_t bytes) {
      return std::abs(bytes - own);
    }) = own;
  }
  budgets.erase(std::ranges::unique(budgets).begin(), budgets.end());
  return budgets;
}

absl::Status AddCurves(const Tracer& tracer, const RunSetup& setup,
                       Forecast& forecast) {
  std::vector<std::string> names = {setup.options.compile.pipeline};
  for (const char* name : {"default", "deepcompile", "eager"}) {
    if (name != names.front()) names.emplace_back(name);
  }
  for (const std::string& name : names) {
    SW_ASSIGN_OR_RETURN(Pipeline pipeline, FindPipeline(name));
    // A disabled pass that this pipeline lacks is no error.
    for (const std::string& pass : setup.options.compile.disable) {
      pipeline.Disable({pass}).IgnoreError();
    }
    const BudgetProbe probe = ProbeBudgets(tracer, setup, pipeline);
    if (forecast.budgets.empty()) {
      const std::optional<Price> ample = probe(2 * forecast.plan.budget.device);
      forecast.budgets =
          ChooseBudgets(forecast.plan, ample ? ample->device_bytes
                                             : forecast.plan.device_bytes);
    }
    Forecast::Curve& curve = forecast.curves.emplace_back(name);
    for (const int64_t budget : forecast.budgets) {
      const std::optional<Price> price = probe(budget);
      curve.seconds.push_back(price ? std::optional(price->seconds)
                                    : std::nullopt);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Forecast> MakeForecast(const nn::Model& model,
                                      EngineOptions options) {
  // A poison is an instruction that a real step does not have.
  const bool poison = std::exchange(options.compile.poison, false);
  SW_ASSIGN_OR_RETURN(const RunSetup setup, Resolve(options, /*to_run=*/false));
  SW_ASSIGN_OR_RETURN(const TrainingPlan plan, PlanModel(model, setup));
  Forecast forecast{.plan = plan.summary};
  forecast.plan.options.compile.poison = poison;
  AddTimeline(plan, forecast);
  SW_ASSIGN_OR_RETURN(const Tracer tracer, TracerFor(model, options));
  SW_RETURN_IF_ERROR(AddCurves(tracer, setup, forecast));
  return forecast;
}

}  // namespace shardwright
