// Stopping, killing and resuming `shardwright train`, and `shardwright export`.

#include <chrono>
#include <csignal>
#include <filesystem>
#include <string>
#include <string_view>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using absl::StrContains;
using Catch::Approx;
using nlohmann::json;

class Resumer : public User {
 protected:
  std::string Weights(const std::string& dir) const {
    return folder_.Read(dir + "/model.safetensors");
  }

  // That out/ ended as a run with these settings does with no break.
  void CheckAsUnbroken(const Strings& settings) const {
    CheckEnded(Train(settings + Strings{"output.dir=unbroken"}), 0);
    CHECK(Metrics() == Metrics("unbroken"));
    CHECK((Weights("out/model") == Weights("unbroken/model")));
  }

  Strings Checkpoints() const { return folder_.List("out/checkpoints"); }
};

TEST_CASE_METHOD(Resumer, "R6: a stopped run goes on as if it had not been") {
  const Strings run = {"steps=10",
                       "ranks=2",
                       "schedule.type=cosine",
                       "schedule.warmup_steps=3",
                       "precision.compute=bf16",
                       "data.validation=0.1",
                       "evaluate.every=5"};
  const Outcome stopped = Train(run + Strings{"stop_after=5"});
  CheckEnded(stopped, 0);
  CHECK(StrContains(stopped.out, "checkpoints/step-5"));
  CHECK(folder_.List("out") ==
        Strings{"checkpoints", "config.yaml", "metrics.jsonl", "tensorboard"});
  CHECK(
      StrContains(Train(run + Strings{"stop_after=5"}).out, "already stopped"));

  CheckEnded(Train(run), 0, {"Resuming after step 5"});
  CheckAsUnbroken(run);
  CHECK(StrContains(Train(run).out, "already finished"));
}

TEST_CASE_METHOD(Resumer, "R6: so does one in fp16, while its scale falls") {
  const Strings run = {"steps=10", "ranks=2", "schedule.type=cosine",
                       "precision.compute=fp16",
                       "precision.loss_scale={initial: 33554432, window: 1}"};
  CheckEnded(Train(run + Strings{"stop_after=1"}), 0,
             {"an overflow at loss scale 33554432"});
  CheckEnded(Train(run), 0, {"Resuming after step 1"});
  CheckAsUnbroken(run);
  CHECK(Metric("loss_scale") == Metric("loss_scale", "unbroken"));
  CHECK(Metric("loss_scale")[2] == 16777216);
}

TEST_CASE_METHOD(Resumer, "a finished run goes on with a larger steps") {
  CheckEnded(Train({"checkpoint.every=3"}), 0);
  CHECK(Checkpoints() == Strings{"step-3", "step-4"});
  CheckEnded(Train({"checkpoint.every=3", "steps=7"}), 0, {"after step 4"});
  CHECK(Checkpoints() == Strings{"step-6", "step-7"});
  CheckAsUnbroken({"steps=7", "checkpoint.every=0"});
  CheckEnded(Train({"output.dir=unbroken", "steps=9"}), 2, {"no checkpoint"});
}

TEST_CASE_METHOD(Resumer, "R5: another rank count takes the same samples") {
  // The weights stand still, so a step's loss tells its samples. An epoch has
  // 34 steps, the last of them short.
  const Strings run = {"steps=40", "optimizer.lr=0"};
  CheckEnded(Train(run + Strings{"ranks=4", "stop_after=13"}), 0);
  CheckEnded(Train(run + Strings{"ranks=3", "stop_after=34"}), 0,
             {"ranks was 4 and is 3"});
  CheckEnded(Train(run), 0);
  CheckEnded(Train(run + Strings{"output.dir=unbroken"}), 0);
  const json resumed = Metrics();
  const json unbroken = Metrics("unbroken");
  REQUIRE(resumed.size() == 40);
  for (size_t i = 0; i < resumed.size(); ++i) {
    CHECK(resumed[i]["tokens"] == unbroken[i]["tokens"]);
    CHECK(resumed[i]["grad_norm"] ==
          Approx(unbroken[i]["grad_norm"].get<double>()).epsilon(1e-5));
  }
}

TEST_CASE_METHOD(Resumer, "a stop signal saves, and the run resumes") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  const Strings run = {"ranks=2", "data.validation=0.5", "evaluate.every=1"};
  CheckEnded(Train(run + Strings{"steps=1e9"},
                   {.signal = signal, .signal_after = "step 1/"}),
             128 + signal, {"resumes from"});
  const size_t steps = Metrics().size();
  CHECK(Checkpoints() == Strings{absl::StrCat("step-", steps)});
  const Strings longer = run + Strings{absl::StrCat("steps=", steps + 2)};
  CheckEnded(Train(longer), 0);
  CheckAsUnbroken(longer);
}

