#ifndef SHARDWRIGHT_TESTS_PASSES_CHECK_REWRITE_H_
#define SHARDWRIGHT_TESTS_PASSES_CHECK_REWRITE_H_

#include <string_view>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/text.h"
#include "shardwright/ir/verifier.h"
#include "shardwright/passes/pass.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {

// Checks that the pass turns one text into the other, and says whether it did.
inline void CheckRewrite(const Pass& pass, const PassContext& context,
                         std::string_view before, std::string_view after) {
  Graph graph = testing::Must(ParseGraph(before));
  const bool changed = testing::Must(pass.run(graph, context));
  testing::Must(VerifyGraph(graph));
  CHECK(ToText(graph) == ToText(testing::Must(ParseGraph(after))));
  CHECK(changed == (before != after));
}

inline void CheckUnchanged(const Pass& pass, const PassContext& context,
                           std::string_view text) {
  CheckRewrite(pass, context, text, text);
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_TESTS_PASSES_CHECK_REWRITE_H_
