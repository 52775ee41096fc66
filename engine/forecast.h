#ifndef SHARDWRIGHT_ENGINE_FORECAST_H_
#define SHARDWRIGHT_ENGINE_FORECAST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/summary.h"
#include "shardwright/engine/timeline.h"
#include "shardwright/nn/model.h"

namespace shardwright {

// A plan in more detail than its summary, for drawing.
struct Forecast {
  // The simulated step time at each of `budgets`. Empty where nothing fits.
  struct Curve {
    std::string pipeline;
    std::vector<std::optional<double>> seconds;
  };

  PlanSummary plan;

  // The timeline has at most a first, a middle and a last micro-step.
  int64_t micro_steps = 0;
  Timeline timeline;
  // For each span: how long it waited for other streams, and the device memory
  // that is in use or reserved at its launch.
  std::vector<double> waits;
  std::vector<PlanSummary::Memory> memory;

  // Values of memory.device, in rising order.
  std::vector<int64_t> budgets;
  // The first curve is for the plan's own pipeline, and the rest are for the
  // baselines.
  std::vector<Curve> curves;
};

// Makes a forecast without a device, as Engine::Plan does. It plans once for
// each point of each curve.
absl::StatusOr<Forecast> MakeForecast(const nn::Model& model,
                                      EngineOptions options);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_FORECAST_H_
