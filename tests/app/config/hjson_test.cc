#include "shardwright/app/config/import/hjson.h"

#include <string>
#include <string_view>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/engine/schema/values.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::config {
namespace {

using testing::CheckRefused;
using testing::Must;

absl::Status Check(std::string_view text) {
  return ParseHjson(text, {"ds.json"}).status();
}
std::string AsJson(std::string_view text) {
  return Must(ToJson(Must(ParseHjson(text, {"ds.json"}))));
}

TEST_CASE("Hjson, as people write it, is the same as plain JSON") {
  const std::string plain =
      R"({"a": 500000000, "b": {"c": [1, 0.5], "d": "/x/#y"}, "e.f": true, "g": null})";
  CHECK(AsJson(plain) == plain);
  CHECK(AsJson(R"(// A comment.
    {
      a: 5e8  # Another.
      /* One of
         two lines. */
      'b' : {c: [1
                 0.5,],
             d: /x/#y
      },
      "e.f": True, "g": None,
    })") == plain);
  CHECK(AsJson("a: 5e8\r\nb: {c: [1, 0.5], d: "
               "'''/x/#y'''}\r\ne.f:\ttrue/**/\r\ng: null") == plain);
  CHECK(AsJson(R"({"a": "\u00e9\ud83d\ude00\\\"", b: 'it\'s "so"'})") ==
        R"({"a": "é😀\\\"", "b": "it's \"so\""})");
}

TEST_CASE("a mistake in Hjson gets its line and its cause") {
  CheckRefused(Check("{a: 1,\n\n a: 2}"),
               {"ds.json:3", "duplicate key 'a'", "ds.json:1"});
  CheckRefused(Check("{\nlr: 0,001\n}"), {"ds.json:2", "'lr' has a comma"});
  CheckRefused(Check("{\n\"a\": \"b\n}"),
               {"ds.json:2", "quote is never closed"});
  CheckRefused(Check("{\na: {\nb: [1]\n"), {"ds.json:2", "'}' is missing"});
  CheckRefused(Check("{a: 1}\n}"), {"ds.json:2", "after the last '}'"});
  CheckRefused(Check("{a: ,}"), {"a value is missing"});
  CheckRefused(Check("{\"a\" 1}"), {"expected a ':'"});
  CheckRefused(Check(R"({a: "C:\data"})"), {"backslash"});
  CheckRefused(Check("{“a”: 1}"), {"curly quotes"});
  CheckRefused(Check("/* {}"), {"comment is never closed"});
  CheckRefused(Check(" # Nothing.\n"), {"empty"});
  CheckRefused(Check("a: " + std::string(1 << 20, '[')),
               {"nested more than 16"});
  std::string many = "a: [";
  for (int i = 0; i < 200'000; ++i) many += "1,";
  CheckRefused(Check(many), {"over 100000 values"});
}

}  // namespace
}  // namespace shardwright::config
