#ifndef SHARDWRIGHT_NN_SCHEDULE_H_
#define SHARDWRIGHT_NN_SCHEDULE_H_

#include <cstdint>
#include <optional>

namespace shardwright::nn {

enum class ScheduleType : uint8_t {
  kConstant,
  kLinear,
  kCosine,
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

  bool is_deepspeeds() const { return type >= ScheduleType::kWarmupLr; }
  bool decays() const {
    return type != ScheduleType::kConstant && type != ScheduleType::kWarmupLr;
  }

  // The rate of update `n` (from 1) of `steps`. Ours rise in a line to `peak`
  // at n = warmup_steps. As in transformers, a decay starts from `peak` in the
  // next update and reaches min_lr just after the last, so every update learns.
  double Rate(double peak, int64_t n, int64_t steps) const;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_SCHEDULE_H_
