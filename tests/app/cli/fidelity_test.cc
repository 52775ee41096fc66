// A run reads what its files say, and exports the model that it measured.

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;
using absl::StrContains;
using Catch::Approx;
using nlohmann::json;

// base/ is a model with the tokenizer of SmolLM2's kind: <|endoftext|> is 0,
// <|im_start|> 1, <|im_end|> 2, and 480 is the next free id.
class Downloader : public User {
 protected:
  Downloader() {
    CheckEnded(
        Train({"model.config.vocab_size=600", "steps=20", "output.dir=first"}),
        0);
    fs::rename(folder_ / "first/model", folder_ / "base");
    fs::copy("tests/data/tokenizer/fixture/smollm2.json",
             folder_ / "base/tokenizer.json");
    folder_.Write("run.yaml",
                  R"({model: {from: base}, steps: 2, device: cpu, threads: 1,
        data: {train: a.jsonl, sequence_length: 32}, output: {dir: out}})");
    folder_.Write("a.jsonl", R"({"prompt": "the cat", "completion": " sat"})");
  }

  json Exported(const std::string& name) const {
    return json::parse(folder_.Read("out/model/" + name));
  }

  json Ids(const std::string& model, const std::string& text) const {
    return Result({"sample", model, "--prompt", text, "--max-tokens=1",
                   "--device=cpu"})
        .at("prompt_ids");
  }
};

TEST_CASE_METHOD(Downloader,
                 "the export keeps what a run in fp32 has learned") {
  CheckEnded(Train({"output.export=bf16", "output.dir=narrow"}), 0,
             {"may undo small updates"});
  const Strings run = {"model.from=narrow/model", "data.validation=a.jsonl",
                       "optimizer.lr=5e-6", "steps=20"};
  const std::string compute = GENERATE("fp32", "bf16", "fp16");
  const std::string precision = "precision.compute=" + compute;
  CheckEnded(Train(run + Strings{precision}), 0);
  CheckEnded(Shardwright({"export", "out", "copy"}), 0);
  CHECK(Exported("config.json").at("dtype") ==
        (compute == "bf16" ? "bfloat16" : "float32"));
  for (const char* model : {"model.from=out/model", "model.from=copy"}) {
    CHECK(Result({"eval", "run.yaml", model, precision}).at("loss") ==
          Approx(Metric("validation_loss").back().get<double>()).epsilon(1e-6));
  }
}

TEST_CASE_METHOD(Downloader, "the export stops where it was trained to") {
  folder_.Write("base/tokenizer_config.json", R"({"eos_token": "<|im_end|>"})");
  folder_.Write("base/generation_config.json",
                GENERATE(R"({"eos_token_id": 0})", "{}"));
  CheckEnded(Train({"model.config.eos_token_id=0"}), 0);
  CHECK(Exported("config.json").at("eos_token_id") == json{0, 2});
  CHECK(Exported("generation_config.json").at("eos_token_id") == json{0, 2});
}

// The ids are those of transformers 5.17.
TEST_CASE_METHOD(Downloader,
                 "the files beside tokenizer.json add and name tokens") {
  SECTION("added_tokens_decoder, which rules out the older files") {
    folder_.Write("base/tokenizer_config.json",
                  R"({"eos_token": "<b>", "added_tokens_decoder": {
        "480": {"content": "<a>", "rstrip": true}, "481": {"content": "<b>", "special": true}}})");
    folder_.Write("base/special_tokens_map.json", R"({"eos_token": "<c>"})");
  }
  SECTION("added_tokens.json and special_tokens_map.json") {
    folder_.Write("base/tokenizer_config.json",
                  R"({"eos_token": "<|im_end|>"})");
    folder_.Write("base/added_tokens.json", R"({"<b>": 481, "<a>": 480})");
    folder_.Write("base/special_tokens_map.json",
                  R"({"eos_token": {"content": "<b>"}})");
  }
  SECTION("special tokens that nothing lists") {
    folder_.Write("base/tokenizer_config.json",
                  R"({"eos_token": "<b>", "bos_token": "<a>",
        "add_bos_token": true, "tokenizer_class": "LlamaTokenizerFast"})");
  }
  CHECK(Ids("base", "<b><a><|im_end|>") == json{481, 480, 2});
  CheckEnded(Train(), 0);
  CHECK(Exported("config.json").at("eos_token_id") == 481);
  const json config = Exported("tokenizer_config.json");
  CHECK(config.at("tokenizer_class") == "PreTrainedTokenizerFast");
  CHECK(config.at("eos_token") == "<b>");
  CHECK(!config.contains("add_bos_token"));
  fs::remove(folder_ / "out/model/tokenizer_config.json");
  CHECK(Ids("out/model", "<b><a><|im_end|>") == json{481, 480, 2});
}

TEST_CASE_METHOD(Downloader, "every chat template reaches the export") {
  const Strings names = {"chat_template.jinja",
                         "additional_chat_templates/rag.jinja"};
  for (const std::string& name : names) folder_.Write("base/" + name, name);
  CheckEnded(Train(), 0);
  CheckEnded(Shardwright({"export", "out", "copy"}), 0);
  for (const std::string& name : names) {
    CHECK(folder_.Read("out/model/" + name) == name);
    CHECK(folder_.Read("copy/" + name) == name);
  }
}

