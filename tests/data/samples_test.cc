// JSONL files, packing and loading.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/data/datasets.h"
#include "shardwright/data/files/limits.h"
#include "shardwright/data/loader.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::data {
namespace {

using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Tokens = std::vector<int32_t>;

absl::StatusOr<Datasets> Open(std::string_view content, Cut cut = {8},
                              const Encoding& encoding = {128}) {
  const Scratch dir;
  return OpenDatasets({.train = {dir.Write("a.jsonl", content)}, .cut = cut},
                      encoding);
}

Tokens Column(const Batch& batch, const std::string& name) {
  Tokens values = std::get<Tokens>(batch.at(name));
  for (int32_t& value : values) value = std::max(value, -1);
  return values;
}

Batch First(const absl::StatusOr<Datasets>& sets) {
  return Must(Must(sets).train.Read(std::vector<int64_t>{0}));
}

void CheckSample(std::string_view line, const Tokens& tokens,
                 const Tokens& targets, const Encoding& encoding = {128}) {
  CAPTURE(line);
  const Batch batch = First(Open(line, {4}, encoding));
  CHECK(Column(batch, "tokens") == tokens);
  CHECK(Column(batch, "targets") == targets);
}

TEST_CASE("each form of line gives its tokens, and the next ones as targets") {
  CheckSample(R"({"text": "abc"})", {'a', 'b', 0, 0}, {'b', 'c', -1, -1});
  CheckSample(R"({"prompt": "ab", "completion": "cd", "text": "unused"})",
              {'a', 'b', 'c', 0}, {-1, 'c', 'd', -1});
  CheckSample(R"({"input_ids": [5, 6, 7, 8], "labels": [5, -100, 9, 8]})",
              {5, 6, 7, 0}, {-1, 9, 8, -1});
  CheckSample(R"({"input_ids": [5, 6, 7], "labels": null, "text": "unused"})",
              {5, 6, 0, 0}, {6, 7, -1, -1});
  CheckSample(R"({"input_ids": [1, 5, 6, 1], "attention_mask": [0, 1, 1, 0]})",
              {5, 0, 0, 0}, {6, -1, -1, -1});
}

TEST_CASE("a mask of targets counts as labels do") {
  for (const char* column : {R"("completion_mask": [0, 0, 1, 1])",
                             R"("loss_mask": [0.0, 0.0, 1.0, 1.0])",
                             R"("label_ids": [-100, -100, 7, 8])",
                             R"("shift_labels": [-100, 7, 8, -100])"}) {
    CheckSample(absl::StrCat(R"({"input_ids": [5, 6, 7, 8], )", column, "}"),
                {5, 6, 7, 0}, {-1, 7, 8, -1});
  }
}

TEST_CASE("a packed row keeps its boundaries, whatever pads it") {
  const char* line =
      R"({"input_ids": [1, 5, 6, 7, 8, 9, 1], "attention_mask": [0, 1, 1, 1, 1, 1, 0],
                         "position_ids": [1, 0, 1, 0, 1, 2, 1]})";
  const std::string one_line = absl::StrReplaceAll(line, {{"\n", ""}});
  const Batch batch = First(Open(one_line, {4}));
  CHECK(Column(batch, "tokens") == Tokens{5, 6, 7, 8});
  CHECK(Column(batch, "targets") == Tokens{6, -1, 8, 9});
  CHECK(Column(batch, "positions") == Tokens{0, 1, 0, 1});
  CHECK(Column(First(Open(one_line, {4},
                          {.vocab_size = 128, .version = Version::k1})),
               "positions") == Tokens{0, 1, 2, 3});
}

TEST_CASE("a column that changes no loss is passed over") {
  CheckSample(R"({"text": "ab", "label": 0, "images": [], "id": 7})",
              {'a', 0, 0, 0}, {'b', -1, -1, -1});
  CheckSample(R"({"prompt": "a", "completion": "b", "label": true})",
              {'a', 0, 0, 0}, {'b', -1, -1, -1});
}

TEST_CASE("typical rows come from packing, which long samples defeat") {
  const auto rows = [](const std::string& text) {
    std::string lines;
    for (int i = 0; i < 6; ++i)
      absl::StrAppend(&lines, R"({"text": ")", text, "\"}\n");
    return Must(Must(Open(lines)).train.TypicalRows({6, 4}));
  };
  CHECK(rows("abcde") == std::vector<int64_t>{2, 1});
  CHECK(rows("abcdef").empty());
}

