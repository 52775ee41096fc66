// Tokenizing files, into a spool or into shards.

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/data/shards.h"
#include "shardwright/data/token_stream.h"
#include "shardwright/io/spool.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::data {
namespace {

using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Names = std::vector<std::string>;
using Tokens = std::vector<int32_t>;

Encoding Llama3() {
  const std::string path = "tests/data/tokenizer/fixture/llama3.json";
  return {512, text::Tokenizer::Parse(Must(io::ReadText(path, 1 << 20)), path)};
}

absl::StatusOr<Tokens> ReadAll(const Names& patterns,
                               const Encoding& encoding) {
  const auto stream = TokenStream::Open(Must(FindFiles(patterns)), encoding);
  if (!stream.ok()) return stream.status();
  Tokens tokens(stream->size());
  Must(stream->Read(0, tokens));
  return tokens;
}

TEST_CASE("a spool reads back across its file and its memory") {
  Tokens values(100);
  std::iota(values.begin(), values.end(), 0);
  io::Spool spool(/*memory_bytes=*/150);
  for (const int32_t& value : values)
    Must(spool.Append(std::as_bytes(std::span(&value, 1))));
  for (const int64_t first : {0, 30, 70, 90}) {
    Tokens read(10);
    Must(spool.Read(4 * first, std::as_writable_bytes(std::span(read))));
    CHECK(read == Tokens(values.begin() + first, values.begin() + first + 10));
  }
}

TEST_CASE("a file is tokenized in pieces as it would be whole") {
  std::string text;
  for (int i = 0; text.size() < (5U << 19); ++i)
    absl::StrAppend(&text, "the naïve  日本 ", i, "\n\n");
  const Encoding encoding = Llama3();
  const std::span<const int32_t> prefix = encoding.tokenizer->prefix();
  REQUIRE(prefix.size() == 1);
  Tokens whole = {prefix[0]};
  Must(encoding.Encode(text, whole));
  whole.push_back(prefix[0]);
  Must(encoding.Encode("more", whole));
  const Scratch dir;
  const Tokens read = Must(ReadAll(
      {dir.Write("a.txt", "\xEF\xBB\xBF" + text), dir.Write("b.txt", "more")},
      encoding));
  CHECK((read == whole));
}

TEST_CASE("text files are documents, and no token round them comes twice") {
  constexpr int32_t kBegin = 481;
  constexpr int32_t kEnd = 482;
  Encoding encoding = Llama3();
  encoding.end_token = kEnd;
  Tokens a;
  Must(encoding.Encode("a", a));
  const Scratch dir;
  const Names paths = {dir.Write("1.txt", "a"),
                       dir.Write("2.txt", "<|begin_of_text|>a<|end_of_text|>"),
                       dir.Write("3.txt", "a")};
  CHECK(Must(ReadAll(paths, encoding)) ==
        Tokens{kBegin, a[0], kEnd, kBegin, a[0], kEnd, kBegin, a[0]});
  encoding.version = Version::k1;
  CHECK(Must(ReadAll(paths, encoding)) ==
        Tokens{kBegin, a[0], kBegin, kBegin, a[0], kEnd, kBegin, a[0]});
}

TEST_CASE("text that cannot be tokenized is refused, with the place") {
  const Scratch dir;
  std::string text;
  for (int i = 0; i < 300'000; ++i) text += "word\n";
  CheckRefused(ReadAll({dir.Write("a.txt", text + "caf\xE9 au lait")}, Llama3())
                   .status(),
               {"a.txt:300001: byte 0xe9 is not valid UTF-8"});
  Encoding small = Llama3();
  small.vocab_size = 100;
  CheckRefused(ReadAll({dir.Write("b.txt", "text")}, small).status(),
               {"b.txt", "vocab_size is 100"});
}

TEST_CASE("shards hold the tokens in order, and replace earlier ones") {
  const Scratch dir;
  const auto inputs =
      Must(FindFiles(Names{dir.Write("in/a.txt", "abc"),
                           dir.Write("in/b.jsonl", R"({"text": "e"})")}));
  for (const int64_t vocab_size : {256, 70'000}) {
    const Encoding encoding{.vocab_size = vocab_size,
                            .end_token = static_cast<int32_t>(vocab_size - 1)};
    const auto end = static_cast<int32_t>(vocab_size - 1);
    const Tokens tokens = {'a', 'b', 'c', end, 'e', end};
    const auto write = [&](int64_t shard_tokens) {
      CHECK(Must(WriteShards(inputs, encoding, dir / "t.bin", shard_tokens))
                .tokens == 6);
      CHECK(Must(ReadAll({dir / "t*.bin"}, encoding)) == tokens);
      return dir.List();
    };
    CHECK(write(2) == Names{"in", "t-00000.bin", "t-00001.bin", "t-00002.bin"});
    CHECK(write(5) == Names{"in", "t-00000.bin", "t-00001.bin"});
    CHECK(write(6) == Names{"in", "t.bin"});
  }
}

TEST_CASE("a refused input or output leaves the folder as it was") {
  const Scratch dir;
  const std::string text = dir.Write("a.txt", "abcd");
  const std::string masked =
      dir.Write("b.jsonl", R"({"prompt": "a", "completion": "b"})");
  const auto write = [&](const Names& inputs, const std::string& output) {
    return WriteShards(Must(FindFiles(inputs)), {256}, output, 2).status();
  };
  CheckRefused(write({text, masked}, dir / "t.bin"), {"b.jsonl:1", "mask"});
  CheckRefused(write({text}, text), {"a.txt", "not a token file"});
  CHECK(dir.List() == Names{"a.txt", "b.jsonl"});
  CHECK(dir.Read("a.txt") == "abcd");
}

}  // namespace
}  // namespace shardwright::data
