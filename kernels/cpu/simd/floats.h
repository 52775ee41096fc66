#ifndef SHARDWRIGHT_KERNELS_CPU_SIMD_FLOATS_H_
#define SHARDWRIGHT_KERNELS_CPU_SIMD_FLOATS_H_

#include <cstddef>
#include <cstdint>

#include "shardwright/ir/dtype.h"

namespace shardwright::cpu {

// A pointer to floats of any type, which are read and written as fp32. One
// loop serves them all: the branch on the type is always predicted, and costs
// far less than the memory access behind it.
class Floats {
 public:
  Floats() = default;
  Floats(void* data, DType dtype) : data_(data), dtype_(dtype) {}
  Floats(float* data) : data_(data) {}  // NOLINT(google-explicit-constructor)

  DType dtype() const { return dtype_; }
  bool narrow() const { return dtype_ != DType::kF32; }
  void* data() const { return data_; }
  float* f32() const { return static_cast<float*>(data_); }
  uint16_t* halves() const { return static_cast<uint16_t*>(data_); }

  Floats operator+(int64_t elements) const {
    return {static_cast<std::byte*>(data_) + (elements * (narrow() ? 2 : 4)),
            dtype_};
  }

  float Get(int64_t i) const {
    return narrow() ? Widen(dtype_, halves()[i]) : f32()[i];
  }

  void Set(int64_t i, float value) const {
    if (narrow()) {
      halves()[i] = Narrow(dtype_, value);
    } else {
      f32()[i] = value;
    }
  }

 private:
  void* data_ = nullptr;
  DType dtype_ = DType::kF32;
};

// Rows of elements, each `stride` elements after the one before.
struct Rows {
  Floats first;
  int64_t stride = 0;

  Floats operator[](int64_t row) const { return first + (row * stride); }
  // The part that begins at this row and column.
  Rows From(int64_t row, int64_t column = 0) const {
    return {(*this)[row] + column, stride};
  }
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_SIMD_FLOATS_H_
