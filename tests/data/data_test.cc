#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/data/datasets.h"
#include "shardwright/data/sampler.h"
#include "shardwright/data/token_stream.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::data {
namespace {

using testing::Bytes;
using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Indices = std::vector<int64_t>;
using Paths = std::vector<std::string>;
using Tokens = std::vector<int32_t>;

std::string Header(int32_t magic, int32_t version, int32_t count) {
  Tokens words = {magic, version, count};
  words.resize(256);
  return Bytes(words);
}

std::string Bin16(const std::vector<uint16_t>& tokens) {
  return Header(20240520, 1, static_cast<int32_t>(tokens.size())) +
         Bytes(tokens);
}

std::string Bin32(const std::vector<uint32_t>& tokens) {
  return Header(20240801, 7, static_cast<int32_t>(tokens.size())) +
         Bytes(tokens);
}

std::string Counting(int size) {
  std::vector<uint16_t> tokens(size);
  std::iota(tokens.begin(), tokens.end(), 0);
  return Bin16(tokens);
}

absl::StatusOr<TokenStream> OpenStream(const Paths& paths, int64_t vocab_size) {
  return TokenStream::Open(Must(FindFiles(paths)), {vocab_size});
}

Tokens All(const TokenStream& stream) {
  Tokens tokens(stream.size());
  Must(stream.Read(0, tokens));
  return tokens;
}

Tokens Column(const Dataset& dataset, const Indices& indices,
              const std::string& name) {
  return std::get<Tokens>(Must(dataset.Read(indices)).at(name));
}

Indices Epoch(const Sampler& sampler, int64_t epoch) {
  Indices order;
  for (int64_t i = 0; i < sampler.StepsPerEpoch(); ++i) {
    const Indices step = sampler.Step((epoch * sampler.StepsPerEpoch()) + i);
    order.insert(order.end(), step.begin(), step.end());
  }
  return order;
}

TEST_CASE("files of every kind join, in order, into one stream") {
  const Scratch dir;
  dir.Write("part2.bin", Bin32({70000, 3}));
  dir.Write("part1.bin", Bin16({1, 65535}));
  const Paths paths = {dir.Write("z.txt", "\xEF\xBB\xBFh\xC3\xA9\r\n"),
                       dir / "part*.bin", dir.Write("tokens", Bin16({9}))};
  const TokenStream stream = Must(OpenStream(paths, 70001));
  CHECK(All(stream) == Tokens{'h', 0xC3, 0xA9, 13, 10, 1, 65535, 70000, 3, 9});
  CHECK(All(stream.Slice(4, 9).Slice(2, 4)) == Tokens{65535, 70000});
  CHECK(stream.has_text());
  CHECK_FALSE(Must(OpenStream(Paths{paths[1]}, 70001)).has_text());
  Tokens two(2);
  CHECK(absl::IsInternal(stream.Slice(0, 4).Read(3, two)));
}

TEST_CASE("a bad file is refused, with its name and the cause") {
  const Scratch dir;
  const auto refused = [&](const char* name, const std::string& content,
                           std::string_view cause) {
    const std::string path = dir.Write(name, content);
    CheckRefused(OpenDatasets({.train = {path}}, {100}).status(),
                 {"data.train: " + path, cause});
  };
  const std::string good = Bin16({1, 2, 3});
  refused("a.bin", "", "empty");
  refused("a.txt", "\xEF\xBB\xBF", "empty");
  refused("a.bin", good.substr(0, 6), "truncated");
  refused("a.bin", good.substr(0, 1029), "truncated: its header counts 3");
  refused("a.bin", good + "x", "too long");
  refused("a.bin", Header(20240520, 1, 0), "counts 0 tokens");
  refused("a.bin", Header(20240520, 1, -512), "counts -512 tokens");
  // In 32 bits, this many 4-byte tokens would take 4 bytes.
  refused("a.bin", Header(20240801, 7, (1 << 30) + 1) + "abcd", "truncated");
  refused("a.bin", Header(20240520, 7, 1) + "ab", "version is 7");
  refused("a.BIN", Header(1234, 1, 1) + "ab", "magic number is 1234");
  refused("a.bin", "ab", "not an llm.c token file");
  refused("a.csv", "title\nthe sky\n", "row 2: the row has the columns");
  refused("a.txt", "id,text\r\n1,\"the sky,\nis blue\"\r\n", "this is a table");
  refused("a.txt", "Scores\r \rFirst name, Score\rA, 1\rB, 2\rC, 3\r",
          "this is a table");
  refused("a.txt", "\ttext\n0\tthe sky\n1\tis blue\n", "this is a table");
  std::string rows;
  for (int i = 0; i < 8; ++i) rows += "7,The sky is blue today.\n";
  refused("a.dat", rows, "this is a table");
  refused("a.txt", "[1, 2, 3]\n[4]\n", "JSON array");
  refused("a", "1\tthe sky\n2\tis blue\n3\ttoday", "this is a table");
  refused("a.txt", " {\"title\": \"a\"}\n", "the row has the columns");
  refused("a.txt", "\xFF\xFEh", "UTF-16");
  refused("a.txt", "\x1F\x8B\x08", "gzip data is truncated");
  refused("a.bin", "\x28\xB5\x2F\xFD", "zstd data is truncated");
  refused("a.Parquet", "x", "Parquet");
  refused("a.bin", good, "3 tokens are too few for one sample");
}

TEST_CASE("a path that gives no data is refused") {
  const Scratch dir;
  const std::string good = dir.Write("good.bin", Counting(9));
  const auto refused = [&](const std::string& path, std::string_view cause) {
    CheckRefused(OpenDatasets({{good}, {good, path}, {}, {2}}, {9}).status(),
                 {"data.validation: " + path, cause});
  };
  refused(dir / "absent.txt", "No such file");
  refused(dir / "*.txt", "matches no file");

  CheckRefused(OpenDatasets({}, {9}).status(), {"data.train: no file"});
}

TEST_CASE("a token outside the vocabulary is refused when it is read") {
  const Scratch dir;
  const auto refused = [&](const char* name, const std::string& content,
                           std::string_view cause) {
    const TokenStream stream =
        Must(OpenStream({dir.Write(name, content)}, 100));
    Tokens tokens(stream.size());
    CheckRefused(stream.Read(0, tokens), {name, cause});
  };
  refused("a.bin", Bin16({99, 100}), "token 100 at position 1");
  refused("a.bin", Bin32({0, 0, 0xFFFFFFFF}), "token 4294967295 at position 2");
  refused("a.txt", "abcd", "token 100 at position 3");
}

TEST_CASE("prose and code are not taken for records") {
  const Scratch dir;
  for (const char* text :
       {"Well, so be it.\nThen, go.\nYes, now.\n", "\tone\n\ttwo\n\tthree\n",
        "a;\nb();\n\nint c;\nd\n", "{{Infobox}}\n", "[1] A note\n", "a,b\n"}) {
    CAPTURE(text);
    CHECK(Must(FindFiles(Paths{dir.Write("a.txt", text)})).front().format ==
          Format::kText);
  }
  CHECK(Must(FindFiles(Paths{dir.Write("a.txt", R"({"text": "a"})")}))
            .front()
            .format == Format::kRows);
}

TEST_CASE("a file of over 4 GiB is read at its end without being loaded") {
  const Scratch dir;
  constexpr int32_t kCount = (1 << 30) + 8;
  const std::string path = dir.Write("a.bin", Header(20240801, 7, kCount));
  std::filesystem::resize_file(path, 1024 + (4 * int64_t{kCount - 2}));
  std::ofstream(path, std::ios::app) << Bytes(Tokens{5, 6});
  const TokenStream stream = Must(OpenStream(Paths(3, path), 9));
  REQUIRE(stream.size() == 3 * int64_t{kCount});
  CHECK(All(stream.Slice(stream.size() - 3, stream.size())) == Tokens{0, 5, 6});
}

TEST_CASE("sample i is the tokens from i*T to i*T + T") {
  const Scratch dir;
  const auto open = [&](int size) {
    return OpenDatasets({{dir.Write("a.bin", Counting(size))}, {}, {}, {3}},
                        {99});
  };
  CHECK_FALSE(open(3).ok());
  CHECK(Must(open(4)).train.samples() == 1);
  CHECK(Must(open(9)).train.samples() == 2);
  const Datasets sets = Must(open(10));
  CHECK(sets.train.samples() == 3);
  CHECK(Column(sets.train, {2, 0}, "tokens") == Tokens{6, 7, 8, 0, 1, 2});
  CHECK(Column(sets.train, {2, 0}, "targets") == Tokens{7, 8, 9, 1, 2, 3});
  CHECK_FALSE(sets.validation.has_value());
}

TEST_CASE("validation has files of its own, or the end of the stream") {
  const Scratch dir;
  const Paths train = {dir.Write("a.bin", Counting(100))};
  const Datasets own =
      Must(OpenDatasets({train, {dir.Write("b.txt", "abcd")}, {}, {3}}, {256}));
  CHECK(own.train.counts().tokens == 100);
  CHECK(Column(*own.validation, {0}, "targets") == Tokens{'b', 'c', 'd'});
  CHECK(own.has_text);

  const auto hold_out = [&](double fraction) {
    return OpenDatasets({train, {}, fraction, {3}}, {256});
  };
  // 0.29 * 100 is just under 29 in floating point.
  const Datasets held = Must(hold_out(0.29));
  CHECK(held.train.counts().tokens == 71);
  CHECK(Column(*held.validation, {0}, "tokens") == Tokens{71, 72, 73});
  CHECK(held.validation->samples() == 9);
  CheckRefused(hold_out(0.03).status(), {"data.validation", "3 tokens"});
  CheckRefused(hold_out(0.98).status(), {"data.train", "2 tokens"});
  for (const double fraction : {0.0, 1.0, -0.1, std::nan("")}) {
    CheckRefused(hold_out(fraction).status(), {"between 0 and 1"});
  }
}

TEST_CASE("an epoch's last step takes what is left") {
  const Sampler sampler = {.samples = 10, .batch = 4, .shuffle = false};
  CHECK(sampler.Step(1) == Indices{4, 5, 6, 7});
  CHECK(sampler.Step(2) == Indices{8, 9});
  CHECK(sampler.Step(3) == Indices{0, 1, 2, 3});
  CHECK(Sampler{8, 4, false}.Step(2) == Indices{0, 1, 2, 3});
  CHECK(Sampler{2, 4, false}.Step(7) == Indices{0, 1});
}

TEST_CASE("a shuffled epoch visits each sample once") {
  for (const int64_t samples : {1, 2, 3, 255, 256, 257, 1024, 2049}) {
    CAPTURE(samples);
    Indices order = Epoch({samples, 7}, 1);
    std::ranges::sort(order);
    CHECK(order == Epoch({samples, 7, false}, 0));
  }
}

TEST_CASE("the shuffled order depends on seed and epoch alone") {
  const Indices order = Epoch({50, 4, true, 1}, 2);
  CHECK(order == Epoch({50, 9, true, 1}, 2));
  CHECK(order != Epoch({50, 4, true, 1}, 3));
  CHECK(order != Epoch({50, 4, true, 2}, 2));
  CHECK(order != Epoch({50, 4, true, 1 + (uint64_t{1} << 32)}, 2));
}

// A run must see the same samples on any machine, and in any later version.
TEST_CASE("the shuffled order is fixed, whatever the size of the corpus") {
  CHECK(Sampler{10, 10, true, 0}.Step(0) ==
        Indices{7, 3, 4, 6, 8, 0, 9, 2, 5, 1});
  CHECK(Sampler{int64_t{1} << 40, 2, true, 7}.Step(int64_t{3} << 38) ==
        Indices{72481439389, 307363494681});
}

TEST_CASE("all orders of a few samples are equally likely") {
  constexpr int kEach = 50;
  std::map<Indices, int> counts;
  for (int epoch = 0; epoch < 24 * kEach; ++epoch) {
    ++counts[Sampler{4, 4}.Step(epoch)];
  }
  REQUIRE(counts.size() == 24);
  double chi_squared = 0;
  for (const auto& [order, count] : counts) {
    chi_squared += std::pow(count - kEach, 2) / kEach;
  }
  CHECK(chi_squared < 49.7);  // The 99.9th centile at 23 degrees of freedom.
}

}  // namespace
}  // namespace shardwright::data
