#include "shardwright/nn/schedule.h"

#include <cmath>
#include <numbers>

namespace shardwright::nn {

double Schedule::Rate(double peak, int64_t n, int64_t steps) const {
  if (n <= warmup_steps) {
    return peak * static_cast<double>(n) / static_cast<double>(warmup_steps);
  }
  if (type == ScheduleType::kConstant) return peak;
  if (n >= steps) return min_lr;
  const double progress = static_cast<double>(n - warmup_steps) /
                          static_cast<double>(steps - warmup_steps);
  const double left = type == ScheduleType::kLinear
                          ? 1 - progress
                          : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return min_lr + ((peak - min_lr) * left);
}

}  // namespace shardwright::nn
