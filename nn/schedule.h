#ifndef SHARDWRIGHT_NN_SCHEDULE_H_
#define SHARDWRIGHT_NN_SCHEDULE_H_

#include <cstdint>
#include <optional>

namespace shardwright::nn {

enum class ScheduleType : uint8_t {
  kConstant,
  kLinear,
  kCosine,
  kWsd,  // Warm-up, a stable rate, and then a cosine decay.
  // DeepSpeed's schedulers of these names: see docs/deepspeed.md.
  kWarmupLr,
  kWarmupDecayLr,
  kWarmupCosineLr,
};

enum class WarmupType : uint8_t { kLog, kLinear };

// The `schedule` section of a config.
struct Schedule {
  ScheduleType type = ScheduleType::kConstant;
  int64_t warmup_steps = 0;
  double min_lr = 0;
  // Where a decay ends, if not with the run.
  std::optional<int64_t> total_steps;
  // Only DeepSpeed's schedulers have these two.
  WarmupType warmup_type = WarmupType::kLog;
  double warmup_min_lr = 0;
  // The warm-up as a share of the schedule, in place of warmup_steps.
  std::optional<double> warmup_ratio;
  // The length of kWsd's decay. Empty means a fifth of the schedule.
  std::optional<int64_t> decay_steps;

  bool is_deepspeeds() const { return type >= ScheduleType::kWarmupLr; }
  bool decays() const {
    return type != ScheduleType::kConstant && type != ScheduleType::kWarmupLr;
  }

  // The length of the warm-up in a run of `steps` steps.
  int64_t WarmupSteps(int64_t steps) const;

  // The rate of update `n` (from 1) of `steps`. Ours rise in a line to `peak`
  // at n = WarmupSteps. As in transformers, a decay starts from `peak` and
  // reaches min_lr just after the last update, so every update learns.
  double Rate(double peak, int64_t n, int64_t steps) const;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_SCHEDULE_H_
