#include "shardwright/data/jinja/template.h"

#include <cstddef>
#include <fstream>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/base/status.h"
#include "shardwright/tests/readers/mutator.h"

namespace shardwright::jinja {
namespace {

using absl::StatusCode;

constexpr Limits kSmall = {
    .steps = 200'000, .memory_bytes = 1 << 20, .output_bytes = 1 << 16};

// The variables, and then each template with what Jinja2 made of it.
std::vector<Json> Fixture() {
  std::ifstream file("tests/data/jinja/expected.jsonl");
  std::vector<Json> rows;
  for (std::string line; std::getline(file, line);)
    rows.push_back(Json::parse(line));
  REQUIRE(rows.size() > 150);
  return rows;
}

absl::StatusOr<Rendering> Render(std::string_view source,
                                 const Json& variables = Json::object(),
                                 const Limits& limits = {}) {
  SW_ASSIGN_OR_RETURN(const Template parsed, Template::Parse(source, "t"));
  return parsed.Render(
      variables,
      {.now = absl::CivilSecond(2024, 3, 5, 14, 7, 9), .limits = limits});
}

std::string TextOf(const absl::StatusOr<Rendering>& result) {
  return result.ok() ? result->text : result.status().ToString();
}

std::string Times(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

void CheckPassesLimit(const std::string& source, std::string_view unit,
                      const Limits& limits = kSmall) {
  const absl::Status status = Render(source, Json::object(), limits).status();
  CAPTURE(source.substr(0, 200), status.ToString());
  CHECK(status.code() == StatusCode::kResourceExhausted);
  CHECK(status.message().ends_with(unit));
}

TEST_CASE(
    "a template gives Jinja2's text, or is refused as Jinja2 refuses it") {
  const std::vector<Json> rows = Fixture();
  for (size_t i = 1; i < rows.size(); ++i) {
    const std::string source = rows[i][0];
    CAPTURE(source);
    const absl::StatusOr<Rendering> result = Render(source, rows[0]);
    if (rows[i][1].is_null()) {
      CAPTURE(TextOf(result));
      CHECK(result.status().code() == StatusCode::kInvalidArgument);
    } else {
      CHECK(TextOf(result) == rows[i][1].get<std::string>());
    }
  }
}

TEST_CASE("an error gives its cause and its line") {
  CHECK(Render("\n{{ raise_exception('No ' ~ 1) }}").status() ==
        absl::AbortedError("t:2: No 1"));
  CHECK(Render("{# \n #}\r\n{{- 'a\n' +\n user.name }}").status() ==
        Invalid("t:5: 'user' is undefined"));
  CHECK(Render("\n{% for a in b %}\n\n").status() ==
        Invalid("t:2: the tag has no 'endfor'"));
  CHECK(Render("\n\xFF").status() ==
        Invalid("t:2: the template is not valid UTF-8"));
  CHECK(Render("{% macro m() %}\n{{ 'a'|wordwrap }}{% endmacro %}\n{{ m() }}")
            .status() ==
        absl::UnimplementedError("t:2: 'wordwrap' is not supported"));
}

TEST_CASE("what we cannot do exactly is refused") {
  constexpr const char* kEscapedMacro =
      "{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set "
      "ns.m = m %}{% endwith %}{{ ns.m() }}";
  constexpr const char* kEscapedLoop =
      "{% set ns = namespace() %}{% for a in 'ab' if a %}{% set ns.l = loop "
      "%}{% break %}{% endfor %}{{ ns.l.last }}";
  for (const char* source : {
           "{% include 'a' %}",
           "{% import 'a' as a %}",
           "{% extends 'a' %}",
           "{% for a in [] recursive %}{% endfor %}",
           "{{ ''.__class__ }}",
           "{{ 9223372036854775807 + 1 }}",
           "{{ 2 ** 64 }}",
           "{{ 9223372036854775808 }}",
           "{{ [1]|select }}",
           "{{ {'items': 1}.items }}",
           "{{ '%5s' % 'a' }}",
           "{{ '{0.a}'.format(1) }}",
           "{{ 'a'.zfill(3) }}",
           "{{ 1000 is sameas 1000 }}",
           "{{ strftime_now('%s') }}",
           "{% set a %}{% generation %}{% endgeneration %}{% endset %}",
           kEscapedMacro,
           kEscapedLoop,
       }) {
    CAPTURE(source);
    CHECK(Render(source).status().code() == StatusCode::kUnimplemented);
  }
}

TEST_CASE("generation blocks give spans of bytes") {
  const absl::StatusOr<Rendering> result = Render(
      "{% macro m(a) %}<{% generation %}{{ a }}{% endgeneration %}>{% endmacro "
      "%}"
      "é{{ m('ab') }}{% generation %}c{{ m('é') }}{% endgeneration %}d");
  REQUIRE(TextOf(result) == "é<ab>c<é>d");
  CHECK(result->generation == std::vector<Span>{{3, 5}, {6, 11}});
}

TEST_CASE("a template tells what it uses") {
  const Template first = *Template::Parse(
      "{% set a = 1 %}{{ a.documents }} tools {% if b %}{{ strftime_now('%Y') "
      "}}{% endif %}",
      "t");
  CHECK(first.Mentions("b"));
  CHECK(first.reads_clock());
  CHECK_FALSE(first.has_generation_blocks());
  for (const char* name : {"a", "documents", "tools"})
    CHECK_FALSE(first.Mentions(name));
  const Template second =
      *Template::Parse("{% generation %}{% endgeneration %}", "t");
  CHECK(second.has_generation_blocks());
  CHECK_FALSE(second.reads_clock());
}

TEST_CASE("deep or long source is refused") {
  CheckPassesLimit(std::string(kMaxSourceBytes + 1, 'a'), "bytes of source");
  for (const char* opener : {"(", "[", "-", "not ", "f(", "1 if 1 else "}) {
    CheckPassesLimit("{{ " + Times(opener, 5000), "levels of syntax");
  }
  CheckPassesLimit(Times("{% if 1 %}", 5000), "levels of syntax");
  for (const char* link : {".a", "|e", " - 1", "()", " if 1"}) {
    CheckPassesLimit("{{ a" + Times(link, 5000), "levels in one expression");
  }
  CheckPassesLimit("{{ f(" + Times("1, ", 5000), "arguments in one call");
  CHECK(TextOf(Render("{{ 0" + Times(" + 1", 5000) + " }}")) == "5000");
}

TEST_CASE("work, memory and output are limited") {
  const std::string loop = "{% for i in range(1000) %}";
  const std::string big = "{% set big = 'a' * 50000 %}";
  CheckPassesLimit("{% set r = range(1000) %}" + loop +
                       "{% for j in r if false %}{% endfor %}{% endfor %}",
                   "steps");
  for (const char* work :
       {"'b' in big", "big|length", "big.strip('a')", "big.rfind('ab')",
        "big[49999]", "big == big", "-1 in range(9999)"}) {
    CheckPassesLimit(
        absl::StrCat(big, loop, "{% set a = ", work, " %}{% endfor %}"),
        "steps");
  }
  const Limits memory = {.memory_bytes = 1 << 20};
  for (const char* work :
       {"'a' * 2000000", "[1] * 100000", "range(100000)|list",
        "big.replace('a', big)", "big|join(big)", "([big] * 99)|tojson",
        "([big] * 99)|string"}) {
    CheckPassesLimit(absl::StrCat(big, "{% set a = ", work, " %}"),
                     "bytes of memory", memory);
  }
  CheckPassesLimit("{% set ns = namespace(a='a') %}" + loop +
                       "{% set ns.a = ns.a ~ ns.a %}{% endfor %}",
                   "bytes of memory", memory);
  CheckPassesLimit(big + "{{ big }}{{ big }}", "bytes of output");
  CheckPassesLimit("{{ 'ab' * 9223372036854775807 }}", "in one value");
  CheckPassesLimit("{{ range(100001) }}", "items in a range");
}

TEST_CASE("recursion and deep or cyclic values cannot overflow the stack") {
  const auto nest = [](std::string_view wrap, std::string_view use) {
    return absl::StrCat(
        "{% set ns = namespace(a=[1]) %}{% for i in range(50000) %}{% set ns.a "
        "= ",
        wrap, " %}{% endfor %}{{ ", use, " }}");
  };
  for (const std::string& source : {
           std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
           nest("ns", "ns"),
           nest("[ns.a]", "ns.a"),
           nest("[ns.a]", "ns.a|tojson"),
           nest("[ns.a]", "ns.a == ns.a"),
           nest("[ns.a]", "ns.a < ns.a"),
           nest("(ns.a,)", "{ns.a: 1}"),
           nest("ns.a|select", "ns.a|list"),
       }) {
    CheckPassesLimit(source, "levels of nesting", {});
  }
}

TEST_CASE(
    "the limits grow with the variables, and building text piece by piece is "
    "linear") {
  const std::string content(1000, 'a');
  const Json variables = {
      {"messages", std::vector<std::string>(2000, content)}};
  const char* source =
      "{% set ns = namespace(text='') %}{% for m in messages %}{% set ns.text "
      "= ns.text + m %}{% endfor %}{{ ns.text }}";
  // These are the default proportions, at 1/1024 of the size.
  Limits limits = {
      .steps = 1 << 17, .memory_bytes = 256 << 10, .output_bytes = 64 << 10};
  CHECK(Render(source, variables, limits).status().code() ==
        StatusCode::kResourceExhausted);
  limits.input_bytes_per_grant = 8 << 10;
  CHECK(TextOf(Render(source, variables, limits)).size() ==
        2000 * content.size());
}

TEST_CASE("threads share a template") {
  const Template parsed = *Template::Parse(
      "{% set a = 'n' + '=' %}{% set b = a ~ n %}{{ b }}", "t");
  std::vector<int> right(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(right.size());
    for (size_t n = 0; n < right.size(); ++n) {
      threads.emplace_back([&, n] {
        for (int i = 0; i < 500; ++i)
          right[n] += TextOf(parsed.Render({{"n", n}})) == absl::StrCat("n=", n)
                          ? 1
                          : 0;
      });
    }
  }
  CHECK(right == std::vector<int>(4, 500));
}

TEST_CASE("a damaged template renders, or is refused with its line") {
  const std::vector<Json> rows = Fixture();
  testing::Mutator mutator(1);
  int rendered = 0;
  for (int i = 0; i < 20'000; ++i) {
    const std::string source =
        mutator.Mutate(rows[1 + mutator.Below(rows.size() - 1)][0]);
    const absl::Status status = Render(source, rows[0], kSmall).status();
    rendered += status.ok() ? 1 : 0;
    if (!status.ok() && !status.message().starts_with("t:"))
      FAIL(source << " gave " << status);
  }
  // Enough of the damaged templates must get past the parser to test the
  // evaluator.
  CHECK(rendered > 2000);
}

}  // namespace
}  // namespace shardwright::jinja
