#include "shardwright/nn/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace shardwright::nn {
namespace {

double Between(double low, double high, double share) {
  return low + ((high - low) * share);
}

double CosineLeft(double progress) {
  return (1 + std::cos(std::numbers::pi * progress)) / 2;
}

// DeepSpeed steps its scheduler after the update, from k = -1.
double DeepSpeedRate(const Schedule& s, double peak, int64_t n, int64_t steps) {
  const auto k = static_cast<double>(n - 2);
  const auto warmup = static_cast<double>(std::max<int64_t>(2, s.warmup_steps));
  const bool cosine = s.type == ScheduleType::kWarmupCosineLr;
  if (k < 0) return cosine ? 0 : s.warmup_min_lr;
  if (k < warmup) {
    return Between(s.warmup_min_lr, peak,
                   s.warmup_type == WarmupType::kLog
                       ? std::log(k + 1) / std::log(warmup)
                       : k / warmup);
  }
  if (!s.decays()) return peak;
  const auto total = static_cast<double>(steps);
  const double length = std::max(1.0, total - warmup);
  if (cosine)
    return Between(s.min_lr, peak,
                   CosineLeft(std::min(1.0, (k - warmup + 1) / length)));
  return Between(s.warmup_min_lr, peak, std::max(0.0, (total - k) / length));
}

}  // namespace

double Schedule::Rate(double peak, int64_t n, int64_t steps) const {
  steps = total_steps.value_or(steps);
  if (is_deepspeeds()) return DeepSpeedRate(*this, peak, n, steps);
  if (n <= warmup_steps) {
    return peak * static_cast<double>(n) / static_cast<double>(warmup_steps);
  }
  if (!decays()) return peak;
  if (n > steps) return min_lr;
  const double progress = static_cast<double>(n - 1 - warmup_steps) /
                          static_cast<double>(steps - warmup_steps);
  return Between(
      min_lr, peak,
      type == ScheduleType::kLinear ? 1 - progress : CosineLeft(progress));
}

}  // namespace shardwright::nn
