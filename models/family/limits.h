// Upper bounds for the sizes that a family reads.

#ifndef SHARDWRIGHT_MODELS_FAMILY_LIMITS_H_
#define SHARDWRIGHT_MODELS_FAMILY_LIMITS_H_

#include <cstdint>
#include <limits>

#include "shardwright/ir/limits.h"

namespace shardwright {

// These are far above any published model, and low enough that no count
// overflows.
inline constexpr int64_t kMaxVocabulary = 1 << 24;
inline constexpr int64_t kMaxWidth = 1 << 17;
inline constexpr int64_t kMaxMlpWidth = 1 << 20;
inline constexpr int64_t kMaxLayers = 1024;
inline constexpr int64_t kMaxHeads = 1024;
inline constexpr int64_t kMaxExpertCount = kMaxGroups;
inline constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_FAMILY_LIMITS_H_
