#include "shardwright/tests/app/generate/checks.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::generate {

using testing::Must;

absl::StatusOr<Generator> CompileFixture(const std::string& family,
                                         const GeneratorOptions& options) {
  const hf::ModelSource source =
      Must(hf::OpenModel({"tests/parity/fixture/" + family + "/model"}));
  return Generator::Compile(
      [config = source.config](int64_t length, nn::Row row) {
        return config.Build(length, row);
      },
      source.weights, options);
}

Tokens SomeTokens(int64_t count, int32_t first) {
  Tokens tokens = {first};
  for (int32_t i = 1; i < count; ++i)
    tokens.push_back(((tokens.back() * 7) + i) % 53);
  return tokens;
}

void CheckSameScores(std::span<const float> ours, std::span<const float> theirs,
                     double tolerance) {
  REQUIRE(ours.size() == theirs.size());
  float largest = 0;
  for (const float score : theirs) largest = std::max(largest, std::abs(score));
  for (size_t id = 0; id < ours.size(); ++id) {
    CAPTURE(id, ours[id], theirs[id]);
    REQUIRE(std::abs(ours[id] - theirs[id]) <= tolerance * largest);
  }
}

void CheckFamily(const std::string& family, DeviceKind device, int64_t tokens) {
  CAPTURE(family);
  const io::Json record = Must(
      io::ReadJsonObject("tests/parity/fixture/" + family + "/greedy.json"));
  const auto bytes = record.at("prompt").get<std::string>();
  auto expected = record.at("completion_ids").get<Tokens>();
  expected.resize(tokens);

  // LongRoPE keeps generation to the original context.
  const int64_t context = family == "phi3" ? 20 : 32;
  GeneratorOptions options{
      .batch = 2, .context = context, .device = device, .compute = DType::kF32};
  Generator cached = Must(CompileFixture(family, options));
  options.device = DeviceKind::kCpu;
  options.cache = false;
  Generator uncached = Must(CompileFixture(family, options));
  REQUIRE(cached.options().cache);

  const std::vector<Tokens> prompts = {
      SomeTokens(1), Tokens(bytes.begin(), bytes.end()), SomeTokens(19, 2)};
  const Settings settings{.max_new_tokens = tokens};
  const std::vector<Tokens> added = Must(cached.Generate(prompts, settings));
  CHECK(added[1] == expected);
  CHECK(added == Must(uncached.Generate(prompts, settings)));

  // These grow by one token and by several, and then part from the text before.
  for (const int64_t length : {9, 10, 11, 20, 4}) {
    CAPTURE(length);
    const Tokens text = SomeTokens(length, 3);
    CheckSameScores(Must(cached.Score(text)), Must(uncached.Score(text)));
  }
}

}  // namespace shardwright::generate
