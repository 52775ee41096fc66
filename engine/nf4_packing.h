// Packs weights into NF4 on the host, and reads them back. ir/nf4.h describes
// the format. Words travel as floats here, like all other state, and are only
// ever copied.

#ifndef SHARDWRIGHT_ENGINE_NF4_PACKING_H_
#define SHARDWRIGHT_ENGINE_NF4_PACKING_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/nf4.h"

namespace shardwright::nf4 {

// Fills `values` with a tensor's elements, or words, from `offset` on.
using Reader =
    std::function<absl::Status(int64_t offset, std::span<float> values)>;

// Returns the packed words. It works on all cores, and each thread reads small
// pieces for itself, except that a transposed matrix is read whole. The result
// does not depend on the number of cores. A value that is not finite is
// refused, as it would spoil every scale.
absl::StatusOr<std::vector<float>> Pack(const Matrix& matrix,
                                        const Reader& elements);

// The same for a whole row-major matrix in memory.
absl::StatusOr<std::vector<float>> Pack(const Matrix& matrix,
                                        std::span<const float> values);

// Widens the row-major matrix's elements from `offset` on. It reads only the
// groups that hold them, which for a transposed matrix are all.
absl::Status Unpack(const Matrix& matrix, const Reader& words, int64_t offset,
                    std::span<float> values);

// Replaces a whole row-major matrix by the values that a run in NF4 computes
// with.
absl::Status Round(const Matrix& matrix, std::span<float> values);

}  // namespace shardwright::nf4

#endif  // SHARDWRIGHT_ENGINE_NF4_PACKING_H_
