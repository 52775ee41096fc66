#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/train/cli/subprocess.h"

namespace shardwright::testing {
namespace {

Outcome Spirals(const std::string& assignment) {
  return RunProgram("examples/spirals",
                    {"examples/spirals.yaml", "device=cpu", assignment});
}

TEST_CASE("the classifier learns") {
  for (const char* precision :
       {"precision.compute=fp32", "precision.compute=bf16"}) {
    const Outcome outcome = Spirals(precision);
    INFO(outcome.err << outcome.out);
    REQUIRE(outcome.status == 0);
    const std::vector<std::string> words = absl::StrSplit(outcome.out, ' ');
    // Guessing among three arms gives ln 3, which is 1.0986.
    CHECK(std::stod(words.at(2)) > 1);
    CHECK(std::stod(words.at(4)) < 0.05);
  }
}

TEST_CASE("a key that the program would ignore is refused") {
  const Outcome outcome = Spirals("data.train=points.txt");
  CHECK(outcome.status == 1);
  CHECK(absl::StrContains(outcome.err, "'data' is for `shardwright train`"));
}

}  // namespace
}  // namespace shardwright::testing
