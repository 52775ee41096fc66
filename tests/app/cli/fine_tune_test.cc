// Hugging Face folders and JSONL, through train, eval, sample and tokenize.

#include <cmath>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/io/json.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;
using absl::StrContains;
using Catch::Approx;
using nlohmann::json;

std::string Fixture(std::string_view name) {
  return fs::absolute("tests/parity/fixture") / name;
}
std::string Bpe() {
  return fs::absolute("tests/data/tokenizer/fixture/gpt2.json");
}

void CheckClose(const json& ours, const json& theirs) {
  REQUIRE(ours.size() == theirs.size());
  for (size_t i = 0; i < ours.size(); ++i) {
    CHECK(ours[i].get<double>() ==
          Approx(theirs[i].get<double>()).epsilon(1e-4));
  }
}

class FineTuner : public User {
 protected:
  // The recipe that PyTorch followed for the family's record.
  void WriteFamilyConfig(const std::string& family) const {
    const json config = {{"model", {{"from", Fixture(family + "/model")}}},
                         {"data",
                          {{"train", Fixture("samples.jsonl")},
                           {"sequence_length", 24},
                           {"shuffle", false}}},
                         {"batch", {{"global", 12}}},
                         {"epochs", 1},
                         {"optimizer",
                          {{"type", "sgd"},
                           {"lr", 0.05},
                           {"weight_decay", 0.1},
                           {"decay_vectors", true},
                           {"clip_norm", 0}}},
                         {"device", "cpu"},
                         {"threads", 1},
                         {"output", {{"dir", "out"}, {"export", "fp32"}}}};
    folder_.Write("run.yaml", config.dump());
  }

  // Sample i has sizes[i] tokens.
  void WriteSamples(const std::vector<int>& sizes) const {
    std::string lines;
    int next = 1;
    for (const int size : sizes) {
      std::vector<int> ids(size);
      for (int& id : ids) id = (next = next * 75 % 65537) % 128;
      lines += json{{"input_ids", ids}}.dump() + "\n";
    }
    folder_.Write("a.jsonl", lines);
  }

  std::vector<float> Weight(const std::string& model,
                            const std::string& name) const {
    const io::StoredTensor tensor =
        Must(io::OpenSafetensors(folder_ / (model + "/model.safetensors")))
            .at(name);
    std::vector<float> values(Elements(tensor.shape));
    Must(tensor.Read(0, values));
    return values;
  }
};

TEST_CASE_METHOD(FineTuner,
                 "each family trains and samples as in transformers") {
  for (const std::string family :
       {"llama3", "smollm2", "mistral", "qwen2", "qwen3", "gpt2", "mixtral",
        "qwen3_moe", "gemma3"}) {
    CAPTURE(family);
    WriteFamilyConfig(family);
    CheckEnded(Train({"ranks=3", "sharding.stage=3", "output.dir=" + family}),
               0,
               {"of 53 training samples are truncated", "no unmasked target"});
    const json record = Must(io::ReadJsonObject(Fixture(family + "/sgd.json")));
    CheckClose(Metric("loss", family), record.at("loss"));
    CheckClose(Metric("grad_norm", family), record.at("grad_norm"));

    const json greedy =
        Must(io::ReadJsonObject(Fixture(family + "/greedy.json")));
    CHECK(Result({"sample", Fixture(family + "/model"), "--prompt",
                  greedy.at("prompt"), "--max-tokens=24", "--device=cpu"})
              .at("completion_ids") == greedy.at("completion_ids"));
  }
}

TEST_CASE_METHOD(FineTuner, "eval gives the loss that training validated") {
  WriteFamilyConfig("mixtral");
  CheckEnded(Train({"data.validation=0.2"}), 0);
  const Strings eval = {"eval", "run.yaml", "data.validation=0.2",
                        "model.from=out/model"};
  const auto with = [&](const Strings& more) {
    Strings arguments = eval;
    arguments.insert(arguments.end(), more.begin(), more.end());
    return Result(arguments);
  };
  const json result = with({});
  const double loss = Metric("validation_loss").back();
  CHECK(result.at("loss") == Approx(loss).epsilon(1e-5));
  CHECK(result.at("samples") == 11);
  for (const Strings& layout :
       {Strings{"ranks=3", "sharding.stage=3", "recompute=full"},
        Strings{
            "offload={optimizer: host, parameters: host, activations: host}"},
        Strings{"ranks=2", "compile.pipeline=deepcompile"},
        Strings{"ranks=2", "compile.pipeline=eager"}}) {
    CHECK(with(layout).at("loss") == Approx(loss).epsilon(1e-5));
  }
  // Perplexity leaves out what balances the experts.
  const double plain =
      with({"model.config.output_router_logits=false"}).at("loss");
  CHECK(plain < loss - 0.5);
  CHECK(result.at("perplexity") == Approx(std::exp(plain)).epsilon(1e-4));
  CheckEnded(Shardwright({"eval", "run.yaml"}), 0,
             {"before training", "on data.train"});
}

