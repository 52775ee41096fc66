// What a run may delete in output.dir, and what it notices there.

#include <cmath>
#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using absl::StrContains;
using nlohmann::json;

constexpr const char* kOverwrite = "output.overwrite=true";
constexpr const char* kWeights = "out/model/model.safetensors";

TEST_CASE_METHOD(User,
                 "output.overwrite replaces a model's files and no other") {
  const Strings mine = {
      "model/README.md", "model/.git/HEAD", "model/original/model.safetensors",
      "checkpoints/step-9/optimizer.pt", "checkpoints/step-4/notes"};
  CheckEnded(Train(), 0);
  CheckEnded(Train({"output.dir=out/model/nested"}), 0);
  for (const std::string& name : mine) folder_.Write("out/" + name, name);
  folder_.Write("out/model/model-00001-of-00002.safetensors", "stale");
  folder_.Write("out/model/tokenizer.json", "stale");
  const std::string before = folder_.Read(kWeights);

  CheckEnded(Train({kOverwrite, "seed=1"}), 0);
  CHECK((folder_.Read(kWeights) != before));
  CHECK(folder_.List("out/model") == Strings{".git", "README.md", "config.json",
                                             "model.safetensors", "nested",
                                             "original"});
  CHECK(fs::exists(folder_ / "out/model/nested/summary.json"));
  for (const std::string& name : Strings(mine.begin(), mine.end() - 1)) {
    CHECK(folder_.Read("out/" + name) == name);
  }
  CHECK(folder_.List("out/checkpoints/step-4.replaced") == Strings{"notes"});
}

TEST_CASE_METHOD(User,
                 "a run that goes on destroys nothing that came meanwhile") {
  SECTION("edits to its model") {
    CheckEnded(Train(), 0);
    folder_.Write("out/model/chat_template.jinja", "mine");
    CheckEnded(Train({"steps=5"}), 0, {"is now chat_template.jinja.replaced"});
    CHECK(folder_.Read("out/model/chat_template.jinja.replaced") == "mine");
    CHECK(folder_.List("out/model").size() == 3);
  }
  SECTION("another model") {
    CheckEnded(Train({"seed=1", "output.dir=other"}), 0);
    CheckEnded(Train({"stop_after=1"}), 0);
    fs::rename(folder_ / "other/model", folder_ / "out/model");
    CheckEnded(Train(), 2, {"a model that this run did not write"});
  }
}

TEST_CASE_METHOD(User,
                 "a finished run whose weights are gone exports them again") {
  CheckEnded(Train(), 0);
  const std::string weights = folder_.Read(kWeights);
  fs::remove(folder_ / kWeights);
  CheckEnded(Train(), 0, {"Resuming after step 4"});
  CHECK((folder_.Read(kWeights) == weights));
}

TEST_CASE_METHOD(
    User, "neither its outputs nor longer validation data change a run") {
  folder_.Write("a.jsonl", R"({"text": "short"})");
  folder_.Write("long.json", json{{"text", std::string(300, 'a')}}.dump());
  const std::string data = "data={train: '**/*.jsonl', sequence_length: auto}";
  CheckEnded(Train({data, "stop_after=1"}), 0);
  CheckEnded(Train({data, "data.validation=long.json"}), 0,
             {"Resuming after step 1"});
}

TEST_CASE_METHOD(User,
                 "a file of the user's under one of our names is refused") {
  const std::string name =
      GENERATE("metrics.jsonl", "summary.json", "config.yaml",
               "model/config.json", "model/adapter_config.json");
  const std::string content = R"({"text": "the quick brown fox"})";
  folder_.Write("out/" + name, content);
  CheckEnded(Train({kOverwrite}), 2, {"output.dir: "});
  CHECK(folder_.Read("out/" + name) == content);
}

TEST_CASE_METHOD(
    User, "the model may go through a link, or into the current folder") {
  fs::create_directory(folder_ / "out");
  fs::create_symlink("../big/disk", folder_ / "out/model");
  for (const char* seed : {"seed=1", "seed=2"}) {
    CheckEnded(Train({kOverwrite, seed}), 0);
    CHECK(fs::is_symlink(folder_ / "out/model"));
    CHECK(folder_.List("big/disk") ==
          Strings{"config.json", "model.safetensors"});
  }
  // Like a mount point, the current folder cannot be replaced.
  fs::create_directory(folder_ / "here");
  CheckEnded(
      Shardwright({"export", "../out", "."}, {.folder = folder_ / "here"}), 0);
  CHECK(folder_.List("here") == Strings{"config.json", "model.safetensors"});
}

TEST_CASE_METHOD(User,
                 "a replaced run's checkpoints stay until the new one saves") {
  CheckEnded(Train({"stop_after=2"}), 0);
  CheckEnded(Train({kOverwrite, "seed=1", "steps=1e9"},
                   {.signal = SIGKILL, .signal_after = "step 1/"}),
             -SIGKILL);
  CheckEnded(Shardwright({"export", "out/checkpoints/step-2.replaced", "old"}),
             0);
  CheckEnded(Train({kOverwrite, "seed=1"}), 0);
  CHECK(folder_.List("out/checkpoints") == Strings{"step-4"});
}

