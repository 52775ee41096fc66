#include "shardwright/models/hf/tokenizer_files.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/tokenizer.h"
#include "shardwright/io/input.h"
#include "shardwright/io/json.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/readers/mutator.h"

namespace shardwright::hf {
namespace {

using testing::CheckRefused;
using testing::Must;
using text::Tokenizer;
using Ids = std::vector<int32_t>;
using Floats = std::vector<float>;
using Tokens = std::vector<std::string>;

std::string Fixture(const std::string& name) {
  return Must(io::ReadText("tests/models/hf/fixture/" + name, 1 << 20));
}

// It has 480 tokens: <unk>, <s> and </s> are the first.
std::string Llama2Json() {
  return Must(
      io::ReadText("tests/data/tokenizer/fixture/llama2.json", 1 << 20));
}

absl::StatusOr<Tokenizer> Open(const Companions& files) {
  SW_ASSIGN_OR_RETURN(const MergedTokenizer merged,
                      MergeTokenizerFiles(files, "m/tokenizer"));
  return Tokenizer::FromTree(merged.tree, merged.files.at(kTokenizerFile),
                             "m/tokenizer");
}

// It has 480 tokens: <unk>, <s>, </s>, <tool> and then the bytes are the first.
Companions Bare(const std::string& config = "{}") {
  return {{kSentencePieceFile, Fixture("tokenizer.model")},
          {kTokenizerConfig, config}};
}

Ids Encode(const Tokenizer& tokenizer, std::string_view text) {
  Ids ids;
  Must(tokenizer.Encode(text, ids));
  return ids;
}

// The text of the tokens, which shows where a prefix space went.
std::string RoundTrip(const Companions& files, std::string_view text) {
  const Tokenizer tokenizer = Must(Open(files));
  std::string decoded;
  for (const int32_t id : Encode(tokenizer, text))
    decoded += tokenizer.Decode(id);
  return decoded;
}

TEST_CASE("a tokenizer.model gives the ids of SentencePiece") {
  const Tokenizer tokenizer = Must(Open(Bare()));
  const io::Json expected = io::Json::parse(Fixture("expected.json"));
  for (const io::Json& entry : expected["cases"]) {
    INFO(entry[0].dump());
    CHECK(Encode(tokenizer, entry[0].get<std::string>()) ==
          entry[1].get<Ids>());
  }
  CHECK(Encode(tokenizer, "<s><tool></s>") == Ids{1, 3, 2});
  CHECK(tokenizer.IsSpecial(1));
  CHECK_FALSE(tokenizer.IsSpecial(3));
  CHECK(std::ranges::equal(tokenizer.prefix(), Ids{1}));
  CHECK(tokenizer.suffix().empty());
}

TEST_CASE("the files beside a tokenizer.model apply") {
  CHECK(RoundTrip(Bare(), "a</s>b") == " a</s> b");
  CHECK(RoundTrip(Bare(R"({"legacy": false})"), "a</s>b") == " a</s>b");
  CHECK(RoundTrip(Bare(R"({"add_prefix_space": false})"), "a</s>b") ==
        "a</s>b");

  Companions files = Bare(
      R"({"add_bos_token": false, "add_eos_token": true, "eos_token": "<end>"})");
  files[kAddedTokensFile] = R"({"<pad>": 480, "<end>": 481})";
  const Tokenizer tokenizer = Must(Open(files));
  CHECK(Encode(tokenizer, "<end><pad>") == Ids{481, 480});
  CHECK(tokenizer.prefix().empty());
  CHECK(std::ranges::equal(tokenizer.suffix(), Ids{481}));

  const Companions merged = Must(MergeTokenizerFiles(files, "m/t")).files;
  CHECK(merged.contains(kSentencePieceFile));
  CHECK((Must(MergeTokenizerFiles(merged, "m/t")).files == merged));
}

TEST_CASE("only add_prefix_space lets Llama's class change a tokenizer.json") {
  const auto with = [](const std::string& fields) {
    return RoundTrip(
        {{kTokenizerFile, Llama2Json()},
         {kTokenizerConfig,
          R"({"tokenizer_class": "LlamaTokenizer", )" + fields + "}"}},
        "a</s>b");
  };
  CHECK(with(R"("legacy": false)") == " a</s> b");
  CHECK(with(R"("legacy": false, "add_prefix_space": true)") == " a</s>b");
  CHECK(with(R"("add_prefix_space": false)") == "a</s>b");
}

TEST_CASE("other SentencePiece models are refused by name") {
  const auto refusal = [](const std::string& model) {
    return Open({{kSentencePieceFile, model}}).status();
  };
  CheckRefused(refusal(Fixture("unigram.model")),
               {"m/tokenizer: ", "Unigram", "input_ids"});
  CheckRefused(refusal(Fixture("collapsing.model")),
               {"remove_extra_whitespaces"});
  CheckRefused(refusal("IQ== 0\nIg== 1\n"), {"not a SentencePiece model"});
}

TEST_CASE("damaged tokenizers are refused, or work") {
  testing::Mutator mutator(1);
  Companions sound =
      Bare(R"({"tokenizer_class": "LlamaTokenizer", "add_prefix_space": true,
      "legacy": false, "added_tokens_decoder": {"480": {"content": "<a>", "lstrip": true}}})");
  const std::string converted =
      Must(MergeTokenizerFiles(sound, "m/t")).files.at(kTokenizerFile);
  const std::vector<Companions> samples = {
      sound, {{kTokenizerFile, converted}}, {{kTokenizerFile, Llama2Json()}}};
  int opened = 0;
  for (int trial = 0; trial < 900; ++trial) {
    CAPTURE(trial);
    Companions files = samples[trial % samples.size()];
    std::string& content =
        (trial % 2 == 0 ? *files.begin() : *files.rbegin()).second;
    content = mutator.Mutate(content);
    const absl::StatusOr<Tokenizer> tokenizer = Open(files);
    if (!tokenizer.ok()) {
      CheckRefused(tokenizer.status(), {"m/"});
      continue;
    }
    ++opened;
    constexpr std::string_view kText =
        "The  ferry <a></s>\n渡船 \u00FE\u2581 leaves at 7.";
    const size_t cut = tokenizer->SafeCut(kText);
    Ids whole;
    std::vector<text::ByteSpan> spans;
    Must(tokenizer->EncodeWithOffsets(kText, whole, spans));
    if (cut == 0) continue;
    Ids ids = Encode(*tokenizer, kText.substr(0, cut));
    Must(tokenizer->EncodeContinuation(kText.substr(cut), ids));
    CHECK(ids == whole);
  }
  CHECK(opened > 10);
}

// An untied model with a tokenizer of 480 tokens. Element i of the embedding is
// i, and of the head -i, and rows have 2.
struct Model {
  explicit Model(int rows) {
    dir.Write("config.json",
              absl::StrCat(R"({"hidden_size": 2, "intermediate_size": 2,
        "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": )",
                           rows, "}"));
    dir.Write(kTokenizerFile, Llama2Json());
    Must(io::WriteSafetensors(
        dir / "model.safetensors",
        Must(ReadModelConfig({dir.path()})).Tensors(), DType::kF32,
        [](std::string_view name, int64_t offset, std::span<float> values) {
          for (float& value : values)
            value = static_cast<float>(name == "lm_head.weight" ? -offset++
                                                                : offset++);
          return absl::OkStatus();
        }));
  }

