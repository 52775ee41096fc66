// Trains a small model with fp8 matmuls, and compares the run with PyTorch's,
// which make_fp8.py recorded.

#ifndef SHARDWRIGHT_TESTS_PARITY_FP8_H_
#define SHARDWRIGHT_TESTS_PARITY_FP8_H_

#include <cstdint>

#include "shardwright/engine/options.h"

namespace shardwright::parity {

// The recorded run's options, on the CPU. A step has 6 samples of 7 tokens.
EngineOptions Fp8Options(int ranks, int stage, int64_t micro);

// Relative to PyTorch. The last two are in L2, of the worst tensor.
struct Fp8Errors {
  double loss = 0;      // At the worst step.
  double gradient = 0;  // At the first step.
  double update = 0;    // Over all the steps.
};

// `options` may differ from Fp8Options in what must not change the result.
Fp8Errors CompareFp8(const EngineOptions& options);

}  // namespace shardwright::parity

#endif  // SHARDWRIGHT_TESTS_PARITY_FP8_H_
