#ifndef SHARDWRIGHT_BASE_INTEGER_H_
#define SHARDWRIGHT_BASE_INTEGER_H_

#include <cstdint>

namespace shardwright {

// For a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) {
  return (a / b) + (a % b == 0 ? 0 : 1);
}

constexpr int64_t RoundUp(int64_t a, int64_t multiple) {
  return CeilDiv(a, multiple) * multiple;
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_INTEGER_H_
