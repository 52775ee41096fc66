// For tests that run programs written in the text form.

#ifndef SHARDWRIGHT_TESTS_RUNTIME_PROGRAMS_H_
#define SHARDWRIGHT_TESTS_RUNTIME_PROGRAMS_H_

#include <string_view>
#include <vector>

#include "shardwright/ir/program.h"
#include "shardwright/runtime/backend.h"

namespace shardwright::testing {

// Assigns buffers, derives events and verifies.
Program Compile(std::string_view text, bool poison = false);

// Connected CPU ranks whose streams stall at random.
std::vector<Backend> JitterBackends(int count);

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_RUNTIME_PROGRAMS_H_