  ModelOptions With(const Tokens& tokens) const {
    return {dir.path(), {}, tokens};
  }

  testing::Scratch dir;
};

Floats Elements(const ModelSource& source, std::string_view name, int64_t begin,
                int64_t end) {
  Floats values(end - begin);
  Must(source.weights(name, begin, values));
  return values;
}

// The mean of the rows (0, 1) to (958, 959) is (479, 480).
TEST_CASE("new tokens get rows at the mean of the old") {
  constexpr std::string_view kEmbedding = "model.embed_tokens.weight";
  const Tokens tokens = {"<a>", "</s>", "<b>", "<a>"};
  SECTION("in tables that grow") {
    const Model model(480);
    const ModelSource source = Must(OpenModel(model.With(tokens)));
    CHECK(source.config.vocab_size() == 482);
    CHECK(Must(ReadModelConfig(model.With(tokens))).vocab_size() == 482);
    CHECK(Elements(source, kEmbedding, 959, 964) ==
          Floats{959, 479, 480, 479, 480});
    CHECK(Elements(source, "lm_head.weight", 961, 963) == Floats{-480, -479});
    const Tokenizer tokenizer = Must(Open(source.companions));
    CHECK(Encode(tokenizer, "<b><a></s>") == Ids{481, 480, 2});
    CHECK(tokenizer.IsSpecial(481));
  }
  SECTION("in spare rows") {
    const Model model(484);
    const ModelSource source = Must(OpenModel(model.With(tokens)));
    CHECK(source.config.vocab_size() == 484);
    CHECK(Elements(source, kEmbedding, 959, 966) ==
          Floats{959, 479, 480, 479, 480, 964, 965});
  }
  SECTION("in tables that were short of the tokenizer") {
    const Model model(479);
    const ModelSource source = Must(OpenModel(model.With({"<a>"})));
    CHECK(source.config.vocab_size() == 481);
    CHECK(Elements(source, kEmbedding, 957, 962) ==
          Floats{957, 478, 479, 478, 479});
  }
}

TEST_CASE("a new token must be text") {
  const Model model(480);
  for (const char* token : {"", "\xFF"}) {
    CheckRefused(OpenModel(model.With({token})).status(),
                 {"model.add_tokens", "UTF-8"});
  }
}

}  // namespace
}  // namespace shardwright::hf