TEST_CASE_METHOD(FineTuner, "M2: no rank runs out of data first") {
  WriteSamples({2, 3, 5, 9, 17, 33, 2, 2, 65, 129});
  const auto run = [&](int ranks) {
    const std::string dir = StrCat("n", ranks);
    CheckEnded(
        Train({"data={train: a.jsonl, validation: a.jsonl, sequence_length: "
               "128, shuffle: false}",
               "epochs=1", StrCat("ranks=", ranks), "output.dir=" + dir}),
        0);
    CHECK(Metric("tokens", dir) == json{15, 50, 192});
    return Metric("validation_loss", dir).back();
  };
  const json alone = run(1);
  CheckClose({run(3), run(4)}, {alone, alone});
}

TEST_CASE_METHOD(FineTuner, "M3: lengths from 2 to 512 need one compilation") {
  WriteSamples({2, 512, 3, 300, 511, 2, 77, 256, 2, 2, 2, 2});
  const Strings common = {
      "data={train: a.jsonl, sequence_length: 512, shuffle: false}",
      "epochs=1"};
  CheckEnded(Train({common[0], common[1], "output.dir=alone"}), 0);
  // A compilation after the first step would write the dump again.
  const auto remove_dump = [&](int /*process*/) {
    CHECK(fs::remove_all(folder_ / "dump") > 0);
  };
  CheckEnded(Train({common[0], common[1], "ranks=3", "sharding.stage=3",
                    "compile.dump=dump"},
                   {.signal_after = "step 1/", .before_signal = remove_dump}),
             0);
  CHECK_FALSE(fs::exists(folder_ / "dump"));
  CheckClose(Metric("loss"), Metric("loss", "alone"));
  CheckClose(Metric("grad_norm"), Metric("grad_norm", "alone"));
}

TEST_CASE_METHOD(FineTuner, "packing lowers the number of micro-steps") {
  const auto gathered = [&](int size) {
    WriteSamples(std::vector(16, size));
    CheckEnded(Train({"data.train=a.jsonl", "batch={global: 16, micro: 1}",
                      "steps=1", "ranks=2", "sharding.stage=3",
                      "compile.pipeline=eager", StrCat("output.dir=", size)}),
               0);
    return json::parse(folder_.Read(StrCat(size, "/summary.json")))
        .at("measured")
        .at("gathered_bytes")
        .get<int64_t>();
  };
  // 2, 4 and 8 micro-steps, each of which gathers the weights.
  const int64_t two = gathered(3);
  const int64_t four = gathered(5);
  CHECK(four > two);
  CHECK(gathered(9) - four == 2 * (four - two));
}

TEST_CASE_METHOD(FineTuner,
                 "M4: frozen weights stay, with no state and no reduction") {
  const std::string layers = "model.config.num_hidden_layers=3";
  const std::string freeze = "model.freeze=*.layers.1.*";
  const Strings run = {layers, freeze, "ranks=2", "sharding.stage=3",
                       "optimizer.weight_decay=0.1"};
  const auto train = [&](Strings more) {
    more.insert(more.begin(), run.begin(), run.end());
    return Train(more);
  };
  CheckEnded(train({"optimizer.lr=0", "steps=1", "output.dir=first"}), 0);
  // 4 * 16 * 16 of attention, 3 * 16 * 24 of the MLP, and two norms.
  constexpr int64_t kFrozen = 2208;
  CheckEnded(train({"stop_after=2"}), 0,
             {StrCat(kFrozen, " of the parameters are frozen")});
  CheckEnded(train({"seed=9", "ranks=3"}), 0, {"Resuming after step 2"});
  for (const int layer : {0, 1, 2}) {
    const std::string name =
        StrCat("model.layers.", layer, ".mlp.up_proj.weight");
    CHECK((Weight("out/model", name) == Weight("first/model", name)) ==
          (layer == 1));
  }

  const json all =
      Result({"plan", "run.yaml", layers, "ranks=2", "sharding.stage=3"});
  const json some = Result(
      {"plan", "run.yaml", layers, "ranks=2", "sharding.stage=3", freeze});
  CHECK(all.at("reduced_bytes").get<int64_t>() -
            some.at("reduced_bytes").get<int64_t>() ==
        4 * kFrozen);
  int frozen_tensors = 0;
  for (const auto& [name, tensor] : Must(io::OpenSafetensors(
           folder_ / "out/checkpoints/step-2/rank-00000.safetensors"))) {
    frozen_tensors += StrContains(name, ".layers.1.") ? 1 : 0;
  }
  CHECK(frozen_tensors == 9);  // The weights alone.

  CheckEnded(Train({"model.freeze=layers.0", "output.dir=x"}), 2,
             {"matches no parameter", "'*.layers.0.*'"});
  CheckEnded(Train({"model.freeze=*", "output.dir=x"}), 2, {"frozen"});
}

