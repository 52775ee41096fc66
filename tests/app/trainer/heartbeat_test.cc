#include "shardwright/app/trainer/heartbeat.h"

#include <chrono>
#include <cstdlib>
#include <sstream>
#include <string>

#include "catch2/catch_test_macros.hpp"

namespace shardwright::trainer {
namespace {

// Returns what is said of work that ends at once. A line that is due after no
// time always comes, and one that is due after a day never does.
std::string Heard(std::chrono::seconds first) {
  std::ostringstream out;
  {
    const Heartbeat heartbeat("Planning", out, first);
  }
  return out.str();
}

TEST_CASE("work is reported only once a line is due") {
  CHECK(Heard(std::chrono::hours(24)).empty());
  CHECK(Heard(std::chrono::seconds(0)).starts_with("Planning: 0 s so far\n"));
}

TEST_CASE("only the first of a launcher's processes reports its work") {
  setenv("WORLD_SIZE", "2", 1);
  setenv("RANK", "0", 1);
  CHECK(!Heard(std::chrono::seconds(0)).empty());
  setenv("RANK", "1", 1);
  CHECK(Heard(std::chrono::seconds(0)).empty());
  unsetenv("RANK");
  unsetenv("WORLD_SIZE");
}

}  // namespace
}  // namespace shardwright::trainer
