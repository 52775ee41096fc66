#ifndef SHARDWRIGHT_CONFORMANCE_ARRAY_H_
#define SHARDWRIGHT_CONFORMANCE_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/ir/type.h"

namespace shardwright::conformance {

// A tensor on the host, in double whatever its type.
struct Array {
  TensorType type;
  std::vector<double> values;

  int64_t size() const { return std::ssize(values); }
  int64_t dim(int64_t axis) const { return type.dim(axis); }
  double& operator[](int64_t i) { return values.data()[i]; }
  double operator[](int64_t i) const { return values.data()[i]; }
};

using Arrays = std::vector<Array>;

Array Zeros(const TensorType& type);

// To and from the bytes that a device holds.
void Encode(const Array& array, std::byte* bytes);
Array Decode(const TensorType& type, const std::byte* bytes);

// With each value rounded to the array's type.
Array Rounded(const Array& array);

// An element may be off by `relative` of itself plus `typical` of the median
// magnitude, since the error of a sum does not shrink when its terms cancel.
struct Tolerance {
  double relative = 0;
  double typical = 0;
};

// Names the first element that is too far off. A NaN or an infinity matches
// only its like. With `rounded`, it may also be off by `relative` of its
// counterpart there.
absl::Status Compare(const Array& actual, const Array& expected,
                     Tolerance tolerance, const Array* rounded = nullptr);

}  // namespace shardwright::conformance

#endif  // SHARDWRIGHT_CONFORMANCE_ARRAY_H_