TEST_CASE_METHOD(FineTuner, "a model with 4-bit weights is saved as trained") {
  CheckEnded(Train({"model.quantize=nf4", "output.dir=x"}), 2,
             {"model.quantize", "trains", "lora.rank"});

  const Strings run = {"model.freeze=*.mlp.*", "model.quantize=nf4", "ranks=2",
                       "sharding.stage=3"};
  CheckEnded(Train(run + Strings{"output.dir=straight"}), 0);
  CheckEnded(Train(run + Strings{"stop_after=2"}), 0);
  CheckEnded(Train(run + Strings{"model.quantize=none"}), 2,
             {"model.quantize"});
  CheckEnded(Train(run), 0, {"Resuming after step 2"});
  CheckEnded(Shardwright({"export", "out/checkpoints", "exported"}), 0);
  const std::string weights = folder_.Read("straight/model/model.safetensors");
  CHECK((folder_.Read("out/model/model.safetensors") == weights));
  CHECK((folder_.Read("exported/model.safetensors") == weights));

  auto block = Weight("exported", "model.layers.0.mlp.up_proj.weight");
  block.resize(64);
  CHECK(std::set(block.begin(), block.end()).size() <= 16);
}

TEST_CASE_METHOD(FineTuner, "M5: the rates do not depend on the layout") {
  WriteSamples(std::vector(10, 5));
  for (const auto& [ranks, micro] : {std::pair(1, 4), {2, 1}, {3, 2}}) {
    const std::string dir = StrCat("n", ranks);
    CheckEnded(Train({"data.train=a.jsonl", "epochs=2",
                      "schedule={type: linear, warmup_steps: 2}",
                      StrCat("ranks=", ranks), StrCat("batch.micro=", micro),
                      "output.dir=" + dir}),
               0);
    CheckClose(Metric("lr", dir), {0.005, 0.01, 0.01, 0.0075, 0.005, 0.0025});
  }
}

TEST_CASE_METHOD(FineTuner,
                 "a run by epochs resumes, and knows when it is done") {
  WriteSamples({3, 9, 4, 1, 7, 2, 5, 6, 8, 3});
  const std::string data = "data.train=a.jsonl";
  CheckEnded(Train({data, "epochs=1.5", "output.dir=whole"}), 0);
  CheckEnded(Train({data, "epochs=1.5", "stop_after=2"}), 0);
  CheckEnded(Train({data, "epochs=1.5", "batch.global=2"}), 2,
             {"another batch.global"});
  CheckEnded(Train({data, "epochs=1.5"}), 0, {"Resuming after step 2"});
  CHECK(Metric("loss").size() == 5);
  CHECK(Metric("loss") == Metric("loss", "whole"));
  CHECK(StrContains(Train({data, "epochs=1.5"}).out, "already finished"));
  CheckEnded(Train({"epochs=1", "steps=3"}), 2, {"both set"});
}

TEST_CASE_METHOD(FineTuner,
                 "a step with no target changes no weight under SGD") {
  WriteSamples({5, 1});
  const Strings run = {"data={train: a.jsonl, shuffle: false}",
                       "batch.global=1", "optimizer.type=sgd"};
  CheckEnded(Train({run[0], run[1], run[2], "steps=1", "output.dir=one"}), 0);
  CheckEnded(Train({run[0], run[1], run[2], "steps=2"}), 0);
  CHECK(Metric("tokens") == json{4, 0});
  CHECK(Weight("out/model", "lm_head.weight") ==
        Weight("one/model", "lm_head.weight"));
}