TEST_CASE("the end token closes a text once, and never ids") {
  const Encoding encoding{.vocab_size = 128, .end_token = '.'};
  for (const char* line : {R"({"text": "ab"})", R"({"text": "ab."})"}) {
    CheckSample(line, {'a', 'b', 0, 0}, {'b', '.', -1, -1}, encoding);
  }
  CheckSample(R"({"input_ids": [5, 6]})", {5, 0, 0, 0}, {6, -1, -1, -1},
              encoding);
}

TEST_CASE("tokens after the last target are fed only on request") {
  const char* line = R"({"input_ids": [5, 6, 7], "labels": [5, 6, -100]})";
  CHECK(Column(First(Open(line, {4, false})), "tokens") == Tokens{5, 0, 0, 0});
  CHECK(Column(First(Open(line, {4, true})), "tokens") == Tokens{5, 6, 7, 0});
}

TEST_CASE("how a file was saved changes nothing") {
  const std::string a = R"({"text": "NaN \" x"})";
  const std::string b = R"({"prompt": "a", "completion": "bc"})";
  const std::string mark = "\xEF\xBB\xBF";
  const auto identity = [](const std::string& content) {
    return Must(Must(Open(content)).train.Fingerprint());
  };
  const std::string clean = identity(a + "\n" + b + "\n");
  CHECK(clean != identity(b + "\n" + a + "\n"));
  const std::vector<std::string> contents = {
      a + "\n" + b, mark + a + "\r\n" + b + "\r\n", a + "\r" + b + "\r",
      "\n \t\n  " + a + " \n\r\n\n" + b + "\n\n", mark + a + "\n" + mark + b,
      R"({"t": "\ud83d", "m": {"a": 1e999, "a": true}, "text": "NaN \" x"})"
      "\n" +
          b,
      // Over the end of the reader's first piece.
      std::string((1 << 20) - 9, ' ') + a + "\n" + b,
      R"({"id": NaN, "text": "NaN \" x", "m": {"p": [-Infinity]}, "prompt": null})"
      "\n" +
          b};
  for (const std::string& content : contents) {
    CHECK(identity(content) == clean);
  }
}

TEST_CASE("a bad line is named by its file and number") {
  const auto refused = [](const std::string& line, std::string_view cause) {
    CheckRefused(Open("{\"text\": \"fine\"}\r\n\r\n" + line + "\r\n").status(),
                 {"data.train: ", "a.jsonl:3: ", cause});
  };
  refused(R"({"text": "cut)", "not valid JSON");
  refused("{", "cannot span lines");
  refused(R"([{"text": "a"}])", "JSON array");
  refused("7", "one object");
  refused("{\"text\": \"\xE9\"}", "byte 11 of the row is not valid UTF-8");
  refused(R"({"text": "a"})" + std::string(1, '\0') + "b", "is zero");
  refused(R"({"text": "\ud83d"})", "surrogate");
  refused(R"({"text": "a", "id": oops})", "not valid JSON");
  refused(R"({"text": "a", "text": "b"})", "twice");
  refused(R"({"text": null})", "text (null)");
  refused(R"({"text": 7})", "text is 7, and must be a string");
  refused(R"({"text": "é"})", "token 195 is outside the vocabulary");
  refused(R"({"prompt": "a", "response": "b"})", R"(["prompt","response"])");
  refused(R"({"messages": []})", "no chat template");
  refused(R"({"input_ids": [1, 128]})",
          "input_ids[1] is 128, which is outside");
  refused(R"({"input_ids": [1, -100]})", "input_ids[1] is -100");
  refused(R"({"input_ids": [1, NaN]})", "input_ids has NaN");
  refused(R"({"input_ids": [1, 2.5]})", "not an integer");
  refused(R"({"input_ids": [4294967297]})", "outside the vocabulary");
  refused(R"({"input_ids": [1, 2], "labels": [1, -1]})", "-100 masks");
  refused(R"({"input_ids": [1, 2], "labels": [2]})",
          "2 input_ids and 1 labels");
  refused(R"({"input_ids": [1, 2], "attention_mask": [1]})", "attention_mask");
  refused(R"({"input_ids": [1, 2], "position_ids": [3, 4]})",
          "count up from 0");
  refused(R"({"input_ids": [1, 2], "seq_lengths": [1]})",
          "seq_lengths ends at 1");
  refused(R"({"input_ids": [1, 2], "cu_seqlens": [0, 9, 2]})", "in order");
  refused(R"({"input_ids": [1, 2], "shift_labels": [2, 3]})", "end with -100");
  refused(R"({"input_ids": [1, 2], "token_type_ids": [0, 1]})",
          "token_type_ids");
  refused(R"({"prompt": "a", "completion": "b", "label": false})", "to avoid");
  refused(R"({"text": "a", "chosen_ids": [1]})", "preferences");
  refused(R"({"text": "a", "images": ["a.png"]})", "the row has images");
  refused(R"({"text": "a", "audio": {"path": "a.wav"}})", "the row has audio");
  refused(R"({"text": "a", "video": "a.mp4"})", "the row has video");
  refused(R"({"text": "ab", "loss_mask": [0, 1]})", "applies to input_ids");
  refused(R"({"a": )" + std::string(1'000'000, '['), "more than 256 deep");
  refused(std::string(kMaxRowBytes + 1, 'x'), "longer than 64.0 MiB");
}

