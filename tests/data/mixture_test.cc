// Several sources, with and without weights.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/data/datasets.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::data {
namespace {

using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Numbers = std::vector<int64_t>;

Numbers DrawsOf(const Numbers& samples, const std::vector<double>& weights) {
  Numbers draws;
  for (const Share& share : ShareEpoch(samples, weights))
    draws.push_back(share.draws);
  return draws;
}

Numbers FirstDraws(const Sampler& sampler, size_t count) {
  Numbers order;
  for (Position position; order.size() < count;) {
    for (const int64_t index : sampler.Take(position)) order.push_back(index);
  }
  order.resize(count);
  return order;
}

// Rows whose first id counts up from `first`.
std::string NumberedRows(int first, int count) {
  std::string rows;
  for (int i = first; i < first + count; ++i)
    absl::StrAppend(&rows, R"({"input_ids": [)", i, ", 1]}\n");
  return rows;
}

Numbers FirstTokens(const Dataset& dataset) {
  Numbers tokens;
  for (int64_t i = 0; i < dataset.samples(); ++i) {
    tokens.push_back(std::get<std::vector<int32_t>>(
        Must(dataset.Read(Numbers{i})).at("tokens"))[0]);
  }
  return tokens;
}

TEST_CASE("weights share out an epoch of all the samples") {
  CHECK(DrawsOf({90, 10}, {1, 3}) == Numbers{25, 75});
  CHECK(DrawsOf({5, 3, 2}, {0.3, 0.3, 0.3}) == Numbers{3, 4, 3});
  CHECK(DrawsOf({5, 3, 2}, {1e-9, 1e308, 1e-9}) == Numbers{1, 8, 1});
  CHECK(DrawsOf({2, 2}, {1e308, 1e308}) == Numbers{2, 2});
}

TEST_CASE("sources take turns, and go on across epochs") {
  const Sampler sampler{
      .samples = 6, .batch = 4, .shuffle = false, .mixture = {{4, 2}, {2, 4}}};
  CHECK(FirstDraws(sampler, 12) == Numbers{4, 0, 5, 4, 1, 5, 4, 2, 5, 4, 3, 5});
}

TEST_CASE("a mixture keeps to its weights, and repeats nothing early") {
  const Numbers sizes = {700, 37, 263};
  const std::vector<double> weights = {0.2, 0.3, 0.5};
  Sampler sampler{.samples = 1000,
                  .batch = 7,
                  .seed = 5,
                  .mixture = ShareEpoch(sizes, weights)};
  const Numbers order = FirstDraws(sampler, 4000);
  std::vector<Numbers> drawn(3);
  double worst = 0;
  for (size_t place = 0; place < order.size(); ++place) {
    drawn[order[place] < 700 ? 0 : (order[place] < 737 ? 1 : 2)].push_back(
        order[place]);
    for (int i = 0; i < 3; ++i) {
      worst = std::max(worst,
                       std::abs(static_cast<double>(drawn[i].size()) -
                                (weights[i] * static_cast<double>(place + 1))));
    }
  }
  CHECK(worst < 1);
  for (int64_t i = 0, first = 0; i < 3; first += sizes[i++]) {
    Numbers all(sizes[i]);
    std::iota(all.begin(), all.end(), first);
    Numbers pass(drawn[i].begin(), drawn[i].begin() + sizes[i]);
    CHECK(pass != all);
    std::ranges::sort(pass);
    CHECK(pass == all);
  }
  CHECK_FALSE(std::equal(drawn[1].begin(), drawn[1].begin() + 37,
                         drawn[1].begin() + 37));

  sampler.batch = 64;
  CHECK(FirstDraws(sampler, 4000) == order);
  Position resumed{2, 123};
  CHECK(sampler.Take(resumed) ==
        Numbers(order.begin() + 2123, order.begin() + 2187));
}

TEST_CASE("a fraction comes from the end of each source, text or rows") {
  const Scratch dir;
  const DataOptions options{
      .train = {dir.Write("a.jsonl", NumberedRows(10, 4)),
                dir.Write("b.txt", "AaBbCcDdEeFf"),
                dir.Write("c.jsonl", NumberedRows(20, 1))},
      .validation_fraction = 0.25,
      .cut = {2},
      .weights = {1, 2, 1}};
  const Datasets sets = Must(OpenDatasets(options, {128}));
  CHECK(FirstTokens(sets.train) == Numbers{10, 11, 12, 'A', 'B', 'C', 'D', 20});
  CHECK(sets.train.Mixture()[1].draws == 4);
  REQUIRE(sets.validation_sources.size() == 2);
  CHECK(sets.validation_sources[0].name == "a.jsonl");
  CHECK(FirstTokens(sets.validation_sources[0].data) == Numbers{13});
  CHECK(FirstTokens(sets.validation_sources[1].data) == Numbers{'e'});
  REQUIRE(sets.unsplit.size() == 1);
  CHECK(sets.unsplit[0].starts_with("c.jsonl has no part in validation"));

  const Datasets scored = Must(OpenForEvaluation(options, {128}));
  CHECK(FirstTokens(scored.train) == Numbers{13, 'e'});
  CHECK(scored.train.Mixture().empty());
  CHECK(scored.validation_sources.size() == 2);

  DataOptions other = options;
  other.weights = {2, 1, 1};
  CHECK(Must(Must(OpenDatasets(other, {128})).train.Fingerprint()) !=
        Must(sets.train.Fingerprint()));
}

TEST_CASE(
    "listed text is one stream, parted only to hold out from each entry") {
  const Scratch dir;
  DataOptions options{
      .train = {dir.Write("a.txt", "abcdefgh"), dir.Write("b.txt", "i"),
                dir.Write("c.txt", "jklmnop")},
      .cut = {1}};
  CHECK(Must(OpenDatasets(options, {128})).train.samples() == 15);
  options.validation_fraction = 0.25;
  const Datasets sets = Must(OpenDatasets(options, {128}));
  REQUIRE(sets.validation_sources.size() == 2);
  CHECK(sets.validation_sources[1].name == "b.txt, c.txt");
  CHECK(FirstTokens(Must(OpenForEvaluation(options, {128})).train) ==
        Numbers{'g', 'o'});
}

TEST_CASE("a run of version 2 keeps one source for a list") {
  const Scratch dir;
  const DataOptions options{
      .train = {dir.Write("a.jsonl", NumberedRows(10, 2)),
                dir.Write("b.jsonl", NumberedRows(20, 2))},
      .validation_fraction = 0.5};
  CHECK(FirstTokens(Must(OpenDatasets(options, {128})).train) ==
        Numbers{10, 20});
  CHECK(FirstTokens(Must(OpenDatasets(options, {.vocab_size = 128,
                                                .version = Version::k2}))
                        .train) == Numbers{10, 11});
}

TEST_CASE("an entry's names of columns apply to that entry alone") {
  const Scratch dir;
  const char* row = R"({"text": "ab", "body": "cd"})";
  DataOptions options{
      .train = {dir.Write("a.jsonl", row), dir.Write("b.jsonl", row)},
      .columns = {{{"text", "body"}}, {}}};
  CHECK(FirstTokens(Must(OpenDatasets(options, {128})).train) ==
        Numbers{'c', 'a'});
  options.columns[1]["text"] = "absent";
  CheckRefused(OpenDatasets(options, {128}).status(),
               {"b.jsonl", "no row has that column"});
}

TEST_CASE("a weighted source must have something to learn") {
  const Scratch dir;
  DataOptions options{.train = {dir.Write("a.jsonl", "\n"),
                                dir.Write("b.jsonl", NumberedRows(20, 2))}};
  CHECK(FirstTokens(Must(OpenDatasets(options, {128})).train) ==
        Numbers{20, 21});
  options.weights = {1, 1};
  CheckRefused(OpenDatasets(options, {128}).status(), {"a.jsonl", "no sample"});
}

}  // namespace

}  // namespace shardwright::data