TEST_CASE_METHOD(FineTuner, "a model learns an answer, and where it ends") {
  folder_.Write("a.jsonl", R"({"prompt": "the cat", "completion": " sat là"}
                              {"prompt": "the dog", "completion": " ran"})");
  const Outcome trained = Train(
      {"data={train: a.jsonl, sequence_length: 16}", "data.tokenizer=" + Bpe(),
       "model.config.vocab_size=512", "steps=80", "sample.prompt=the dog"});
  CheckEnded(trained, 0);
  CHECK(trained.out.ends_with("Sample:\nthe dog ran\n"));
  CHECK(Shardwright({"sample", "out/model", "--prompt=the cat"}).out ==
        "the cat sat là\n");

  const auto draw = [&](const char* seed) {
    return Result({"sample", "out/model", "--prompt=the", "--temperature=9",
                   "--max-tokens=8", seed});
  };
  CHECK(draw("--seed=1") == draw("--seed=1"));
  CHECK(draw("--seed=1") != draw("--seed=2"));
  CheckEnded(
      Shardwright({"sample", "out/model", "--prompt=a", "--temperature=-1"}), 2,
      {"--temperature"});
  CheckEnded(Shardwright({"sample", "out/model/config.json", "--prompt=a"}), 2,
             {"no weights"});
  CheckEnded(Shardwright({"sample", "out/model", "--chat", "--prompt=a"}), 2,
             {"no chat template"});

  const json drawn = draw("--seed=0");
  folder_.Write("out/model/generation_config.json",
                R"({"do_sample": true, "temperature": 9, "top_k": 0,
                    "max_new_tokens": 8, "num_beams": 2})");
  CHECK(Result({"sample", "out/model", "--prompt=the"}) == drawn);
  const Outcome greedy = Shardwright(
      {"sample", "out/model", "--prompt=the dog", "--temperature=0"});
  CheckEnded(greedy, 0, {"num_beams"});
  CHECK(greedy.out == "the dog ran\n");
}

TEST_CASE_METHOD(FineTuner, "a model that trained on chats holds one") {
  const auto chat = [](const Strings& roles, const Strings& contents) {
    json messages;
    for (size_t i = 0; i < roles.size(); ++i)
      messages.push_back({{"role", roles[i]}, {"content", contents[i]}});
    return json{{"messages", messages}}.dump() + "\n";
  };
  folder_.Write("a.jsonl", chat({"user", "assistant", "user", "assistant"},
                                {"cat", "sat", "and", "slept"}) +
                               chat({"system", "user", "assistant"},
                                    {"lie", "cat", "flew"}));
  folder_.Write("chat.jinja",
                "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}"
                "<|endoftext|>{% endfor %}"
                "{% if add_generation_prompt %}a:{% endif %}");
  const Outcome trained = Train(
      {"data={train: a.jsonl, sequence_length: 32, chat_template: chat.jinja}",
       "data.tokenizer=" + Bpe(), "model.config.vocab_size=512", "steps=120",
       "sample.prompt=cat"});
  CheckEnded(trained, 0);
  CHECK(trained.out.ends_with("Sample:\n> cat\nsat\n"));
  const Strings sample = {"sample", "out/model"};
  CHECK(Shardwright(sample + Strings{"--chat", "--system=lie", "--prompt=cat"})
            .out == "flew\n");
  CheckEnded(Shardwright(sample + Strings{"--system=lie", "--prompt=cat"}), 2,
             {"--chat"});

  folder_.Write("turns", "cat\n\nand\n");
  const Outcome talk = Shardwright(sample, {.input = "turns"});
  CheckEnded(talk, 0);
  CHECK(talk.out == "sat\nslept\n");
  folder_.Write("turns", "cat\ncat\n");
  const Outcome forgetful =
      Shardwright(sample + Strings{"--context=16"}, {.input = "turns"});
  CheckEnded(forgetful, 0, {"forgets the oldest 1 exchange"});
  CHECK(forgetful.out == "sat\nsat\n");
}

