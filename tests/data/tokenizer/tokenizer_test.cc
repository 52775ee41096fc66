#include "shardwright/data/tokenizer/tokenizer.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/io/input.h"
#include "shardwright/io/json.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::text {
namespace {

using io::Json;
using testing::CheckRefused;
using testing::Must;
using Ids = std::vector<int32_t>;

constexpr std::array<std::string_view, 4> kStyles = {"gpt2", "smollm2",
                                                     "llama3", "qwen"};

// What `tokenizers` gives; see make_fixture.py.
Json Expected() {
  return Must(io::ReadJsonObject("tests/data/tokenizer/expected.json"));
}

std::string File(std::string_view style) {
  return Must(io::ReadText(
      absl::StrCat("tests/data/tokenizer/fixture/", style, ".json"),
      kMaxTokenizerBytes));
}

// `patch` is a JSON merge patch.
absl::StatusOr<Tokenizer> Parse(std::string_view style,
                                std::string_view patch = "{}") {
  Json json = Must(io::ParseJson(File(style)));
  json.merge_patch(Must(io::ParseJson(patch)));
  return Tokenizer::Parse(json.dump(), "t.json");
}

Tokenizer ParseCase(const Json& entry) {
  return Must(Parse(entry["base"].get<std::string>(), entry["patch"].dump()));
}

absl::StatusOr<Tokenizer> ParseWithPattern(std::string_view pattern) {
  Json json = Must(io::ParseJson(File("llama3")));
  json["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern;
  return Tokenizer::Parse(json.dump(), "t.json");
}

Ids Encode(const Tokenizer& tokenizer, std::string_view text) {
  Ids ids;
  Must(tokenizer.Encode(text, ids));
  return ids;
}

std::string Decode(const Tokenizer& tokenizer, const Ids& ids) {
  std::string text;
  for (const int32_t id : ids) text += tokenizer.Decode(id);
  return text;
}

std::string Repeat(std::string_view text, size_t count) {
  std::string result;
  for (size_t i = 0; i < count; ++i) result += text;
  return result;
}

TEST_CASE("the ids are those of Hugging Face's tokenizers") {
  const Json expected = Expected();
  for (const Json& entry : expected["cases"]) {
    INFO(entry["name"].dump());
    const Tokenizer tokenizer = ParseCase(entry);
    CHECK_FALSE(tokenizer.is_bytes());
    CHECK(tokenizer.size() == entry["size"].get<int64_t>());
    CHECK(std::ranges::equal(tokenizer.prefix(), entry["prefix"].get<Ids>()));
    CHECK(std::ranges::equal(tokenizer.suffix(), entry["suffix"].get<Ids>()));
    for (size_t i = 0; i < expected["texts"].size(); ++i) {
      const auto text = expected["texts"][i].get<std::string>();
      CAPTURE(text);
      CHECK(Encode(tokenizer, text) == entry["ids"][i].get<Ids>());
      Ids ids;
      std::vector<ByteSpan> spans;
      Must(tokenizer.EncodeWithOffsets(text, ids, spans));
      CHECK(ids == entry["ids"][i].get<Ids>());
      CHECK(spans.size() == ids.size());
      CHECK(std::ranges::is_sorted(spans, {}, &ByteSpan::begin));
      CHECK(std::ranges::all_of(spans, [&](ByteSpan span) {
        return span.begin < span.end && span.end <= text.size();
      }));
    }
  }
}

TEST_CASE("the byte tokenizer takes any bytes") {
  const Tokenizer bytes = Tokenizer::Bytes();
  CHECK(bytes.is_bytes());
  CHECK(bytes.size() == 256);
  CHECK(Encode(bytes, std::string_view("a\0\xFF", 3)) == Ids{97, 0, 255});
  CHECK(Decode(bytes, {255, 256, -1, 97}) == "\377a");
  CHECK(bytes.SafeCut("a\xE4") == 2);
  CHECK(bytes.prefix().empty());
  CHECK(bytes.suffix().empty());
  CHECK_FALSE(bytes.Find("a").has_value());
}

TEST_CASE("decoding gives back the bytes") {
  constexpr std::string_view kText =
      "A café\r\n\t渡船 🙂\u00AD<|endoftext|>\x7F";
  for (const std::string_view style : kStyles) {
    CAPTURE(style);
    const Tokenizer tokenizer = Must(Parse(style));
    CHECK(Decode(tokenizer, Encode(tokenizer, kText)) == kText);
    CHECK(Decode(tokenizer, {-1, 512}).empty());
  }
}

TEST_CASE("marks and fallback bytes decode, with the prefix space") {
  const Tokenizer tokenizer = Must(Parse("llama2"));
  const std::string text = "The  ferry\n\t渡船 \u00FE🙃";
  CHECK(Decode(tokenizer, Encode(tokenizer, text)) == " " + text);
  CHECK(tokenizer.marks_start());
  CHECK_FALSE(Must(Parse("gpt2")).marks_start());
}

TEST_CASE("text with no pre-splitting can be cut, and may be long") {
  const Tokenizer tokenizer = Must(Parse("llama2"));
  for (const std::string_view line :
       {"some words ", "word\n", "渡船七点出发。\n"}) {
    const std::string text = Repeat(line, 20'000);
    CHECK(tokenizer.SafeCut(text) + 2 * line.size() >= text.size());
    CHECK((Decode(tokenizer, Encode(tokenizer, text)) == " " + text));
  }
}

TEST_CASE("only added tokens are found by their content") {
  const Tokenizer tokenizer = Must(Parse("smollm2"));
  CHECK(tokenizer.Find("<|im_end|>") == 2);
  CHECK_FALSE(tokenizer.Find("a").has_value());
}

TEST_CASE("spans lead back through NFC, stripping and a prefix space") {
  const auto sources = [](const Tokenizer& tokenizer, std::string_view text) {
    Ids ids;
    std::vector<ByteSpan> spans;
    Must(tokenizer.EncodeWithOffsets(text, ids, spans));
    CHECK(ids == Encode(tokenizer, text));
    std::string joined;
    for (const auto [begin, end] : spans) {
      absl::StrAppend(&joined, text.substr(begin, end - begin), "/");
    }
    return joined;
  };
  CHECK(sources(Tokenizer::Bytes(), "ab") == "a/b/");
  const Tokenizer qwen = Must(Parse("qwen", R"({"added_tokens": [
      {"id": 480, "content": "<B>", "lstrip": true, "rstrip": true,
       "single_word": false, "normalized": false}]})"));
  CHECK(sources(qwen, "1  <B>\nn\u0303 the") ==
        "1/  <B>\n/n\u0303/n\u0303/ the/");
  const Tokenizer spaced =
      Must(Parse("gpt2", R"({"pre_tokenizer": {"add_prefix_space": true}})"));
  CHECK(sources(spaced, "the<|endoftext|>~") == "the/<|endoftext|>/~/~/");
  CHECK(sources(Must(Parse("llama2")), "~ ~</s>\u00FE") ==
        "~/~/ /~/</s>/\u00FE/\xC3/\xBE/");
}

TEST_CASE("special tokens are known, and other files have other identities") {
  const Tokenizer tokenizer = Must(Parse("smollm2"));
  CHECK(tokenizer.IsSpecial(2));
  CHECK_FALSE(tokenizer.IsSpecial(3));
  CHECK(tokenizer.identity().size() == 32);
  CHECK(tokenizer.identity() == Must(Parse("smollm2")).identity());
  CHECK(tokenizer.identity() != Must(Parse("gpt2")).identity());
  CHECK(tokenizer.identity() != Tokenizer::Bytes().identity());
}

TEST_CASE("ids may have gaps") {
  const Tokenizer tokenizer =
      Must(Parse("gpt2", R"({"model": {"vocab": {"~": 2147483647}}})"));
  CHECK(tokenizer.size() == int64_t{1} << 31);
  CHECK(Encode(tokenizer, "~") == Ids{2147483647});
  CHECK(tokenizer.Decode(1000).empty());
}

TEST_CASE("invalid UTF-8 is found and refused") {
  const Tokenizer tokenizer = Must(Parse("qwen"));
  CHECK(FindInvalidUtf8("") == std::string_view::npos);
  CHECK(FindInvalidUtf8("é\uFFFF\U0010FFFF") == std::string_view::npos);
  for (const std::string_view bad :
       {"\x80", "\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80",
        "\xE4\xB8", "\xFF"}) {
    const std::string text = absl::StrCat("ten bytes é", bad);
    CHECK(FindInvalidUtf8(text) == 12);
    Ids ids = {7};
    CheckRefused(tokenizer.Encode(text, ids), {"UTF-8"});
    CHECK(ids == Ids{7});
    // A reader that streams comes to the mistake, too.
    const std::string longer = text + " and more";
    CHECK(FindInvalidUtf8(longer.substr(0, tokenizer.SafeCut(longer))) == 12);
  }
}

TEST_CASE("a safe cut leaves the ids alone, whatever follows") {
  const std::vector<std::string_view> parts = {
      " ",      " ",      "  ",     "\n",     "\r\n",   "\t",
      "the",    "e",      "t",      "n",      "u",      "o",
      "'",      "'ll",    "s",      "1",      "20",     ".",
      ">",      "渡船",   "は",     "。",     "🙂",     "\x04",
      "\u0301", "\u0303", "\u0338", "\u1107", "\u1162", "\u3000",
      "<L>",    "<R>",    "<B>",    "ship",   " zebra", "<|endoftext|>",
      "<s>",    "</s>",   "\u2581"};
  std::mt19937 random(1);
  const Json expected = Expected();
  for (const Json& entry : expected["cases"]) {
    INFO(entry["name"].dump());
    const Tokenizer tokenizer = ParseCase(entry);
    int cuts = 0;
    for (int trial = 0; trial < 150; ++trial) {
      std::string owner;
      for (int i = 0; i < 16; ++i) owner += parts[random() % parts.size()];
      const std::string_view text = owner;
      const Ids whole = Encode(tokenizer, text);
      size_t checked = 0;
      for (size_t seen = 0; seen <= text.size(); ++seen) {
        const size_t cut = tokenizer.SafeCut(text.substr(0, seen));
        if (std::exchange(checked, cut) == cut) continue;
        CAPTURE(text, seen, cut);
        REQUIRE(cut <= seen);
        Ids ids = Encode(tokenizer, text.substr(0, cut));
        Must(cut == 0 ? tokenizer.Encode(text, ids)
                      : tokenizer.EncodeContinuation(text.substr(cut), ids));
        REQUIRE(ids == whole);
        ++cuts;
      }
    }
    CHECK((cuts > 0) == (entry["name"] != "one word"));
  }
}

TEST_CASE("a safe cut is near the end") {
  for (const std::string_view style : kStyles) {
    const Tokenizer tokenizer = Must(Parse(style));
    for (const std::string_view line :
         {"some words ", "word\r\n", "渡船七点出发。", "12,345\n", "배는 ",
          "word<|endoftext|>", "cafe\u0301s "}) {
      CAPTURE(style, line);
      std::string text = Repeat(line, 100);
      text.pop_back();
      CHECK(tokenizer.SafeCut(text) + 2 * line.size() >= text.size());
    }
    CHECK(tokenizer.SafeCut("") == 0);
    CHECK(tokenizer.SafeCut("unbroken") == 0);
  }
}

TEST_CASE("a run of a megabyte is no trouble") {
  constexpr size_t kBytes = size_t{1} << 20;
  const Tokenizer tokenizer = Must(Parse("qwen"));
  for (const std::string_view unit : {"the", " ", "\r\n", "=", "船"}) {
    CAPTURE(unit);
    const std::string text = Repeat(unit, kBytes / unit.size()) + "x";
    CHECK((Decode(tokenizer, Encode(tokenizer, text)) == text));
  }
  // NFC sorts these marks.
  constexpr size_t kPairs = kBytes / 4;
  CHECK((Decode(tokenizer, Encode(tokenizer, Repeat("\u0301\u0323", kPairs))) ==
         Repeat("\u0323", kPairs) + Repeat("\u0301", kPairs)));
  // A repeated group takes stack.
  const Tokenizer grouping = Must(ParseWithPattern("(?:a|bc?)+"));
  const std::string text = Repeat("ab", kBytes / 2);
  CHECK((Decode(grouping, Encode(grouping, text)) == text));
}

TEST_CASE("a pattern that backtracks without end gives an error") {
  const Tokenizer tokenizer = Must(ParseWithPattern("x|(?:a|aa)+[bc]"));
  Ids ids = {7};
  CheckRefused(tokenizer.Encode("x" + Repeat("a", 100), ids), {"cannot split"});
  CHECK(ids == Ids{7});
}

TEST_CASE("threads share tokenizers, and tokenizers share threads") {
  const std::array tokenizers = {Must(Parse("gpt2")), Must(Parse("smollm2"))};
  const std::string text = Repeat("The ferry leaves at 7. ", 200);
  const std::array wanted = {Encode(tokenizers[0], text),
                             Encode(tokenizers[1], text)};
  CHECK(wanted[0] != wanted[1]);
  CHECK(Decode(tokenizers[1], wanted[1]) == text);
  std::array<int, 4> right{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(right.size());
    for (int& count : right) {
      threads.emplace_back([&] {
        for (int i = 0; i < 20; ++i) {
          Ids ids;
          count +=
              tokenizers[i % 2].Encode(text, ids).ok() && ids == wanted[i % 2];
        }
      });
    }
  }
  CHECK(right == std::array{20, 20, 20, 20});
}

TEST_CASE("truncation and padding do not apply") {
  const Tokenizer tokenizer = Must(Parse("gpt2", R"({
    "truncation": {"max_length": 1}, "padding": {"strategy": {"Fixed": 64}}})"));
  CHECK(Decode(tokenizer, Encode(tokenizer, "a b c")) == "a b c");
}

TEST_CASE("other kinds are refused by name") {
  const auto check = [](std::string_view patch, std::string_view name) {
    CAPTURE(patch);
    CheckRefused(Parse("gpt2", patch).status(),
                 {"t.json: ", name, "`input_ids`", "llm.c"});
  };
  check(R"({"model": {"type": "Unigram"}})", "Unigram");
  check(R"({"model": {"merges": null, "vocab": []}})", "Unigram");
  check(R"({"model": {"type": "WordPiece"}})", "WordPiece");
  check(R"({"model": {"byte_fallback": true}, "pre_tokenizer": null})",
        "without the token <0x00>");
  check(R"({"model": {"dropout": 0.1}})", "dropout");
  check(R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix");
  check(R"({"model": {"continuing_subword_prefix": "##"}})", "subword_prefix");
  check(R"({"normalizer": {"type": "Sequence", "normalizers":
            [{"type": "NFC"}, {"type": "Lowercase"}]}})",
        "Lowercase");
  check(R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace");
  check(R"({"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}}})",
        "Replace");
  check(
      R"({"normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "_"}})",
      "ByteLevel after");
  check(R"({"pre_tokenizer": null})", "without a ByteLevel");
  check(R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers":
            [{"type": "ByteLevel", "add_prefix_space": false},
             {"type": "Digits"}]}})",
        "after ByteLevel");
  check(R"({"pre_tokenizer": {"type": "Split", "pattern": {"String": " "},
            "behavior": "MergedWithNext", "invert": false}})",
        "MergedWithNext");
  check(R"({"post_processor": {"type": "Novel"}})", "Novel");
  check(R"({"post_processor": {"type": "TemplateProcessing", "single": []}})",
        "the text 0 times");
}

