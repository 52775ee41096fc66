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
  const auto warmup =
      static_cast<double>(std::max<int64_t>(2, s.WarmupSteps(steps)));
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

// The last update before the decay of one of our own schedules.
int64_t DecayStart(const Schedule& s, int64_t steps) {
  constexpr int64_t kUsualParts = 5;
  const int64_t warmup = s.WarmupSteps(steps);
  if (s.type != ScheduleType::kWsd) return warmup;
  const int64_t usual = ((steps - 1) / kUsualParts) + 1;
  return std::max(warmup, steps - s.decay_steps.value_or(usual));
}

}  // namespace

int64_t Schedule::WarmupSteps(int64_t steps) const {
  if (!warmup_ratio) return warmup_steps;
  // It rounds as transformers does, so that both have the same warm-up.
  const auto length = static_cast<double>(total_steps.value_or(steps));
  return static_cast<int64_t>(
      std::min(std::ceil(length * *warmup_ratio), 0x1p62));
}

double Schedule::Rate(double peak, int64_t n, int64_t steps) const {
  steps = total_steps.value_or(steps);
  if (is_deepspeeds()) return DeepSpeedRate(*this, peak, n, steps);
  if (const int64_t warmup = WarmupSteps(steps); n <= warmup) {
    return peak * static_cast<double>(n) / static_cast<double>(warmup);
  }
  const int64_t start = DecayStart(*this, steps);
  if (!decays() || n <= start) return peak;
  if (n > steps) return min_lr;
  const double progress =
      static_cast<double>(n - 1 - start) / static_cast<double>(steps - start);
  return Between(
      min_lr, peak,
      type == ScheduleType::kLinear ? 1 - progress : CosineLeft(progress));
}

}  // namespace shardwright::nn