TEST_CASE_METHOD(Resumer,
                 "a second signal exits at once, unless it is an echo") {
  const bool is_echo = GENERATE(true, false);
  // The first step takes a few seconds.
  const Strings run = {"ranks=2", "sharding.stage=3", "throttle.link=20KB/s"};
  const auto first = [&](int process) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    kill(process, SIGINT);
    if (!is_echo) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  };
  const Outcome outcome = Train(
      run,
      {.signal = SIGTERM, .signal_after = "Training", .before_signal = first});
  CHECK(outcome.status > 128);
  CHECK(StrContains(outcome.err, "second signal") != is_echo);
}

TEST_CASE_METHOD(Resumer, "R4: a save may end at any write, sync or rename") {
  const std::string fault = GENERATE("KILL_AT", "FULL_FROM");
  const Strings run = {"ranks=2", "steps=2", "checkpoint.every=1",
                       "checkpoint.keep=1"};
  CheckEnded(Train(run + Strings{"stop_after=1", "output.dir=start"}), 0);
  const std::string library = fs::absolute("tests/app/cli/libfile_faults.so");
  int resumed_from_new = 0;
  int call = 1;
  for (;; ++call) {
    CAPTURE(fault, call);
    fs::remove_all(folder_ / "out");
    fs::copy(folder_ / "start", folder_ / "out", fs::copy_options::recursive);
    const Outcome broken =
        Train(run, {.environment = {{"LD_PRELOAD", library},
                                    {fault, std::to_string(call)}}});
    if (broken.status == 0) break;
    if (fault == "KILL_AT") {
      CheckEnded(broken, -SIGKILL);
    } else {
      CheckEnded(broken, 1, {"checkpoints", "No space left"});
    }
    const Outcome again = Train(run);
    CheckEnded(again, 0, {"Resuming after step"});
    CHECK(!StrContains(again.err, "damaged"));
    if (StrContains(again.err, "after step 2")) ++resumed_from_new;
    CheckAsUnbroken(run);
    CHECK(Checkpoints() == Strings{"step-2"});
  }
  CHECK(call > 50);
  CHECK(resumed_from_new > 0);
}

TEST_CASE_METHOD(Resumer, "a damaged checkpoint is reported and passed over") {
  const Strings run = {"steps=6", "checkpoint.every=2"};
  CheckEnded(Train(run + Strings{"stop_after=4"}), 0);
  SetLastWeight("out/checkpoints/step-4/rank-00000.safetensors", 7);
  SECTION("if an older one is whole") {
    CheckEnded(Train(run), 0,
               {"step 4 is damaged", "checksum", "Resuming after step 2"});
    CHECK(Checkpoints() == Strings{"step-4", "step-4.damaged", "step-6"});
    CheckAsUnbroken(run);
  }
  SECTION("and set aside even by a run that starts afresh") {
    fs::remove(folder_ / "out/checkpoints/step-2/manifest.json");
    CheckEnded(Train(run + Strings{"output.overwrite=true"}), 0,
               {"starts afresh, as no checkpoint"});
    CHECK(fs::exists(folder_ / "out/checkpoints/step-4.damaged"));
  }
  SECTION("but one that cannot be read is not damaged") {
    const std::string manifest =
        folder_ / "out/checkpoints/step-4/manifest.json";
    fs::remove(manifest);
    fs::create_symlink(manifest,
                       manifest);  // Unlike a mode, this stops root too.
    CheckEnded(Train(run + Strings{"output.overwrite=true"}), 1,
               {"manifest.json", "try again"});
    CHECK(Checkpoints() == Strings{"step-2", "step-4"});
  }
  SECTION("and refused if none is") {
    fs::remove(folder_ / "out/checkpoints/step-2/manifest.json");
    CheckEnded(Train(run), 2, {"no checkpoint there is whole", "checksum"});
    CHECK(Checkpoints() == Strings{"step-2", "step-4"});
  }
}

TEST_CASE_METHOD(Resumer, "another run's checkpoint is refused, or replaced") {
  CheckEnded(Train({"stop_after=2"}), 0);
  const json metrics = Metrics();
  folder_.Write("other.txt", absl::StrReplaceAll(folder_.Read("text.txt"),
                                                 {{"fox", "cat"}}));
  CheckEnded(Train({"model.config.hidden_size=32"}), 2,
             {"hidden_size was 16 and is 32"});
  CheckEnded(Train({"model.config.rope_theta=500"}), 2, {"rope_theta was"});
  CheckEnded(Train({"optimizer.type=sgd"}), 2, {"was adamw and is sgd"});
  CheckEnded(Train({"data.train=other.txt"}), 2, {"data.train was"});
  CheckEnded(Train({"steps=1"}), 2, {"past the end"});
  CHECK(Metrics() == metrics);

  const std::string overwrite = "output.overwrite=true";
  SECTION("a file may move, and a rate change") {
    fs::rename(folder_ / "text.txt", folder_ / "moved.txt");
    CheckEnded(Train({"data.train=moved.txt", "optimizer.lr=0.5"}), 0,
               {"after step 2", "optimizer.lr was 0.01 and is 0.5"});
    CHECK(Metrics().back()["lr"] == 0.5);
  }
  SECTION("overwrite does not discard the same run's progress") {
    CheckEnded(Train({overwrite}), 0, {"Resuming after step 2"});
  }
  SECTION("overwrite replaces another run") {
    CheckEnded(Train({overwrite, "seed=1"}), 0, {"removes the checkpoints"});
    CHECK(Checkpoints() == Strings{"step-4"});
    CheckAsUnbroken({"seed=1"});
  }
  SECTION("a later format is never passed over") {
    const char* file = "out/checkpoints/step-2/manifest.json";
    folder_.Write(file,
                  absl::StrReplaceAll(folder_.Read(file),
                                      {{"\"version\": 1", "\"version\": 9"}}));
    CheckEnded(Train({overwrite}), 2, {"format version 9"});
  }
}

