#ifndef SHARDWRIGHT_TESTS_ENGINE_SLICING_H_
#define SHARDWRIGHT_TESTS_ENGINE_SLICING_H_

#include "shardwright/engine/options.h"

namespace shardwright::testing {

// Returns options that recompute every block and run it in up to three slices,
// though a test's samples are too short for the planner to choose that.
// Compiling a training step then fails unless both of its passes were sliced.
EngineOptions Sliced(EngineOptions options);

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_ENGINE_SLICING_H_
