// Checks for Row::Range. Each error names the key, its value and the limit.

#ifndef SHARDWRIGHT_ENGINE_SCHEMA_RANGES_H_
#define SHARDWRIGHT_ENGINE_SCHEMA_RANGES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace shardwright::config {

// An empty value is `auto`, which is always in range.
using IntegerRange = std::function<absl::Status(std::string_view name,
                                                std::optional<int64_t> value)>;

IntegerRange AtLeast(int64_t low);
IntegerRange Between(int64_t low, int64_t high);

// Accepts a value from 0 up to what a float holds, since kernels take floats.
absl::Status NonNegative(std::string_view name, double value);
// Accepts a value that is at least 0 and below 1.
absl::Status Fraction(std::string_view name, double value);
// Accepts a rate of at least one byte a second, or none.
absl::Status PositiveRate(std::string_view name, std::optional<double> rate);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_ENGINE_SCHEMA_RANGES_H_
