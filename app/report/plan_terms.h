// What a plan's text, JSON and page have in common.

#ifndef SHARDWRIGHT_APP_REPORT_PLAN_TERMS_H_
#define SHARDWRIGHT_APP_REPORT_PLAN_TERMS_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "shardwright/engine/summary.h"

namespace shardwright::report {

// A part of a tier's memory.
struct Category {
  const char* key;
  const char* label;
  int64_t PlanSummary::Memory::* bytes;
};

inline constexpr auto kCategories = std::to_array<Category>({
    {"masters", "master weights", &PlanSummary::Memory::masters},
    {"optimizer", "optimizer state", &PlanSummary::Memory::optimizer},
    {"working_copies", "working copies", &PlanSummary::Memory::working_copies},
    {"gathered_weights", "gathered weights",
     &PlanSummary::Memory::gathered_weights},
    {"gradients", "gradients", &PlanSummary::Memory::gradients},
    {"activations", "activations", &PlanSummary::Memory::activations},
    {"temporaries", "temporaries", &PlanSummary::Memory::temporaries},
    {"staging", "staging", &PlanSummary::Memory::staging},
    {"gaps", "gaps between buffers", &PlanSummary::Memory::gaps},
    {"reserved", "driver's reserve", &PlanSummary::Memory::reserved},
});

// The time that the device spends waiting.
inline double ExposedSeconds(const PlanSummary& plan) {
  return std::max(0.0, plan.step_seconds - plan.compute_seconds);
}

inline double TokensPerSecond(const PlanSummary& plan,
                              int64_t sequence_length) {
  return static_cast<double>(plan.options.batch.global * sequence_length) /
         plan.step_seconds;
}

inline const char* PrecisionOf(const EngineOptions& options) {
  if (options.precision.compute == DType::kF16) return "fp16";
  return options.precision.compute == DType::kBF16 ? "bf16" : "fp32";
}

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_PLAN_TERMS_H_
