#ifndef SHARDWRIGHT_NN_SCHEDULE_H_
#define SHARDWRIGHT_NN_SCHEDULE_H_

#include <cstdint>

namespace shardwright::nn {

enum class ScheduleType : uint8_t { kConstant, kLinear, kCosine };

// The `schedule` section of a config.
struct Schedule {
  ScheduleType type = ScheduleType::kConstant;
  int64_t warmup_steps = 0;
  double min_lr = 0;

  // The rate of update `n` (from 1) of `steps`. It rises in a line to `peak` at
  // n = warmup_steps, and a decay reaches min_lr at n = steps and stays there.
  double Rate(double peak, int64_t n, int64_t steps) const;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_SCHEDULE_H_
