// Bad input gets status 2 and one line, and nothing is written.

#include <algorithm>
#include <filesystem>
#include <string>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

class MistakenUser : public User {
 protected:
  void CheckRefusal(const Outcome& outcome, const Strings& parts) const {
    CheckEnded(outcome, 2, parts);
    INFO(outcome.err);
    CHECK(outcome.err.starts_with("error: "));
    CHECK(std::ranges::count(outcome.err, '\n') == 1);
    CHECK(outcome.out.empty());
    CHECK(!std::filesystem::exists(folder_ / "out"));
  }
};

TEST_CASE_METHOD(MistakenUser, "a wrong command line is refused") {
  CheckRefusal(Shardwright({}), {"shardwright train [CONFIG]"});
  CheckRefusal(Shardwright({"train"}), {"CONFIG is required"});
  CheckRefusal(Shardwright({"trian", "run.yaml"}), {"did you mean 'train'"});
  CheckRefusal(Shardwright({"plan"}), {"CONFIG is required", "[--json]"});
  CheckRefusal(Shardwright({"plan", "run.yaml", "--html", "run.yaml"}),
               {"run.yaml is there already and is not a plan's page"});
  CheckRefusal(Shardwright({"calibrate", "--device=tpu"}), {"tpu", "cpu|cuda"});
  for (const char* folder : {"nowhere", "text.txt", "/proc"}) {
    CheckRefusal(Shardwright({"calibrate", "--disk", folder}),
                 {"error: --disk", folder});
  }
  CheckRefusal(Train({"--steps=3"}), {"--steps=3", "[key=value ...]"});
  CheckRefusal(Train({"steps", "3"}), {"'steps'", "expected key=value"});
}

TEST_CASE_METHOD(MistakenUser, "a wrong config is refused") {
  CheckRefusal(Shardwright({"train", "no.yaml"}), {"no.yaml", "No such file"});
  CheckRefusal(Train({"optimizer.clip_nrom=1"}), {"did you mean 'clip_norm'"});
  CheckRefusal(Train({"steps=few"}), {"steps is 'few'", "whole number"});
  CheckRefusal(Train({"sharding.stage=4"}), {"sharding.stage", "at most 3"});
  CheckRefusal(Train({"model.config.hiden_size=8"}), {"'hidden_size'"});
  CheckRefusal(Train({"compile.disable=[no-such-pass]"}), {"no-such-pass"});
  CheckRefusal(Train({"compile.pipeline=eagre"}),
               {"argument 'compile.pipeline=eagre'", "eager"});
  CheckRefusal(Train({"machine=h100"}), {"machine 'h100'", "device is cpu"});
  CheckRefusal(Train({"deepspeed=ds.json"}), {"there is no file", "ds.json"});
}

TEST_CASE_METHOD(MistakenUser, "wrong data is refused") {
  const std::string tokens = TokenFile(std::vector<uint16_t>(99, 1));
  folder_.Write("empty.txt", "");
  folder_.Write("cut.bin", tokens.substr(0, tokens.size() - 3));
  std::vector<uint16_t> late(9999, 1);
  late.back() = 128;
  folder_.Write("late.bin", TokenFile(late));

  for (const std::string key : {"data.train=", "data.validation="}) {
    CheckRefusal(Train({key + "no.txt"}), {key, "no.txt: No such file"});
    CheckRefusal(Train({key + "*.md"}), {"matches no file"});
    CheckRefusal(Train({key + "empty.txt"}), {"empty.txt: the file is empty"});
    CheckRefusal(Train({key + "cut.bin"}), {"cut.bin: the file is truncated"});
    CheckRefusal(Train({key + "late.bin"}), {"token 128", "vocabulary"});
  }
  CheckRefusal(Train({"data.sequence_length=5000"}), {"run.yaml:5", "too few"});
}

