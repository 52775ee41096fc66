#ifndef SHARDWRIGHT_KERNELS_CPU_PEAK_H_
#define SHARDWRIGHT_KERNELS_CPU_PEAK_H_

#include "absl/status/statusor.h"
#include "shardwright/ir/dtype.h"

namespace shardwright::cpu {

// The operations a second of one core, at its best in a few matmuls that stay
// in the cache.
absl::StatusOr<double> MeasurePeakFlops(DType dtype);

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_PEAK_H_
