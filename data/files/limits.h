// What a data file may make us hold or produce. docs/files.md states these.

#ifndef SHARDWRIGHT_DATA_FILES_LIMITS_H_
#define SHARDWRIGHT_DATA_FILES_LIMITS_H_

#include <algorithm>
#include <cstdint>

namespace shardwright::data {

// The text of one row.
inline constexpr int64_t kMaxRowBytes = int64_t{64} << 20;

// What a library may hold to decode a file: a zstd window, a few Parquet pages
// or one Arrow record batch.
inline constexpr int kMaxDecoderBytesLog2 = 31;
inline constexpr int64_t kMaxDecoderBytes = int64_t{1} << kMaxDecoderBytesLog2;

// Text shrinks about 4 times, and token ids with much padding 100 times.
inline constexpr int64_t kMaxExpansion = 500;

// The most that `stored` bytes of a file may yield. Any ratio is harmless while
// the yield is small.
constexpr int64_t MaxYield(int64_t stored) {
  return std::max(int64_t{256} << 20, stored * kMaxExpansion);
}

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_LIMITS_H_