TEST_CASE("a pattern that PCRE2 might read differently is refused") {
  for (const std::string_view pattern : {"",        "a*",
                                         "^a",      R"(\w+)",
                                         R"(\ba)",  R"(\h)",
                                         "(?<=a)b", "a{1,3}+",
                                         "a{2}?b",  "a{,2}b",
                                         "[a&&b]",  "[[:word:]]",
                                         "(?i:ss)", R"((?i:\p{Lu}))",
                                         "(?i)a",   "(?:a?)+b",
                                         "(a",      "a)",
                                         "[a",      "a\\",
                                         "[z-a]",   R"(\p{Alnum})",
                                         R"(\p{L)", R"(\u12)",
                                         "a{"}) {
    CAPTURE(pattern);
    CheckRefused(ParseWithPattern(pattern).status(),
                 {"Split pattern", "`input_ids`"});
  }
  CheckRefused(ParseWithPattern(Repeat("(", 1000)).status(), {"too deep"});
  CheckRefused(ParseWithPattern(Repeat("a", 5000)).status(), {"4096 bytes"});
}

TEST_CASE("a malformed file is explained") {
  CheckRefused(Tokenizer::Parse("", "t.json").status(), {"t.json: ", "JSON"});
  CheckRefused(Tokenizer::Parse("[]", "t.json").status(), {"no 'model'"});
  const auto check = [](std::string_view patch, std::string_view problem) {
    CAPTURE(patch);
    CheckRefused(Parse("gpt2", patch).status(), {"t.json: ", problem});
  };
  check(R"({"normaliser": {"type": "NFC"}})", "did you mean 'normalizer'?");
  check(R"({"model": {"vocab": null}})", "'model.vocab' is missing");
  check(R"({"model": {"vocab": {"a": -1}}})", "the id -1");
  check(R"({"model": {"vocab": {"a": 2147483648}}})", "the id 2147483648");
  check(R"({"model": {"vocab": {"a": 0}}})", "to two tokens");
  check(R"({"model": {"merges": ["a b c"]}})", "not two tokens");
  check(R"({"model": {"merges": [["q", "q"]]}})", R"(needs "qq")");
  check(R"({"model": {"unk_token": "?!?", "vocab": {"~": null}}})",
        "unk_token");
  check(R"({"post_processor": {"type": "BertProcessing", "cls": ["a", 999]}})",
        "the id 999");

  const auto token = [](std::string_view content, int id) {
    return absl::StrCat(R"({"content": ")", content, R"(", "id": )", id,
                        R"(, "lstrip": false, "rstrip": false,
                        "single_word": false, "normalized": false})");
  };
  check(absl::StrCat(R"({"added_tokens": [)", token("<x>", 500), "]}"),
        "gives it 481");
  check(absl::StrCat(R"({"added_tokens": [)", token("<x>", 481), ",",
                     token("<x>", 482), "]}"),
        "appears twice");
  check(absl::StrCat(R"({"model": {"vocab": {"~": 481}}, "added_tokens": [)",
                     token("<x>", 481), "]}"),
        "to another token");
}

