#ifndef SHARDWRIGHT_IR_TYPE_H_
#define SHARDWRIGHT_IR_TYPE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/ir/dtype.h"

namespace shardwright {

// "f32", "bf16", "f16", "i32", "e4m3" or "e5m2".
std::string_view Name(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

// Sizes, outermost first. The empty shape is a scalar's.
using Shape = std::vector<int64_t>;

inline constexpr int kMaxRank = 6;

int64_t Elements(const Shape& shape);

// Refuses a size below 1, a rank above kMaxRank, and a shape so large that sums
// of its byte size could overflow.
absl::Status CheckShape(const Shape& shape);

// "[2,3]".
std::string ToString(const Shape& shape);

// Every tensor is dense and row-major.
struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return Elements(shape); }
  int64_t bytes() const { return elements() * SizeOf(dtype); }
  // A negative axis counts from the end.
  int64_t dim(int64_t axis) const {
    return shape[axis < 0 ? axis + rank() : axis];
  }

  bool operator==(const TensorType&) const = default;
};

// "f32[2,3]".
std::string ToString(const TensorType& type);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_TYPE_H_
