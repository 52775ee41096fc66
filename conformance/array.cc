#include "shardwright/conformance/array.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"

namespace shardwright::conformance {
namespace {

double MedianMagnitude(const Array& array) {
  std::vector<double> sizes;
  for (const double value : array.values) {
    if (std::isnormal(value)) sizes.push_back(std::abs(value));
  }
  if (sizes.empty()) return 0;
  double* middle = sizes.data() + ((sizes.size() - 1) / 2);
  std::nth_element(sizes.data(), middle, sizes.data() + sizes.size());
  return *middle;
}

}  // namespace

Array Zeros(const TensorType& type) {
  return {type, std::vector<double>(type.elements())};
}

void Encode(const Array& array, std::byte* bytes) {
  for (int64_t i = 0; i < array.size(); ++i) {
    if (array.type.dtype == DType::kI32) {
      reinterpret_cast<int32_t*>(bytes)[i] = static_cast<int32_t>(array[i]);
    } else if (array.type.dtype == DType::kF32) {
      reinterpret_cast<float*>(bytes)[i] = static_cast<float>(array[i]);
    } else if (IsFloat8(array.type.dtype)) {
      bytes[i] =
          std::byte{ToFloat8(array.type.dtype, static_cast<float>(array[i]))};
    } else {
      reinterpret_cast<uint16_t*>(bytes)[i] =
          Narrow(array.type.dtype, static_cast<float>(array[i]));
    }
  }
}

Array Decode(const TensorType& type, const std::byte* bytes) {
  Array array = Zeros(type);
  for (int64_t i = 0; i < array.size(); ++i) {
    if (type.dtype == DType::kI32) {
      array[i] = reinterpret_cast<const int32_t*>(bytes)[i];
    } else if (type.dtype == DType::kF32) {
      array[i] = reinterpret_cast<const float*>(bytes)[i];
    } else if (IsFloat8(type.dtype)) {
      array[i] = FromFloat8(type.dtype, std::to_integer<uint8_t>(bytes[i]));
    } else {
      array[i] = Widen(type.dtype, reinterpret_cast<const uint16_t*>(bytes)[i]);
    }
  }
  return array;
}

Array Rounded(const Array& array) {
  std::vector<std::byte> bytes(array.type.bytes());
  Encode(array, bytes.data());
  return Decode(array.type, bytes.data());
}

absl::Status Compare(const Array& actual, const Array& expected,
                     Tolerance tolerance, const Array* rounded) {
  if (actual.type != expected.type) {
    return Internal("it is ", ToString(actual.type), ", not ",
                    ToString(expected.type));
  }
  const double floor = tolerance.typical == 0
                           ? 0
                           : tolerance.typical * MedianMagnitude(expected);
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double e = expected[i];
    if (a == e || (std::isnan(a) && std::isnan(e))) continue;
    double allowed = floor + (tolerance.relative * std::abs(e));
    if (rounded != nullptr)
      allowed += tolerance.relative * std::abs((*rounded)[i]);
    // f16 has a short range: evenly spaced below 2^-14, and none from 65520.
    if (actual.type.dtype == DType::kF16 && tolerance.relative > 0) {
      if (std::abs(e) >= 65520 && a == std::copysign(INFINITY, e)) continue;
      allowed = std::max(allowed, tolerance.relative * 0x1p-14);
    }
    if (std::isfinite(e) && std::abs(a - e) <= allowed) continue;
    return Internal(
        absl::StrFormat("element %d of %s is %.9g, not %.9g +- %.2g", i,
                        ToString(actual.type), a, e, allowed));
  }
  return absl::OkStatus();
}

}  // namespace shardwright::conformance