TEST_CASE("a value of the wrong type never crashes") {
  Json json = Must(io::ParseJson(File("llama3")));
  json["normalizer"] = {{"type", "NFC"}};
  json["model"]["vocab"] = {{"a", 0}, {"b", 1}, {"ab", 2}};
  json["model"]["merges"] = Json::array({Json::array({"a", "b"})});
  json["added_tokens"] = Json::array({json["added_tokens"][0]});
  json["added_tokens"][0]["id"] = 3;
  json["post_processor"]["processors"][1]["special_tokens"].front()["ids"] = {
      3};
  Must(Tokenizer::Parse(json.dump(), "t.json"));

  const Json leaves = json.flatten();
  const Json values =
      Must(io::ParseJson(R"([null, true, -1, 1.5, "", [], {}])"));
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer at(leaf.key()); !at.empty(); at.pop_back()) {
      for (const Json& value : values) {
        Json broken = json;
        broken[at] = value;
        const auto tokenizer = Tokenizer::Parse(broken.dump(), "t.json");
        if (tokenizer.ok()) {
          Encode(*tokenizer, "ab c<|begin_of_text|>");
        } else {
          CheckRefused(tokenizer.status(), {"t.json: "});
        }
      }
    }
  }
}

}  // namespace
}  // namespace shardwright::text
