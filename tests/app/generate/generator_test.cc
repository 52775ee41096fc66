#include "shardwright/app/generate/generator.h"

#include <memory>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/app/generate/text_stream.h"
#include "shardwright/engine/weights.h"
#include "shardwright/ir/functions.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/app/generate/checks.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/parity/cases.h"

namespace shardwright::generate {
namespace {

using testing::CheckRefused;
using testing::Must;

GeneratorOptions OnCpu(int64_t context, bool cache = true) {
  return {.context = context, .device = DeviceKind::kCpu, .cache = cache};
}

// 24 tokens take the text past the model's positions.
TEST_CASE("each family gives the tokens of transformers, with a cache or not") {
  for (const parity::Case& family : parity::kFamilies)
    CheckFamily(std::string(family.model), DeviceKind::kCpu, 24);
}

TEST_CASE("a token is read once, and a long prompt in chunks") {
  Generator generator = Must(CompileFixture("tied", OnCpu(400)));
  Tokens text = SomeTokens(290);
  CheckSameScores(
      Must(generator.Score(text)),
      Must(Must(CompileFixture("tied", OnCpu(400, false))).Score(text)));
  CHECK(generator.tokens_read() == 290);

  // The prompt's last token is read again, and the last new one is not yet.
  const Tokens added =
      Must(generator.Generate({&text, 1}, {.max_new_tokens = 10})).front();
  CHECK(generator.tokens_read() == 300);
  text.insert(text.end(), added.begin(), added.end());
  text.push_back(5);
  Must(generator.Score(text));
  CHECK(generator.tokens_read() == 302);
}

TEST_CASE("a recurrent state goes on with its text, and cannot go back") {
  Generator generator = Must(CompileFixture("qwen3_5", OnCpu(32)));
  Generator uncached = Must(CompileFixture("qwen3_5", OnCpu(32, false)));
  Must(generator.Score(SomeTokens(20)));
  Tokens text = SomeTokens(21);
  CheckSameScores(Must(generator.Score(text)), Must(uncached.Score(text)));
  CHECK(generator.tokens_read() == 21);

  text[10] = (text[10] + 1) % 53;
  CheckSameScores(Must(generator.Score(text)), Must(uncached.Score(text)));
  CHECK(generator.tokens_read() == 42);
}

// Each of the two rounds about as often as the other, in other places.
TEST_CASE("the cache works in 16 bits") {
  for (const char* family : {"gpt2", "qwen3", "qwen3_5", "gemma2"}) {
    GeneratorOptions options = OnCpu(32);
    options.compute = DType::kBF16;
    const Tokens text = SomeTokens(21);
    CheckSameScores(
        Must(Must(CompileFixture(family, options)).Score(text)),
        Must(Must(CompileFixture(family, OnCpu(32, false))).Score(text)),
        0x1p-4);
  }
}

TEST_CASE("a weight that only begins like a 16-bit one is not rounded") {
  const hf::ModelSource source =
      Must(hf::OpenModel({"tests/parity/fixture/llama3/model/config.json",
                          {{"vocab_size", "999"}}}));
  const NetworkFactory build = [&](int64_t length, nn::Row row) {
    return source.config.Build(length, row);
  };
  const WeightSource random = RandomWeights(*build(1, nn::Row::kSequence), 0);
  const WeightSource weights = [&](std::string_view name, int64_t offset,
                                   std::span<float> values) {
    const absl::Status status = random(name, offset, values);
    for (int64_t i = 0; i < std::ssize(values) && offset + i < 4096; ++i)
      values[i] = Widen(DType::kBF16, Narrow(DType::kBF16, values[i]));
    return status;
  };
  const auto score = [&](bool cache) {
    return Must(Must(Generator::Compile(build, weights, OnCpu(8, cache)))
                    .Score(Tokens{998, 700, 3}));
  };
  CheckSameScores(score(true), score(false));
}

// A token's state is its own row, and if it `looks_back` plus that of the token
// before.
class Bigrams : public nn::LanguageModel {
 public:
  Bigrams(int64_t length, nn::Row row, bool looks_back)
      : LanguageModel(length, row), looks_back_(looks_back) {}