TEST_CASE_METHOD(Downloader, "a folder that lacks a part is refused") {
  SECTION("its weights") {
    fs::remove(folder_ / "base/model.safetensors");
    CheckEnded(Train(), 2, {"has no weights", "base/config.json"});
    CheckEnded(Train({"model.from=base/config.json"}), 0, {"fresh parameters"});
  }
  SECTION("a merge of its adapter") {
    folder_.Write("base/adapter_config.json", "{}");
    CheckEnded(Shardwright({"eval", "run.yaml"}), 2, {"has an adapter"});
  }
  SECTION("a tokenizer that we can read") {
    fs::remove(folder_ / "base/tokenizer.json");
    CheckEnded(Train(), 2, {"has no tokenizer", "data.tokenizer=bytes"});
    folder_.Write("base/vocab.txt", "a");
    CheckEnded(Train({"model.from=base/config.json"}), 2,
               {"but no tokenizer.json"});
    CheckEnded(Train({"data.tokenizer=bytes"}), 0);
    CHECK(folder_.List("out/model") ==
          Strings{"config.json", "model.safetensors"});
  }
  SECTION("the end of a file") {
    folder_.Write("base/tokenizer_config.json", R"({"eos_token": )");
    CheckEnded(Train(), 2, {"tokenizer_config.json: not valid JSON"});
  }
}

TEST_CASE_METHOD(Downloader, "a packed row trains as its samples do apart") {
  const auto step = [&](const std::string& lines) {
    folder_.Write("a.jsonl", lines);
    CheckEnded(Train({"steps=1", "output.overwrite=true"}), 0);
    return Metrics().at(0);
  };
  const json apart =
      step("{\"input_ids\": [5, 6, 7]}\n{\"input_ids\": [8, 9, 10, 11]}");
  for (const char* boundaries :
       {R"("position_ids": [0, 1, 2, 0, 1, 2, 3])", R"("seq_lengths": [3, 4])",
        R"("attention_mask": [1, 1, 1, 2, 2, 2, 2])",
        R"("seq_idx": [0, 0, 0, 1, 1, 1, 1])",
        R"("cu_seq_lens_q": [0, 3, 7])"}) {
    CAPTURE(boundaries);
    const json packed = step(
        StrCat(R"({"input_ids": [5, 6, 7, 8, 9, 10, 11], )", boundaries, "}"));
    CHECK(packed.at("tokens") == 5);
    for (const char* key : {"loss", "grad_norm"}) {
      CHECK(packed.at(key) ==
            Approx(apart.at(key).get<double>()).epsilon(1e-6));
    }
  }
}

TEST_CASE_METHOD(User,
                 "a training glob leaves out validation and empty files") {
  const std::string text = folder_.Read("text.txt");
  folder_.Write("data/train.txt", text);
  folder_.Write("data/empty.txt", "");
  folder_.Write("data/val.txt", "held out, and never seen");
  const std::string validation = "data.validation=data/val.txt";
  CheckEnded(Train({"data.train=data/*.txt", validation}), 0,
             {StrCat(" on ", text.size(), " tokens"), "leaves out 1 file"});
  CheckEnded(Train({"data.train=data/v*", validation, "output.dir=b"}), 2,
             {"every file that it matches"});
}

TEST_CASE_METHOD(User, "by default, no sample loses its end") {
  folder_.Write(
      "a.jsonl",
      json{{"prompt", std::string(300, 'a')}, {"completion", "bc"}}.dump());
  const Strings run = {"data={train: a.jsonl, sequence_length: null}",
                       "steps=1"};
  CheckEnded(Train(run), 0);
  CHECK(Metric("tokens") == json{2});
  CHECK(StrContains(folder_.Read("out/config.yaml"), "sequence_length: 320"));
  CHECK(StrContains(Train(run).out, "already finished"));
}

TEST_CASE_METHOD(User, "every step of a decay learns") {
  CheckEnded(Train({"schedule.type=linear", "optimizer.lr=1"}), 0);
  CHECK(Metric("lr") == json{1, 0.75, 0.5, 0.25});
  CheckEnded(Train({"schedule.type=cosine", "steps=1", "output.dir=one"}), 0);
  CHECK(Metric("lr", "one") == json{0.01});
}

TEST_CASE_METHOD(User, "an auto length is at most the model's positions") {
  const Strings run = {"data.sequence_length=auto",
                       "model.config.max_position_embeddings=16"};
  CheckEnded(Train(run), 0);
  CHECK(StrContains(folder_.Read("out/config.yaml"), "sequence_length: 16\n"));
  CHECK(StrContains(Shardwright(Strings{"plan", "run.yaml"} + run).out,
                    "16 tokens a sample"));
}

TEST_CASE_METHOD(User, "a micro-batch is no larger than a rank's share") {
  const Strings run = {"batch.micro=100", "ranks=2"};
  CheckEnded(Train(run), 0, {"batch.micro is 100, and a rank has only 2"});
  CHECK(json::parse(folder_.Read("out/summary.json"))
            .at("plan")
            .at("micro_batch") == 2);
  CHECK(StrContains(Train(run).out, "already finished"));
}

}  // namespace
}  // namespace shardwright::testing