TEST_CASE_METHOD(FineTuner,
                 "the export names the end token of a new tokenizer") {
  CheckEnded(Train({"data.tokenizer=" + Bpe(),
                    "model.config={vocab_size: 512, eos_token_id: 2}"}),
             0);
  const json added = json::parse(folder_.Read("out/model/tokenizer.json"))
                         .at("added_tokens")
                         .at(0);
  CHECK(json::parse(folder_.Read("out/model/config.json")).at("eos_token_id") ==
        added.at("id"));
  CHECK(json::parse(folder_.Read("out/model/tokenizer_config.json"))
            .at("eos_token") == added.at("content"));
}

TEST_CASE_METHOD(FineTuner, "rotary settings give transformers' gradients") {
  const json record = Must(io::ReadJsonObject(Fixture("rotary.json")));
  json base = Must(io::ReadJsonObject(Fixture("llama3/model/config.json")));
  base.erase("rope_parameters");
  fs::create_directory(folder_ / "base");
  fs::copy(Fixture("llama3/model/model.safetensors"), folder_ / "base");
  folder_.Write("t.bin", TokenFile(record.at("tokens")));
  const Strings run = {"model={from: base, config: null}",
                       "data={train: t.bin, sequence_length: 24}", "steps=1",
                       "optimizer.lr=0", "output.overwrite=true"};
  for (const json& expected : record.at("cases")) {
    CAPTURE(expected.dump());
    json config = base;
    config.update(expected.at("fields"));
    folder_.Write("base/config.json", config.dump());
    // The export, at a rate of 0, must be the same model.
    for (const char* from : {"model.from=base", "model.from=out/model"}) {
      CheckEnded(Train(run + Strings{from}), 0);
      CHECK(Metric("loss")[0] ==
            Approx(expected.at("loss").get<double>()).epsilon(2e-6));
      CHECK(Metric("grad_norm")[0] ==
            Approx(expected.at("grad_norm").get<double>()).epsilon(1e-5));
    }
  }
  CHECK(record.at("cases").size() > 8);
}

TEST_CASE_METHOD(FineTuner,
                 "JSONL trains in the least memory that plan gives") {
  WriteSamples({300, 9, 4, 512});
  const std::string data = "data={train: a.jsonl, sequence_length: 512}";
  const int64_t least =
      Result({"plan", "run.yaml", data}).at("min_device_bytes");
  CheckEnded(Train({data, StrCat("memory.device=", least)}), 0);
}

TEST_CASE_METHOD(FineTuner, "tokenized text trains as the text does") {
  CheckEnded(Shardwright({"tokenize", "--tokenizer", Bpe(), "--output",
                          "new/t.bin", "--shard-tokens=100", "text.txt"}),
             0, {"Tokenizing"});
  CHECK(folder_.List("new").size() > 1);
  const Strings run = {"model.config.vocab_size=512",
                       "data.tokenizer=" + Bpe()};
  CheckEnded(Train({run[0], run[1], "output.dir=text"}), 0);
  CheckEnded(Train({run[0], run[1], "data.train=new/*.bin"}), 0);
  CHECK(Metric("loss") == Metric("loss", "text"));
  CHECK(fs::file_size(folder_ / "out/model/tokenizer.json") ==
        fs::file_size(Bpe()));
}

TEST_CASE_METHOD(FineTuner,
                 "a length beyond the model's positions is refused") {
  WriteFamilyConfig("gpt2");
  for (const char* command : {"train", "eval", "plan"}) {
    CheckEnded(Shardwright({command, "run.yaml", "data.sequence_length=33"}), 2,
               {"data.sequence_length is 33", "n_positions"});
  }
  CheckEnded(Shardwright({"sample", Fixture("gpt2/model"), "--prompt",
                          std::string(33, '1')}),
             2, {"32 positions"});
}

TEST_CASE_METHOD(FineTuner, "the examples can be planned") {
  const auto parameters = [&](const char* name, const Strings& more = {}) {
    Strings arguments = {"plan", fs::absolute("examples") / name};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return Result(arguments).at("parameters").get<int64_t>();
  };
  CHECK(parameters("gpt2-124m.yaml", {"machine=h100"}) == 124'439'808);
  CHECK(parameters("llama-3-70b.yaml") == 70'553'706'496);
  CHECK(parameters("experts.yaml") > 0);
  CHECK(parameters("instruct.yaml", {"model.from=" + Fixture("smollm2/model"),
                                     "data.sequence_length=32"}) > 0);
}

}  // namespace
}  // namespace shardwright::testing