 protected:
  Decoded Decode(Tensor tokens, Tensor /*positions*/) const override {
    const Tensor x = table_(tokens);
    if (!looks_back_) return {x};
    return {x + Concat({Slice(x, 1, 0, 1), Slice(x, 1, 0, length() - 1)}, 1)};
  }
  Tensor Head(Tensor states) const override { return table_.Project(states); }

 private:
  bool looks_back_;
  nn::Embedding table_{this, "table", 9, 4};
};

TEST_CASE("a network that mixes tokens outside attention gets no cache") {
  for (const bool looks_back : {false, true}) {
    const NetworkFactory build = [=](int64_t length, nn::Row row) {
      return std::make_unique<Bigrams>(length, row, looks_back);
    };
    Generator generator = Must(Generator::Compile(
        build, RandomWeights(*build(2, nn::Row::kSequence), 0), OnCpu(8)));
    CHECK(generator.options().cache == !looks_back);
    const std::vector<float> scores = Must(generator.Score(Tokens{1, 2, 3}));
    CHECK((scores != Must(generator.Score(Tokens{1, 4, 3}))) == looks_back);
  }
}

TEST_CASE("a text ends at a stop token or a limit, and has draws of its own") {
  GeneratorOptions options = OnCpu(32);
  options.batch = 3;
  Generator three = Must(CompileFixture("qwen2", options));
  Generator one = Must(CompileFixture("qwen2", OnCpu(32)));
  const std::vector<Tokens> prompts(4, SomeTokens(5));
  Settings settings{.choice = {.temperature = 3}, .max_new_tokens = 12};
  std::vector<Tokens> heard(prompts.size());
  const std::vector<Tokens> added =
      Must(three.Generate(prompts, settings, [&](size_t prompt, int32_t token) {
        heard[prompt].push_back(token);
        return absl::OkStatus();
      }));
  CHECK(heard == added);
  CHECK(added[0] != added[1]);
  CHECK(added == Must(one.Generate(prompts, settings)));

  settings.stop_tokens = {added[1][0]};
  settings.max_length = 9;
  const std::vector<Tokens> cut = Must(three.Generate(prompts, settings));
  CHECK(cut[1] == Tokens{added[1][0]});
  CHECK(cut[3] == Tokens(added[3].begin(), added[3].begin() + 4));

  CHECK(Must(one.Generate(prompts, {.max_new_tokens = 2, .vocabulary = 1})) ==
        std::vector(4, Tokens{0, 0}));
}

TEST_CASE("what a generator cannot do is refused") {
  CheckRefused(CompileFixture("gpt2", OnCpu(33)).status(), {"32 positions"});
  CheckRefused(CompileFixture("gpt2", OnCpu(0)).status(), {"context is 0"});
  GeneratorOptions small = OnCpu(32);
  small.device_bytes = 4096;
  CHECK(absl::IsResourceExhausted(CompileFixture("gpt2", small).status()));

  Generator generator = Must(CompileFixture("gpt2", OnCpu(32)));
  const auto generate = [&](const Tokens& prompt, const Settings& settings) {
    return generator.Generate({&prompt, 1}, settings).status();
  };
  CheckRefused(generate({}, {}), {"prompt 0 has no token"});
  CheckRefused(generate({1, 53}, {}), {"53", "0 to 52"});
  CheckRefused(generate({1}, {.choice = {.top_p = 2}}), {"top_p is 2"});
  CheckRefused(generate({1}, {.max_new_tokens = 0}), {"max_new_tokens is 0"});
}

TEST_CASE("a stream gives only whole characters") {
  TextStream stream(/*drops_space=*/true);
  CHECK(stream.Add("").empty());
  CHECK(stream.Add(" a\xE2\x82") == "a");
  CHECK(stream.Add("\xAC b\xF0") == "\u20AC b");
  CHECK(stream.Finish() == "\uFFFD");
}

}  // namespace
}  // namespace shardwright::generate
