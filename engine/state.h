// What an engine has learned and counted, whatever its layout.

#ifndef SHARDWRIGHT_ENGINE_STATE_H_
#define SHARDWRIGHT_ENGINE_STATE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/ir/type.h"
#include "shardwright/nn/loss_scale.h"

namespace shardwright {

// The counts from which the schedule and the random streams follow.
struct StepCounts {
  int64_t steps = 0;
  int64_t updates = 0;  // The steps that were not skipped.
  int skipped_in_a_row = 0;
  // Only with a dynamic loss scale, from its first step on.
  std::optional<nn::LossScale::State> loss_scale;

  bool operator==(const StepCounts&) const = default;
};

struct ParameterState {
  std::string name;
  Shape shape;
  // The names of the parameter's state tensors, sorted: "master", and the
  // optimizer's slots if it trains. Each has the parameter's shape. A quantised
  // parameter has instead one slot, "nf4" or "nf4_transposed", whose elements
  // are packed words and not numbers. SlotSize counts them.
  std::vector<std::string> slots;
};

// The number of elements in one slot of a parameter of that shape.
int64_t SlotSize(const Shape& shape, std::string_view slot);

// Fills `values` with elements `offset` onwards of one slot, row-major. The
// ranks call it at the same time.
using StateSource =
    std::function<absl::Status(std::string_view name, std::string_view slot,
                               int64_t offset, std::span<float> values)>;

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_STATE_H_
