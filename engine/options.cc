#include "shardwright/engine/options.h"

#include <algorithm>

#include "shardwright/base/status.h"
#include "shardwright/engine/keys.h"
#include "shardwright/engine/schema/ranges.h"

namespace shardwright {
namespace {

absl::Status CheckGroupRanges(const nn::OptimizerOptions& optimizer) {
  for (const nn::ParameterGroup& group : optimizer.groups) {
    if (group.lr && optimizer.lr == 0) {
      return Invalid(
          "optimizer.lr is 0, and a group's rate follows the schedule in "
          "proportion to it; freeze the other parameters instead");
    }
    SW_RETURN_IF_ERROR(config::NonNegative("a rate in optimizer.groups",
                                           group.lr.value_or(0)));
    SW_RETURN_IF_ERROR(config::NonNegative("a decay in optimizer.groups",
                                           group.weight_decay.value_or(0)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOptions(const EngineOptions& options) {
  for (const config::EngineKey& key : config::EngineKeys()) {
    SW_RETURN_IF_ERROR(key.Check(options));
  }
  // The remaining checks are of structures that a config file cannot spell out.
  if (options.machine) {
    SW_RETURN_IF_ERROR(WithContext(CheckProfile(*options.machine), "machine"));
  }
  if (options.keep_gradients && !options.trains) {
    return Invalid(
        "keep_gradients is set, and there are none, as trains is false");
  }
  return CheckGroupRanges(options.optimizer);
}

absl::Status CheckScheduleFits(const EngineOptions& options) {
  const nn::Schedule& schedule = options.schedule;
  if (!options.trains || schedule.type != nn::ScheduleType::kWsd ||
      !schedule.decay_steps) {
    return absl::OkStatus();
  }
  const int64_t length = schedule.total_steps.value_or(options.steps);
  const int64_t left = length - std::min(length, schedule.WarmupSteps(length));
  if (*schedule.decay_steps <= left) return absl::OkStatus();
  return Invalid("schedule.decay_steps is ", *schedule.decay_steps,
                 ", and only ", left, " of the ", length,
                 " steps come after the warm-up; lower it, or set it to auto");
}

}  // namespace shardwright