TEST_CASE_METHOD(Resumer, "R8: export gives the model that the run does") {
  CheckEnded(Train({"ranks=3", "checkpoint.every=9", "output.export=bf16"}), 0);
  CheckEnded(Shardwright({"export", "out/checkpoints/step-4", "copy"}), 0);
  CHECK(folder_.List("copy") == folder_.List("out/model"));
  CHECK((Weights("copy") == Weights("out/model")));
  CHECK(folder_.Read("copy/config.json") ==
        folder_.Read("out/model/config.json"));

  CheckEnded(Shardwright({"export", "out", "copy"}), 2, {"--overwrite"});
  CheckEnded(
      Shardwright({"export", "out", "copy", "--overwrite", "--type=FP32"}), 0);
  CHECK(StrContains(folder_.Read("copy/config.json"), "float32"));
  folder_.Write("copy/notes.txt", "mine");
  CheckEnded(Shardwright({"export", "out", "copy", "--overwrite"}), 0);
  CHECK(folder_.Read("copy/notes.txt") == "mine");
  for (const char* target : {"out", "out/checkpoints/step-4", "text.txt"}) {
    CheckEnded(Shardwright({"export", "out", target, "--overwrite"}), 2);
  }
  CheckEnded(Shardwright({"export", "out", "new"},
                         {.environment = {{"WORLD_SIZE", "2"}, {"RANK", "0"}}}),
             2, {"for one process"});
  CheckEnded(Shardwright({"export", "nowhere", "new"}), 2, {"no such folder"});
  fs::remove(folder_ / "out/checkpoints/step-4/rank-00001.safetensors");
  CheckEnded(Shardwright({"export", "out/checkpoints/step-4", "new"}), 2,
             {"rank-00001"});
  CHECK(!fs::exists(folder_ / "new"));
}

TEST_CASE_METHOD(Resumer, "R7: saving, loading and export hold no copy") {
  // 100 MB of weights in tensors of 4 MB, and three times that of state.
  constexpr int64_t kAllowance = int64_t{64} << 20;
  const Strings run = {
      "model.config={hidden_size: 512, intermediate_size: 2048, "
      "num_hidden_layers: 6}",
      "steps=2", "checkpoint.every=1", "checkpoint.keep=1"};
  const Outcome saving = Train(run + Strings{"stop_after=1"});
  const Outcome loading = Train(run);
  const Outcome exporting = Shardwright({"export", "out", "copy"});
  const json plan = json::parse(folder_.Read("out/summary.json")).at("plan");
  for (const Outcome& outcome : {saving, loading}) {
    CheckEnded(outcome, 0);
    CHECK(outcome.peak_resident_bytes <
          plan.at("device_bytes").get<int64_t>() + kAllowance);
  }
  CheckEnded(exporting, 0);
  CHECK(exporting.peak_resident_bytes < kAllowance);
}

// Each folder of the fixture was written by `train run.yaml stop_after=2` of a
// release, and is never written again. Version 1 had 3 ranks, and version 2 had
// replicate 2, shard 2 and tensor 2.
TEST_CASE_METHOD(Resumer, "a checkpoint of each format version resumes") {
  int versions = 0;
  CheckEnded(Train({"output.dir=unbroken"}), 0);
  for (const auto& entry :
       fs::directory_iterator("tests/engine/checkpoint/fixture")) {
    CAPTURE(entry.path());
    fs::remove_all(folder_ / "out");
    fs::create_directories(folder_ / "out/checkpoints");
    fs::copy(entry, folder_ / "out/checkpoints/step-2");
    CheckEnded(Train(), 0, {"Resuming after step 2"});
    REQUIRE(Metrics().size() == 2);
    for (const char* key : {"step", "loss", "grad_norm"}) {
      CHECK(
          Metrics().back()[key] ==
          Approx(Metrics("unbroken").back()[key].get<double>()).epsilon(1e-5));
    }
    ++versions;
  }
  CHECK(versions > 0);
}

}  // namespace
}  // namespace shardwright::testing
