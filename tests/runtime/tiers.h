// Checks of the three tiers that hold on every device.

#ifndef SHARDWRIGHT_TESTS_RUNTIME_TIERS_H_
#define SHARDWRIGHT_TESTS_RUNTIME_TIERS_H_

#include "shardwright/runtime/backend.h"

namespace shardwright::testing {

// Each takes the backend of a lone rank.
void CheckEveryRoute(const Backend& backend);
void CheckThrottles(const Backend& backend);
void CheckTruncationFailsTheStep(const Backend& backend);

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_RUNTIME_TIERS_H_
