#include "shardwright/engine/schema/ranges.h"

#include <cmath>
#include <limits>

#include "shardwright/base/status.h"

namespace shardwright::config {
namespace {

absl::Status FromZeroBelow(std::string_view name, double value, double limit) {
  if (value >= 0 && value < limit) return absl::OkStatus();
  return Invalid(name, " is ", value, ", and must be at least 0 and below ",
                 limit);
}

}  // namespace

IntegerRange AtLeast(int64_t low) {
  return Between(low, std::numeric_limits<int64_t>::max());
}

IntegerRange Between(int64_t low, int64_t high) {
  return
      [=](std::string_view name, std::optional<int64_t> value) -> absl::Status {
        if (!value || (*value >= low && *value <= high))
          return absl::OkStatus();
        return Invalid(name, " is ", *value, ", and must be at ",
                       *value < low ? "least " : "most ",
                       *value < low ? low : high);
      };
}

absl::Status NonNegative(std::string_view name, double value) {
  return FromZeroBelow(name, value, std::numeric_limits<float>::max());
}

absl::Status Fraction(std::string_view name, double value) {
  return FromZeroBelow(name, value, 1);
}

absl::Status PositiveRate(std::string_view name, std::optional<double> rate) {
  if (!rate || (std::isfinite(*rate) && *rate >= 1)) return absl::OkStatus();
  return Invalid(name, " is ", *rate, ", and must be at least 1 B/s");
}

}  // namespace shardwright::config
