#ifndef SHARDWRIGHT_KERNELS_CPU_SIMD_FLOATS_H_
#define SHARDWRIGHT_KERNELS_CPU_SIMD_FLOATS_H_

#include <cstddef>
#include <cstdint>

#include "shardwright/base/bfloat16.h"

namespace shardwright::cpu {

// A pointer to f32 or bf16 elements, which are read and written as fp32. One
// loop serves both types: the branch on the type is always predicted, and costs
// far less than the memory access behind it.
class Floats {
 public:
  Floats() = default;
  Floats(void* data, bool narrow) : data_(data), narrow_(narrow) {}
  Floats(float* data) : data_(data) {}  // NOLINT(google-explicit-constructor)

  // Whether the elements are bf16.
  bool narrow() const { return narrow_; }
  void* data() const { return data_; }
  float* f32() const { return static_cast<float*>(data_); }
  uint16_t* bf16() const { return static_cast<uint16_t*>(data_); }

  Floats operator+(int64_t elements) const {
    return {static_cast<std::byte*>(data_) + (elements * (narrow_ ? 2 : 4)),
            narrow_};
  }

  float Get(int64_t i) const {
    return narrow_ ? BFloat16ToFloat(bf16()[i]) : f32()[i];
  }

  void Set(int64_t i, float value) const {
    if (narrow_) {
      bf16()[i] = FloatToBFloat16(value);
    } else {
      f32()[i] = value;
    }
  }

 private:
  void* data_ = nullptr;
  bool narrow_ = false;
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
