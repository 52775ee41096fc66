// Takes a user's batch to the ranks' executors.

#ifndef SHARDWRIGHT_ENGINE_FEED_H_
#define SHARDWRIGHT_ENGINE_FEED_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "shardwright/engine/trace.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/nn/batch.h"
#include "shardwright/runtime/executor.h"

namespace shardwright {

struct BatchSize {
  int64_t samples = 0;
  int64_t targets = 0;
};

// Checks the names, types, sizes and indices of a batch's columns.
absl::StatusOr<BatchSize> CheckBatch(const BatchSpec& spec, const Batch& batch);

// The samples of a checked batch that one run takes, and how it divides them
// among ranks and micro-steps. In micro-step m, the ranks of the mesh's b-th
// batch get `micro_batch` consecutive samples, beginning with sample
// begin + (m * batches + b) * micro_batch.
struct BatchAssignment {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t micro_batch = 1;
  int64_t micro_steps = 1;
  Mesh mesh;
  float sample_weight = 1;
  // The seed and the step key the random ops, such as dropout.
  uint64_t seed = 0;
  int64_t step = 0;
  // The number of the update, from 1. With the seed it keys stochastic
  // rounding.
  int64_t update = 1;
};

// Writes one rank's inputs. Rows past the end repeat a real sample, which keeps
// the model's arithmetic finite, and have no weight.
void Feed(const BatchSpec& spec, const Batch& batch,
          const BatchAssignment& assignment, int rank, Executor& executor);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_FEED_H_
