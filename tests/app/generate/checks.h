// Generation with the models of tests/parity/fixture/, on any device.

#ifndef SHARDWRIGHT_TESTS_APP_GENERATE_CHECKS_H_
#define SHARDWRIGHT_TESTS_APP_GENERATE_CHECKS_H_

#include <cstdint>
#include <span>
#include <string>

#include "shardwright/app/generate/generator.h"

namespace shardwright::generate {

// The family's model has a vocabulary of 53, and all but "tied" 32 positions.
absl::StatusOr<Generator> CompileFixture(const std::string& family,
                                         const GeneratorOptions& options);

// A text with no short period.
Tokens SomeTokens(int64_t count, int32_t first = 1);

// Checks that no score is off by more than `tolerance` of the largest.
void CheckSameScores(std::span<const float> ours, std::span<const float> theirs,
                     double tolerance = 1e-5);

// Checks the greedy tokens against those that transformers gave, for a prompt
// that is in a batch with a shorter and a longer one, and checks the scores of
// each text against those of the CPU without a cache.
void CheckFamily(const std::string& family, DeviceKind device, int64_t tokens);

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_TESTS_APP_GENERATE_CHECKS_H_
