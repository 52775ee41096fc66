#include <string>

#include "catch2/catch_test_macros.hpp"
#include "tests/data/files/reading.h"

namespace shardwright::data {
namespace {

TEST_CASE("lines are counted whatever their endings") {
  CHECK(
      NumberedRows("a.jsonl", "\xEF\xBB\xBF{}\r\n \n\r{1}\r\xEF\xBB\xBF{2}") ==
      Strings{"1 {}", "4 {1}", "5 {2}"});
  CHECK(NumberedRows("a.jsonl", "[{}, {}]\n[{}]\n") ==
        Strings{"1 [{}, {}]", "2 [{}]"});
  CHECK(NumberedRows("a.jsonl", "{\"a\": 1\n{}\n") ==
        Strings{"1 {\"a\": 1", "2 {}"});
}

TEST_CASE("arrays and objects are split in any layout") {
  CHECK(
      NumberedRows("a.json", R"([{"a": "]}\"\\"},{"b": [{}]}, 7, "x,"])") ==
      Strings{R"(1 {"a": "]}\"\\"})", R"(2 {"b": [{}]})", "3 7", R"(4 "x,")"});
  CHECK(NumberedRows("a.json", "\xEF\xBB\xBF[\r\n {},\r\n {}\r\n]\r\n[{}]") ==
        Strings{"1 {}", "2 {}", "3 {}"});
  CHECK(NumberedRows("a.jsonl", "{\n \"a\": 1\n}\n{\n}\n") ==
        Strings{"1 {\n \"a\": 1\n}", "2 {\n}"});
  CHECK(NumberedRows("a.json", "[]").empty());
}

TEST_CASE("a JSON row may straddle the pieces of a file") {
  // One of these lengths puts the edge of a piece at each place in the rest.
  for (size_t length = (256 << 10) - 12; length < (256 << 10); ++length) {
    const std::string row = "{\"" + std::string(length, 'a') + R"(\"":1})";
    CHECK((NumberedRows("a.json", "[" + row + ",{}]") ==
           Strings{"1 " + row, "2 {}"}));
    CHECK((NumberedRows("a.jsonl", row + "\r\n{}") ==
           Strings{"1 " + row, "2 {}"}));
  }
}

TEST_CASE("a broken array is refused by its row") {
  CheckFileRefused("a.json", "[{}, {} {}]", {"row 2", "',' or ']' must be"});
  CheckFileRefused("a.json", "[{},, {}]", {"row 1", "a row must be"});
  CheckFileRefused("a.json", "[{}, {\"a", {"row 2", "ends inside this row"});
  CheckFileRefused("a.json", "[{}, {}", {"row 2", "closing ']'"});
  CheckFileRefused("a.json", "[\n{}] x", {"'x' after this row"});
}

}  // namespace
}  // namespace shardwright::data