TEST_CASE_METHOD(MistakenUser, "a wrong model folder is refused") {
  CheckRefusal(Train({"model.from=nowhere"}),
               {"argument 'model.from=nowhere'", "No such file"});

  CheckEnded(Train({"output.dir=base"}), 0);
  const std::string from = "model.from=base/model";
  CheckRefusal(Train({from, "model.config.intermediate_size=20"}),
               {"model.safetensors", "has shape [24,16]", "[20,16]"});

  const std::string file = "base/model/model.safetensors";
  const std::string whole = folder_.Read(file);
  folder_.Write(file, whole.substr(0, whole.size() - 1));
  CheckRefusal(Train({from}), {file, "truncated"});
  folder_.Write(file, "");
  CheckRefusal(Train({from}), {file, "empty"});
  folder_.Write(file, std::string(8, '\xff') + whole.substr(8));
  CheckRefusal(Train({from}), {file, "header"});
}

TEST_CASE_METHOD(MistakenUser,
                 "text is not fed as bytes to a tokenizer's model") {
  CheckEnded(Train({"output.dir=base"}), 0);
  folder_.Write("base/model/tokenizer.json", "{}");
  const std::string from = "model.from=base/model";
  CheckRefusal(Train({from}), {"text.txt is text", "tokenizer.json"});

  CheckEnded(Train({from, "data.tokenizer=bytes", "output.dir=a"}), 0);
  folder_.Write("t.bin", TokenFile(std::vector<uint16_t>(99, 1)));
  CheckEnded(Train({from, "data.train=t.bin", "output.dir=b"}), 0);
}

TEST_CASE_METHOD(MistakenUser, "what the machine cannot do is refused") {
  CheckRefusal(Train({"device=cuda", "threads=auto"},
                     {.environment = {{"CUDA_VISIBLE_DEVICES", ""}}}),
               {"argument 'device=cuda'"});
  CheckRefusal(Train({"memory.device=1KiB"}), {"memory.device is 1.0 KiB"});
  CheckRefusal(
      Shardwright({"plan", "run.yaml", "--json", "memory.device=1KiB"}),
      {"memory.device is 1.0 KiB", "the smallest plan needs"});
  CheckRefusal(Shardwright({"calibrate", "--device=cuda"},
                           {.environment = {{"CUDA_VISIBLE_DEVICES", ""}}}),
               {"cuda"});
  CheckRefusal(Shardwright({"calibrate", "run.yaml", "--device=cpu"}),
               {"the device is cpu", "leave the config out"});
  CheckRefusal(Shardwright({"calibrate", "run.yaml", "device=cuda",
                            "threads=auto", "machine=h100", "--disk=."}),
               {"--disk is not measured", "'h100'"});
  // Some 17 trillion parameters.
  CheckRefusal(Train({"model.config={hidden_size: 131072, num_attention_heads: "
                      "1024, num_hidden_layers: 256}"}),
               {"this machine's memory allows", "TiB"});
}

TEST_CASE_METHOD(MistakenUser, "a launcher that gives no rank is refused") {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                           "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"}) {
    CheckRefusal(Train({}, {.environment = {{name, "2"}}}),
                 {name, "not a number from 0 to 1"});
  }
  CheckEnded(
      Train({}, {.environment = {{"PMI_SIZE", "1"}, {"SLURM_NTASKS", "4"}}}),
      0);
}

TEST_CASE_METHOD(MistakenUser, "the user's own files are not written over") {
  CheckRefusal(Train({"output.dir=text.txt/run"}),
               {"text.txt is not a folder"});

  const std::string mine = folder_.Read("run.yaml");
  folder_.Write("config.yaml", mine);
  CheckRefusal(Train({"output.dir=."}), {"was not written by a run"});
  CheckRefusal(Shardwright({"train", "config.yaml", "output.dir=.",
                            "output.overwrite=true"}),
               {"its own config"});
  CheckRefusal(Shardwright({"calibrate", "--output", "config.yaml"}),
               {"config.yaml", "is not a profile"});
  CheckRefusal(Shardwright({"calibrate", "--output", "no/such.yaml"}),
               {"cannot write in", "No such file"});
  CHECK(folder_.Read("config.yaml") == mine);

  folder_.Write("theirs/model/model.safetensors", "keep");
  CheckRefusal(Train({"output.dir=theirs"}), {"output.overwrite=true"});
  CHECK(folder_.List("theirs") == Strings{"model"});
}

}  // namespace
}  // namespace shardwright::testing
