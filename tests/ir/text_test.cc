#include "shardwright/ir/text.h"

#include <string>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/verifier.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::CheckRefused;
using testing::Must;

constexpr std::string_view kTwoInputs = R"(
  %a = input {name="a"} : f32[4]
  %b = input {name="b"} : f32[4]
)";

absl::StatusOr<Graph> Parse(std::string_view rest) {
  return ParseGraph(std::string(kTwoInputs).append(rest));
}

std::string Objection(std::string_view rest) {
  return std::string(VerifyGraph(Must(Parse(rest))).message());
}

TEST_CASE("the text form is what its header shows") {
  const std::string text =
      "%0 = input {name=\"x\"} : f32[4,8]\n"
      "%1 = parameter {name=\"w\", trainable=false} : f32[8]\n"
      "%2, %3 = norm %0, %1 {epsilon=1e-06} : f32[4,8], f32[4,2] "
      "@{stream=gather, phase=backward, module=\"ln\", location=\"a.cc:3\"}\n"
      "update:\n"
      "report %2 {name=\"y\"}\n";
  const Graph graph = Must(ParseGraph(text));
  CHECK(ToText(graph) == text);
  CHECK(graph.nodes()[2].attributes.Float("epsilon") == 1e-6);
  CHECK(graph.nodes()[2].metadata.stream == StreamId::kGather);
  CHECK(graph.nodes()[3].metadata.section == Section::kUpdate);
}

TEST_CASE("awkward names and numbers survive a round trip") {
  GraphBuilder builder;
  builder.metadata().module = "a \"b\" // c\\\n\xc3\xa9, }";
  const Tensor x = builder.Input("%x = {", {DType::kI32, {}});
  const Tensor table = RotaryTable(x, {0.1, 1.0 / 3, 1e-300, -0.0});
  builder.Report("y", Transpose(table * (1.0 / 0.0), {0}) + 5e-324);
  const Graph graph = Must(builder.Finish());
  CHECK(Must(ParseGraph(ToText(graph))) == graph);
}

TEST_CASE("bad text is refused with its line") {
  CheckRefused(Parse("%c = plus %a, %b").status(), {"line 4", "op 'plus'"});
  CheckRefused(Parse("%c = add %a, %z").status(), {"%z is not defined"});
  CheckRefused(Parse("%a = exp %b").status(), {"%a is defined twice"});
  CheckRefused(Parse("%c = add %a").status(), {"takes 2 operands, not 1"});
  CheckRefused(Parse("%c, %d = exp %a").status(), {"has 1 results"});
  CheckRefused(Parse("%c = exp %a : f32[5]").status(), {"gives f32[4]"});
  CheckRefused(Parse("%c = cast %a").status(), {"needs a result type"});
  CheckRefused(Parse("%c = cast %a : f64[4]").status(), {"'f64'"});
  CheckRefused(Parse("%c = sum %a").status(), {"needs the attribute 'axis'"});
  CheckRefused(Parse("%c = sum %a {axis=0.5}").status(), {"expected '}'"});
  CheckRefused(Parse("%c = exp %a {axis=0}").status(), {"no attribute 'axis'"});
  CheckRefused(Parse("report %a {name=\"x").status(), {"not closed"});
  CheckRefused(Parse("%c = exp %a %b").status(), {"the end of the line"});
}

TEST_CASE("no prefix of a good text crashes the parser") {
  const std::string line =
      R"(%c = transpose %a {permutation=[0]} : f32[4] @{module="a\"b"})";
  int refused = 0;
  for (size_t size = 1; size < line.size(); ++size) {
    if (!Parse(line.substr(0, size)).ok()) ++refused;
  }
  // It can end, with or without a space, after the attributes or the type.
  CHECK(refused == std::ssize(line) - 1 - 4);
}

TEST_CASE("the verifier objects to reading what was overwritten") {
  CHECK(Objection("%c = accumulate %a, %b\n%d = exp %c").empty());
  CHECK(Objection("%c = accumulate %a, %b\n%d = exp %a") ==
        "exp: reads %0 after it was overwritten");
  CHECK(Objection(R"(%v = view %a : f32[2,2]
                     %c = accumulate %a, %b
                     %d = exp %v)") ==
        "exp: reads %2 after it was overwritten");
  CHECK(Objection("%c = accumulate %a, %a") ==
        "accumulate: overwrites %0 while it reads %0");
}

TEST_CASE("writing over a view spoils only what overlaps it") {
  const std::string start = R"(%low = view %a : f32[2]
                               %x = view %b : f32[2]
                               %c = accumulate %low, %x
                            )";
  CHECK(Objection(start + "%v = view %a {offset=2} : f32[2]\n%d = exp %v")
            .empty());
  CHECK(Objection(start + "%v = view %a {offset=1} : f32[2]\n%d = exp %v") ==
        "exp: reads %5 after it was overwritten");
  CHECK(Objection(start + "%d = exp %a") ==
        "exp: reads %0 after it was overwritten");
}

TEST_CASE("only an in-place update can leave the middle section") {
  CHECK(
      Objection("middle:\n%c = accumulate %a, %b\nlast:\n%d = exp %c").empty());
  CHECK(Objection("middle:\n%c = add %a, %b\nlast:\n%d = exp %c") ==
        "exp: reads %2 from the middle section, which may never run");
  CHECK(Objection("middle:\n%c = exp %a") ==
        "the graph ends in the middle section");
  CHECK(Objection("last:\n%c = exp %a\nfirst:\n%d = exp %a") ==
        "exp: section first cannot follow section last");
}

TEST_CASE("the verifier checks a graph that was put together by hand") {
  Graph graph = Must(Parse(""));
  SECTION("order") {
    graph.Append({.op = FindOp("exp"), .inputs = {2}}, {graph.type(0)});
    CHECK(VerifyGraph(graph).message() == "exp: uses %2 before its definition");
  }
  SECTION("types") {
    graph.Append({.op = FindOp("exp"), .inputs = {0}}, {{DType::kBF16, {4}}});
    CHECK(VerifyGraph(graph).message() ==
          "exp: does not have the result types of its definition");
  }
  SECTION("attributes") {
    graph.Append(
        {.op = FindOp("sum"), .inputs = {0}, .attributes = {{"axis", 0.0}}},
        {{DType::kF32, {1}}});
    CHECK(VerifyGraph(graph).message() ==
          "sum: attribute 'axis' must be an integer");
  }
}

}  // namespace
}  // namespace shardwright
