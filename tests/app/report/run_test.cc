#include <string>

#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/app/report/step_trace.h"
#include "shardwright/app/report/tensorboard.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

// Two ranks multiply twice, and gather once.
Timeline TwoRanks() {
  return {{{"matmul", {.module = "a\"\xff"}, 0.1},
           {"all_gather", {.stream = StreamId::kGather}, 0.4}},
          {{0, 0, 0, 0, 0.25},
           {0, 0, 1, 0.5, 1},
           {1, 0, 0, 0, 0.4},
           {0, 1, 0, 0, 0.125},
           {0, 1, 1, 0.5, 0.625},
           {1, 1, 0, 0, 0.4}}};
}

TEST_CASE("the table has the means over the ranks") {
  CHECK(report::ToOpTable(TwoRanks()) ==
        "A step of 1.00 s               calls    measured   predicted   ratio  "
        " of step\n"
        "compute stream                     2      500 ms      200 ms    2.50  "
        "   50.0%\n"
        "  matmul                           2      500 ms      200 ms    2.50  "
        "   50.0%\n"
        "gather stream                      1      400 ms      400 ms    1.00  "
        "   40.0%\n"
        "  all_gather                       1      400 ms      400 ms    1.00  "
        "   40.0%\n");
}

TEST_CASE("a trace is JSON, with a thread for each stream of each rank") {
  const nlohmann::json events =
      nlohmann::json::parse(report::ToTraceEvents(TwoRanks()))["traceEvents"];
  std::string outline;
  for (const nlohmann::json& event : events) {
    outline += event["ph"] == "M"
                   ? event["args"]["name"].get<std::string>() + ": "
                   : event["ts"].dump() + "+" + event["dur"].dump() + " ";
  }
  CHECK(outline ==
        "rank 0: compute: 0+250000 500000+500000 gather: 0+400000 rank 1: "
        "compute: 0+125000 500000+125000 gather: 0+400000 ");
}

TEST_CASE("an event file has the bytes that TensorBoard reads") {
  const Scratch folder;
  folder.Write("notes.txt", "mine");
  Must(report::EventFile::Create(folder.path(), 0));
  Must(Must(report::EventFile::Create(folder.path(), 0))
           .Append(300, {{"x", 1.5}}));
  REQUIRE(folder.List().size() == 2);
  const std::string bytes = folder.Read(folder.List()[0]);
  // Every event file begins with the length 24 and its checksum.
  CHECK(bytes.substr(0, 12) ==
        std::string("\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22", 12));
  // Step 300, and a summary of one value: the tag "x", and the float 1.5.
  CHECK(
      bytes.substr(bytes.size() - 19, 15) ==
      std::string("\x10\xac\x02\x2a\x0a\x0a\x08\x0a\x01x\x15\0\0\xc0\x3f", 15));

  Must(report::EventFile::Create(folder.path(), 300));
  CHECK(folder.List().size() == 3);
}

}  // namespace
}  // namespace shardwright::testing