TEST_CASE_METHOD(User,
                 "a leftover checkpoint does not pass for a finished run") {
  CheckEnded(Train({"checkpoint.every=0", "stop_after=2"}), 0);
  CheckEnded(Train({"checkpoint.every=0"}), 0);
  const std::string finished = folder_.Read(kWeights);
  for (const char* name : {"out", "out/checkpoints"}) {
    CheckEnded(Shardwright({"export", name, "copy"}), 2,
               {"finished at step 4", "out/model"});
  }
  CheckEnded(Train({"steps=5"}), 2, {"finished at step 4", "of step 2"});
  CHECK((folder_.Read(kWeights) == finished));
  CheckEnded(Shardwright({"export", "out/checkpoints/step-2", "copy"}), 0);
}

TEST_CASE_METHOD(User,
                 "a change anywhere in the data or the weights is named") {
  // The fingerprint of samples has 1,024 of each 4,096 tokens, and the start of
  // each tensor.
  std::vector<uint16_t> tokens(1 << 20, 1);
  folder_.Write("t.bin", TokenFile(tokens));
  const Strings wide = {"model.config.vocab_size=512", "data.train=t.bin"};
  CheckEnded(Train(wide + Strings{"output.dir=base"}), 0);
  const Strings run = wide + Strings{"model.from=base/model"};
  const bool finishes = GENERATE(true, false);
  CheckEnded(
      Train(run + Strings{finishes ? "checkpoint.every=0" : "stop_after=2"}),
      0);

  SECTION("the data") {
    tokens[503'000] = 2;
    folder_.Write("t.bin", TokenFile(tokens));
    CheckEnded(Train(run), 2, {"data.train.checksum was", kOverwrite});
  }
  SECTION("the weights") {
    SetLastWeight("base/model/model.safetensors", 7);
    CheckEnded(Train(run), 2, {"model.from.checksum was", kOverwrite});
  }
  SECTION("but not a file that is only written again") {
    folder_.Write("t.bin", TokenFile(tokens));
    const Outcome again = Train(run);
    CheckEnded(again, 0);
    CHECK(StrContains(again.out, "already finished") == finishes);
  }
}

TEST_CASE_METHOD(User, "a model that is not finite is never a success") {
  SECTION("after the last update") {
    CheckEnded(Train({"steps=1", "optimizer.lr=3e38"}), 1,
               {"the loss of the final weights is not finite"});
    CHECK(folder_.List("out/checkpoints") == Strings{"step-1.diverged"});
  }
  SECTION("in a row of the embedding that no sample reads") {
    CheckEnded(Train({"output.dir=base"}), 0);
    std::string bytes = folder_.Read("base/model/model.safetensors");
    const std::string nan = Bytes(std::vector{NAN});
    folder_.Write(
        "base/model/model.safetensors",
        bytes.replace(bytes.size() - (6320 * sizeof(float)), nan.size(), nan));
    CheckEnded(Train({"model.from=base/model"}), 1,
               {"embed_tokens.weight is not finite"});
    CheckEnded(Shardwright({"export", "out", "copy"}), 1, {"is not finite"});
    CHECK(!fs::exists(folder_ / "out/model"));
  }
}

TEST_CASE_METHOD(User, "config.yaml holds any folder's name") {
  const std::string name = GENERATE("a\tb\nc\x1b", "caf\xE9", "a\u2028\u0085b");
  folder_.Write(name + "/run.yaml", folder_.Read("run.yaml"));
  folder_.Write(name + "/text.txt", folder_.Read("text.txt"));
  const Launch there{.folder = folder_ / name};
  CheckEnded(Train({}, there), 0);
  CHECK(StrContains(Train({}, there).out, "already finished"));
  CheckEnded(
      Shardwright({"train", "out/config.yaml", "output.dir=again"}, there), 0);
}

// The last release wrote it with these settings and stop_after=2. It joined the
// two files with nothing between them, trained on the validation file, and did
// not know the token that tokenizer_config.json adds.
TEST_CASE_METHOD(User, "a checkpoint resumes on the tokens that it began on") {
  const fs::path fixture = "tests/app/cli/fixture/data-version-1";
  fs::copy(fixture, folder_.path(),
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  CheckEnded(Train({"stop_after=3"}), 0, {"Resuming after step 2"});
  CheckEnded(Train(), 0, {"Resuming after step 3"});
  const json expected = json::parse(folder_.Read("unbroken.json"));
  for (const char* key : {"loss", "grad_norm"}) {
    CHECK(Metric(key).back() ==
          Catch::Approx(expected.at(key).get<double>()).epsilon(1e-5));
  }
  CheckEnded(Train({kOverwrite, "seed=1"}), 0, {"leaves out 1 file"});
}

}  // namespace
}  // namespace shardwright::testing
