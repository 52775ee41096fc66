#ifndef SHARDWRIGHT_IO_FLOATS_H_
#define SHARDWRIGHT_IO_FLOATS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "shardwright/ir/dtype.h"

namespace shardwright::io {

// These convert between fp32 values and the bytes of a float type.

// In both, `bytes` holds SizeOf(type) little-endian bytes for each value.
void Decode(DType type, std::span<const std::byte> bytes,
            std::span<float> values);
// Rounds to nearest, ties to even. A finite value that would become infinite is
// kOutOfRange.
absl::Status Encode(DType type, std::span<const float> values,
                    std::span<std::byte> bytes);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_FLOATS_H_
