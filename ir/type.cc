#include "shardwright/ir/type.h"

#include <functional>
#include <numeric>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"

namespace shardwright {

std::string_view Name(DType dtype) { return TraitsOf(dtype).name; }

std::optional<DType> ParseDType(std::string_view name) {
  for (const DType dtype : kDTypes) {
    if (Name(dtype) == name) return dtype;
  }
  for (const DType dtype : kFloat8Types) {
    if (Name(dtype) == name) return dtype;
  }
  return std::nullopt;
}

int64_t Elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies<>());
}

absl::Status CheckShape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("shape ", ToString(shape), " has more than ", kMaxRank,
                   " axes");
  }
  int64_t room = int64_t{1} << 44;
  for (const int64_t size : shape) {
    if (size < 1) {
      return Invalid("shape ", ToString(shape), " has a size below 1");
    }
    if (size > room) {
      return Invalid("shape ", ToString(shape), " has more than 2^44 elements");
    }
    room /= size;
  }
  return absl::OkStatus();
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ","), "]");
}

std::string ToString(const TensorType& type) {
  return absl::StrCat(Name(type.dtype), ToString(type.shape));
}

}  // namespace shardwright
