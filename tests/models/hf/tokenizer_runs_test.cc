// Runs with SentencePiece's tokenizers, and with new tokens.

#include <filesystem>
#include <string>

#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr const char* kNewTokens = R"(model.add_tokens=["<a>", "<b>"])";

// base/ is a model that knows text.txt by heart, with a bare tokenizer.model of
// 480 tokens.
class Owner : public User {
 protected:
  Owner() {
    fs::copy("tests/models/hf/fixture/tokenizer.model",
             folder_ / "llama.model");
    CheckEnded(Train({"model.config.vocab_size=480", "steps=150",
                      "data.tokenizer=llama.model", "output.dir=first"}),
               0);
    fs::rename(folder_ / "first/model", folder_ / "base");
    fs::remove(folder_ / "base/tokenizer.json");
    fs::remove(folder_ / "base/tokenizer_config.json");
    folder_.Write("tune.yaml",
                  R"({model: {from: base}, steps: 4, device: cpu, threads: 1,
        data: {train: a.jsonl, sequence_length: 32}, checkpoint: {every: 2, keep: 2},
        optimizer: {lr: 0.01}, output: {dir: out}})");
    folder_.Write("a.jsonl", R"({"text": "<a>the fox<b>"})");
  }

  Outcome Tune(const Strings& overrides) const {
    return Shardwright(Strings{"train", "tune.yaml"} + overrides);
  }

  json Sample(const std::string& model, const std::string& prompt) const {
    return Result({"sample", model, "--prompt", prompt, "--max-tokens=14",
                   "--device=cpu"});
  }
};

TEST_CASE_METHOD(Owner, "a sample has spaces for marks, but none before it") {
  const std::string rest = Sample("base", "the quick").at("completion");
  INFO(rest);
  CHECK(rest.starts_with(" brown fox"));
  // From an empty prompt the model starts with the prefix space.
  folder_.Write("a.jsonl", R"({"text": "the fox"})");
  CheckEnded(Tune({"steps=40", "checkpoint.every=40"}), 0);
  CHECK(Sample("out/model", "").at("completion") == "the fox");
}

TEST_CASE_METHOD(Owner, "new tokens train, resume, export and continue") {
  CheckEnded(Tune({kNewTokens}), 0);
  CHECK(json::parse(folder_.Read("out/model/config.json")).at("vocab_size") ==
        482);
  CHECK(Sample("out/model", "<b><a>").at("prompt_ids") == json{1, 481, 480});
  CHECK(folder_.Read("out/model/tokenizer.model") ==
        folder_.Read("llama.model"));

  const std::string weights = folder_.Read("out/model/model.safetensors");
  fs::remove_all(folder_ / "out/model");
  fs::remove_all(folder_ / "out/checkpoints/step-4");
  CheckEnded(Tune({kNewTokens}), 0, {"step 2"});
  CHECK((folder_.Read("out/model/model.safetensors") == weights));

  CheckEnded(Tune({kNewTokens, "model.from=out/model", "output.dir=with"}), 0);
  CheckEnded(Tune({"model.from=out/model", "output.dir=without"}), 0);
  for (const std::string file : {"config.json", "model.safetensors",
                                 "tokenizer.json", "tokenizer_config.json"}) {
    CAPTURE(file);
    CHECK((folder_.Read("with/model/" + file) ==
           folder_.Read("without/model/" + file)));
  }
}

TEST_CASE_METHOD(Owner, "new tokens need a tokenizer that the tables follow") {
  CheckEnded(Tune({kNewTokens, "data.tokenizer=bytes"}), 2,
             {"model.add_tokens needs a tokenizer"});
  CheckEnded(Train({kNewTokens}), 2, {"model.add_tokens needs a tokenizer"});
  const Strings other = {kNewTokens, "data.tokenizer=llama.model"};
  CheckEnded(Tune(other), 2, {"llama.model is another"});
  CheckEnded(Train(other), 2, {"set model.config.vocab_size=482"});
  CheckEnded(Train(other + Strings{"model.config.vocab_size=482"}), 0);
  CHECK(Sample("out/model", "<b>").at("prompt_ids") == json{1, 481});
  CheckEnded(
      Tune({kNewTokens, "model.from=base/config.json", "output.dir=new"}), 0,
      {"fresh parameters"});
  CHECK(Sample("new/model", "<b>").at("prompt_ids") == json{1, 481});
}

TEST_CASE_METHOD(User, "a file that is read in pieces gets one prefix space") {
  fs::copy("tests/data/tokenizer/fixture/llama2.json", folder_ / "t.json");
  // Each of these falls back to its byte, after <s> and the prefix space.
  folder_.Write("long.txt", std::string(1'500'000, '~'));
  CheckEnded(Shardwright({"tokenize", "--tokenizer=t.json", "--output=a.bin",
                          "long.txt"}),
             0);
  CHECK(folder_.Read("a.bin").size() == 1024 + 2 * 1'500'002);
}

}  // namespace
}  // namespace shardwright::testing
