// Chooses the matmuls that precision.matmul=fp8 applies to.

#ifndef SHARDWRIGHT_ENGINE_FP8_MATMULS_H_
#define SHARDWRIGHT_ENGINE_FP8_MATMULS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "shardwright/engine/trace.h"
#include "shardwright/nn/model.h"

namespace shardwright {

// Returns a tracer whose traces give fp8 formats to each matmul by one of
// FindHiddenMatrices, if both of its sizes are multiples of 16. Finding none is
// an error. It looks at traces of `samples` samples.
absl::StatusOr<Tracer> WithFp8Matmuls(const nn::Model& model, Tracer tracer,
                                      int64_t samples);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_FP8_MATMULS_H_