TEST_CASE("data with nothing to learn from is refused") {
  CheckRefused(Open("\n \n").status(), {"a.jsonl", "no sample"});
  CheckRefused(Open(R"({"input_ids": [1, 2], "labels": [1, -100]})").status(),
               {"a.jsonl", "none of the 1 samples has an unmasked target"});
  CheckRefused(
      Open(R"({"prompt": "a long prompt", "completion": "b"})").status(),
      {"within data.sequence_length (8)"});
  const Scratch dir;
  dir.Write("a.jsonl", "{}");
  dir.Write("b.txt", "b");
  CheckRefused(OpenDatasets({{dir / "*"}}, {128}).status(),
               {"a.jsonl", "b.txt", "one kind"});
}

TEST_CASE("samples are counted, and a fraction holds out the last") {
  const Scratch dir;
  const std::string path = dir.Write("a.jsonl", R"({"text": "abcde"}
      {"text": "abcdef"}
      {"text": "a"}
      {"prompt": "ab", "completion": "cdefg"}
      {"text": "xy"})");
  const Datasets sets = Must(OpenDatasets({{path}, {}, 0.4, {4}}, {128}));
  const auto all = [](const Counts& c) {
    return std::vector{c.samples, c.tokens, c.targets, c.truncated, c.idle};
  };
  const Dataset& held = sets.validation.value_or(sets.train);
  CHECK(all(sets.train.counts()) == std::vector<int64_t>{3, 8, 8, 1, 1});
  CHECK(all(held.counts()) == std::vector<int64_t>{2, 5, 4, 1, 0});
  CHECK(Column(Must(held.Read(std::vector<int64_t>{1})), "tokens") ==
        Tokens{'x', 0, 0, 0});
}

TEST_CASE("a stream has positions if the other data is packed") {
  const Scratch dir;
  const Datasets sets =
      Must(OpenDatasets({{dir.Write("a.txt", "abcd")},
                         {dir.Write("b.jsonl", R"({"text": "ab"})")},
                         {},
                         {3}},
                        {128}));
  CHECK(Column(First(sets), "positions") == Tokens{0, 1, 2});
}

TEST_CASE("packing puts the longest first, each into the fullest row") {
  std::vector<Sample> samples;
  for (const int size : {1, 3, 0, 4, 2, 3}) {
    const int id = static_cast<int>(samples.size()) + 1;
    samples.push_back({Tokens(size, id), Tokens(size, 10 * id)});
  }
  const Batch batch = Pack(samples, 5);
  CHECK(Column(batch, "tokens") ==
        Tokens{4, 4, 4, 4, 1, 2, 2, 2, 5, 5, 6, 6, 6, 0, 0});
  CHECK(Column(batch, "targets") ==
        Tokens{40, 40, 40, 40, 10, 20, 20, 20, 50, 50, 60, 60, 60, -1, -1});
  CHECK(Column(batch, "positions") ==
        Tokens{0, 1, 2, 3, 0, 0, 1, 2, 0, 1, 0, 1, 2, 0, 0});
  CHECK(Column(Pack(std::vector<Sample>(3), 2), "targets") == Tokens{-1, -1});
}

TEST_CASE("a loader's position counts what it returned, not what it read") {
  std::string lines;
  for (int i = 0; i < 5; ++i)
    absl::StrAppend(&lines, R"({"input_ids": [)", i, ", 9]}\n");
  const Dataset dataset = Must(Open(lines, {1})).train;
  Loader loader(dataset, {5, 2, false}, {0, 2});
  CHECK(Column(Must(loader.Next()), "tokens") == Tokens{2, 3});
  CHECK(loader.position().sample == 4);
  CHECK(Column(Must(loader.Next()), "tokens") == Tokens{4});
  CHECK(loader.position().epoch == 1);
  CHECK(Column(Must(loader.Next()), "tokens") == Tokens{0, 1});
}

}  // namespace
}  // namespace shardwright::data
