#include <string>
#include <string_view>

#include "catch2/catch_test_macros.hpp"
#include "tests/data/files/reading.h"

namespace shardwright::data {
namespace {

TEST_CASE("a table is read as people save it") {
  const testing::Scratch dir;
  for (const std::string_view table : {
           "id,text\n007,a b\n",
           "id,text\n007,a b",
           "id,text\r007,a b\r",
           "\xEF\xBB\xBF\"id\",\"text\"\r\n\"007\",\"a b\"\r\n",
           "id;text\n007;a b\n",
           "id|text\n007|a b\n",
           "id\ttext\n007\ta b\n",
           "sep=:\r\nid:text\r\n007:a b\r\n",
           "\"sep=;\"\nid;text\n007;a b\n",
           "\n,\n id , \"text\"\n\n  \n,,,\n007,a b,,\n\"\",\n",
           "id,text,,\n007,a b\n",
           "id,text,\n007,a b,\n",
       }) {
    CAPTURE(table);
    CHECK(testing::Must(ReadRows(dir.Write("a.CSV", table))) ==
          Strings{R"({"id":"007","text":"a b"})"});
  }
}

TEST_CASE("rows are numbered as in a spreadsheet") {
  CHECK(NumberedRows("a.csv", ",text\r\n0,\"a\r\nb\"\r\n\r\n1,\r\n") ==
        Strings{R"(2 {"Unnamed: 0":"0","text":"a\u000d\nb"})",
                R"(4 {"Unnamed: 0":"1","text":""})"});
}

TEST_CASE("one column has no separator") {
  CHECK(NumberedRows("a.csv", "text\na, b; c\n\"d, \"\"e\"\"\"\n") ==
        Strings{R"(2 {"text":"a, b; c"})", R"(3 {"text":"d, \"e\""})"});
}

TEST_CASE("a quote in TSV is text if it cannot be quoting") {
  CHECK(NumberedRows("a.tsv", "a\tb, c, d\n\"x\"\t\"Hi\" I said\n\"\t5\"\n") ==
        Strings{R"(2 {"a":"\"x\"","b, c, d":"\"Hi\" I said"})",
                R"(3 {"a":"\"","b, c, d":"5\""})"});
  CheckFileRefused("a.tsv", "a\tb\n1\t\"x\ny\"\n2\t\"cut sh",
                   {"row 3", "never closed"});
}

TEST_CASE("a CSV row may straddle the pieces of a file") {
  for (const size_t edge : {4096 + 5, 256 << 10}) {
    for (size_t length = edge - 16; length < edge; ++length) {
      const std::string cell(length, 'x');
      CHECK((NumberedRows("a.csv", "a,b\r\n1,\"" + cell + "\"\"\"\r\n2,y") ==
             Strings{R"(2 {"a":"1","b":")" + cell + R"(\""})",
                     R"(3 {"a":"2","b":"y"})"}));
    }
  }
}

TEST_CASE("a bad table is refused by its row") {
  CheckFileRefused("a.csv", "a,b\n1,2\n\n1,x, y\n",
                   {"a.csv: row 4", "3 cells, and the header names 2"});
  CheckFileRefused("a.csv", "Report,\na,b\n1,2\n", {"row 2", "no title"});
  CheckFileRefused("a.csv", "a,b\n1,2\n1", {"row 3", "1 cell,", "truncated"});
  CheckFileRefused("a.csv", "a,b\r\n1,2\r\n1,\"x\n2,y\n",
                   {"row 3", "never closed"});
  CheckFileRefused("a.csv", "a,b\n1,\"x\n2,\"y\"\n",
                   {"row 2", "has more after"});
  CheckFileRefused("a.csv", "a,b, a\n1,2,3\n", {"two columns are named \"a\""});
  CheckFileRefused("a.csv", "a" + std::string(20000, ','), {"16384 cells"});
  CheckFileRefused("a.csv", "\xFF\xFEh", {"UTF-16", "save it as UTF-8"});
  CheckFileRefused("a.txt", "id,text\n1,a\n", {"end the name with .csv"});
}

TEST_CASE("older versions see files as they did") {
  const testing::Scratch dir;
  const auto format = [&](std::string_view name, std::string_view content,
                          Version version) {
    return testing::Must(FindFiles(Strings{dir.Write(name, content)}, version))
        .front()
        .format;
  };
  CHECK(format("a.csv", "a,b\n1,2\n", Version::k1) == Format::kText);
  CHECK(format("a.txt", "{\"a\": 1}\n", Version::k1) == Format::kText);
  CHECK(format("a.txt", "{\"a\": 1}\n", Version::k2) == Format::kRows);
  CHECK(format("a.jsonl.csv", "{}\n", Version::k1) == Format::kRows);
  CHECK(format("a.feather", "Prose.\n", Version::k2) == Format::kText);
}

}  // namespace
}  // namespace shardwright::data
