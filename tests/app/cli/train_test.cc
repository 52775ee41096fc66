// `shardwright train`, from its command line to its files.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

using absl::StrContains;
using Catch::Approx;
using nlohmann::json;

constexpr const char* kWeights = "out/model/model.safetensors";
constexpr const char* kOverwrite = "output.overwrite=true";

class Trainer : public User {
 protected:
  std::string ExportedType() const {
    return json::parse(folder_.Read("out/model/config.json")).at("dtype");
  }
};

TEST_CASE_METHOD(Trainer, "help goes to standard output") {
  const Outcome help = Shardwright({"--help"});
  CheckEnded(help, 0);
  CHECK(StrContains(help.out, "train"));
  CHECK(StrContains(Shardwright({"train", "--help"}).out, "Exit status"));
}

TEST_CASE_METHOD(Trainer, "a sharded run learns, and writes its outputs") {
  const Outcome outcome =
      Train({"steps=60", "ranks=2", "sharding.stage=3", "batch.micro=1",
             "data.validation=0.1", "schedule.warmup_steps=2"});
  CheckEnded(outcome, 0,
             {"2 CPU ranks, fp32, 2 micro-steps of 1 sample", "a predicted ",
              "step 60/60  loss ", " norm ", "tokens/s", " left\n"});
  CHECK(outcome.err.find_first_of("\r\x1b") == std::string::npos);
  CHECK(outcome.out.starts_with("Trained 60 steps"));
  CHECK(outcome.out.ends_with("/out/model\n"));
  CHECK(folder_.List("out") == Strings{"checkpoints", "config.yaml",
                                       "metrics.jsonl", "model", "summary.json",
                                       "tensorboard"});

  const json loss = Metric("loss");
  REQUIRE(loss.size() == 60);
  CHECK(loss[0].get<double>() == Approx(std::log(128)).epsilon(0.02));
  CHECK(loss[0].get<double>() == loss[0].get<float>());
  CHECK(Metric("validation_loss")[59].get<double>() < 1.5);
  CHECK(Metric("step")[0] == 1);
  CHECK(Metric("lr")[0] == 0.005);
  CHECK(Metric("grad_norm")[0].get<double>() > 0);
  CHECK(Metric("skipped")[0] == false);
  // 972 training tokens make 121 samples, so step 31 has the one left over.
  CHECK(Metric("tokens")[29] == 32);
  CHECK(Metric("tokens")[30] == 8);

  const json summary = json::parse(folder_.Read("out/summary.json"));
  const json& plan = summary.at("plan");
  const json& measured = summary.at("measured");
  CHECK(plan.at("parameters") ==
        (2 * 128 * 16) + (4 * 16 * 16) + (3 * 16 * 24) + (3 * 16));
  CHECK(plan.at("micro_steps") == 2);
  CHECK(plan.at("min_device_bytes") <= plan.at("device_bytes"));
  for (const char* name : {"gathered_bytes", "reduced_bytes"}) {
    CHECK(measured.at(name) > 0);
    CHECK(measured.at(name) == plan.at(name));
  }
  std::vector<double> seconds = Metric("seconds");
  std::ranges::sort(seconds);
  CHECK(measured.at("step_seconds") == (seconds[29] + seconds[30]) / 2);
}

TEST_CASE_METHOD(Trainer, "config.yaml gives the same run") {
  CheckEnded(Train({"threads=auto", "ranks=2", "seed=5"}), 0);
  const std::string resolved = folder_.Read("out/config.yaml");
  Strings automatic;
  for (const std::string_view line : absl::StrSplit(resolved, '\n')) {
    if (line.ends_with(": auto")) automatic.emplace_back(line);
  }
  // These have no one value to be resolved to.
  CHECK(automatic ==
        Strings{"  matmul: auto", "  stage: auto", "  gather_bucket: auto",
                "  reduce_bucket: auto", "recompute: auto", "  optimizer: auto",
                "  gradients: auto", "  parameters: auto",
                "  activations: auto", "  update: auto", "machine: auto",
                "  every: auto", "  minutes: auto"});

  const Outcome again = Shardwright(
      {"train", folder_ / "out/config.yaml", "output.dir=" + (folder_ / "b")},
      {.folder = "/"});
  CheckEnded(again, 0);
  CHECK(!StrContains(again.err, "warning"));
  CHECK(Metric("loss", "b") == Metric("loss"));
  CHECK((folder_.Read("b/model/model.safetensors") == folder_.Read(kWeights)));
}

TEST_CASE_METHOD(Trainer,
                 "the seed and data.shuffle set the order of samples") {
  CheckEnded(Train({"output.dir=base"}), 0);
  const auto losses = [&](const char* seed, const char* shuffle) {
    CheckEnded(Train({"model.from=base/model", seed, shuffle, kOverwrite}), 0);
    return Metric("loss");
  };
  CHECK(losses("seed=1", "data.shuffle=false") ==
        losses("seed=2", "data.shuffle=false"));
  CHECK(losses("seed=1", "data.shuffle=true") !=
        losses("seed=2", "data.shuffle=true"));
}

TEST_CASE_METHOD(Trainer, "validation runs when asked, and changes nothing") {
  CheckEnded(Train({"steps=5", "evaluate.every=2", "output.dir=plain"}), 0,
             {"warning: ", "evaluate.every has no effect"});
  CheckEnded(Train({"steps=5", "evaluate.every=2", "data.validation=text.txt"}),
             0, {"step 2/5  validation loss "});
  std::vector<bool> validated;
  for (const json& loss : Metric("validation_loss")) {
    validated.push_back(loss.is_number());
  }
  CHECK(validated == std::vector{false, true, false, true, true});
  CHECK(Metric("loss") == Metric("loss", "plain"));
}

TEST_CASE_METHOD(Trainer, "the validation loss is the mean over all targets") {
  // 5 samples: a batch of 4 and a batch of 1.
  folder_.Write("held.txt", "the quick brown fox jumps. the q#@!~^&*%$");
  CheckEnded(Train({"data.validation=held.txt", "steps=20"}), 0);
  CheckEnded(Train({"model.from=out/model", "data.train=held.txt", "steps=1",
                    "batch.global=5", "output.dir=whole"}),
             0);
  CHECK(Metric("validation_loss")[19].get<double>() ==
        Approx(Metric("loss", "whole")[0].get<double>()).epsilon(1e-5));
}

TEST_CASE_METHOD(Trainer, "under `bazel run`, paths are the caller's") {
  CheckEnded(
      Train({"output.dir=null", "data.train=text.txt"},
            {.folder = "/",
             .environment = {{"BUILD_WORKING_DIRECTORY", folder_.path()}}}),
      0);
  CHECK(Metric("step", "runs/run").size() == 4);
}

TEST_CASE_METHOD(Trainer, "a terminal gets a line that is redrawn") {
  CheckEnded(Train({}, {.environment = {{"TERM", "xterm"}}, .terminal = true}),
             0, {"\r\x1b[Kstep 1/4  loss", "\r\x1b[Kstep 4/4  loss"});
}

TEST_CASE_METHOD(Trainer, "a model is replaced only with output.overwrite") {
  CheckEnded(Train(), 0);
  const std::string weights = folder_.Read(kWeights);
  const json seconds = Metric("seconds");

  const Outcome again = Train();
  CheckEnded(again, 0);
  CHECK(StrContains(again.out, "already finished"));
  CheckEnded(Train({"seed=1"}), 2, {"'seed'", kOverwrite});
  CheckEnded(Train({kOverwrite, "data.train=no.txt"}), 2);
  CheckEnded(Train({kOverwrite, "memory.device=1"}), 2);
  CHECK(Metric("seconds") == seconds);
  CheckEnded(Train({kOverwrite, "seed=1", "output.export=none"}), 0,
             {"warning: ", "stays as an earlier run left it"});
  CHECK((folder_.Read(kWeights) == weights));

  const double last_loss = Metric("loss")[3];
  CheckEnded(Train({kOverwrite, "model.from=out/model"}), 0);
  CHECK(Metric("loss")[0].get<double>() < last_loss);
  CHECK((folder_.Read(kWeights) != weights));
}

TEST_CASE_METHOD(Trainer,
                 "the export has the type asked for, or else loses nothing") {
  CheckEnded(Train({"output.export=none", "checkpoint.every=0"}), 0);
  CHECK(folder_.List("out") ==
        Strings{"config.yaml", "metrics.jsonl", "summary.json", "tensorboard"});
  CheckEnded(Train({kOverwrite, "output.export=bf16"}), 0,
             {" fresh parameters"});
  CHECK(ExportedType() == "bfloat16");
  CheckEnded(Train({kOverwrite, "model.from=out/model"}), 0,
             {" loaded parameters"});
  CHECK(ExportedType() == "float32");

  CheckEnded(Train({kOverwrite}), 0);
  SetLastWeight(kWeights, 1e6);
  CheckEnded(Train({kOverwrite, "model.from=out/model", "output.export=fp16"}),
             0, {"warning: ", "in fp32 instead"});
  CHECK(ExportedType() == "float32");
}

TEST_CASE_METHOD(Trainer, "skipped steps are logged, and ten end the run") {
  CheckEnded(Train({"output.dir=base"}), 0);
  SetLastWeight("base/model/model.safetensors", NAN);
  for (const char* steps : {"steps=10", "steps=50"}) {
    CheckEnded(Train({"model.from=base/model", steps}), 1,
               {"step 10/", "skipped: the gradient is not finite", "error: "});
    CHECK(Metric("skipped") == json(std::vector(10, true)));
    CHECK(Metric("loss")[0].is_null());
    CHECK(folder_.List("out") ==
          Strings{"config.yaml", "metrics.jsonl", "tensorboard"});
  }
}

TEST_CASE_METHOD(Trainer, "a run that diverges fails, and replaces no model") {
  CheckEnded(Train(), 0);
  const std::string weights = folder_.Read(kWeights);
  const std::string from = "model.from=out/model";
  CheckEnded(Train({from, kOverwrite, "optimizer.lr=1e30", "steps=8"}), 1,
             {"diverged: the last step's gradient", "No model was written"});
  CheckEnded(Train({from, kOverwrite, "optimizer.lr=3e38", "steps=1",
                    "data.validation=0.1"}),
             1,
             {"diverged: the final validation loss", "No model was written"});
  CHECK((folder_.Read(kWeights) == weights));

  CheckEnded(Train({"optimizer.lr=1e30", "steps=8", "output.dir=a"}), 1,
             {"step-8.diverged"});
  CheckEnded(
      Shardwright({"export", "a/checkpoints/step-8.diverged", "doubtful"}), 0);
  CheckEnded(Train({"steps=8", "output.dir=a"}), 0);
  SetLastWeight(kWeights, NAN);
  CheckEnded(Train({from, "steps=2", "output.dir=b"}), 1,
             {"No model was written"});
  CHECK(folder_.List("b") ==
        Strings{"config.yaml", "metrics.jsonl", "tensorboard"});
}

TEST_CASE_METHOD(Trainer, "a folder takes one run at a time") {
  std::filesystem::create_directory(folder_ / "out");
  const int other_run = open((folder_ / "out").c_str(), O_RDONLY | O_CLOEXEC);
  REQUIRE(flock(other_run, LOCK_EX) == 0);
  CheckEnded(Train({kOverwrite}), 2, {"another run is using"});
  CHECK(folder_.List("out").empty());
  close(other_run);

  // A run holds a folder that it made, too.
  const auto intrude = [&](int /*child*/) {
    CheckEnded(Train({"output.dir=new"}), 2, {"another run is using"});
  };
  CheckEnded(Train({"output.dir=new", "steps=1e9"}, {.signal = SIGTERM,
                                                     .signal_after = "step 1/",
                                                     .before_signal = intrude}),
             128 + SIGTERM);
  CheckEnded(Train({"output.dir=new", kOverwrite, "seed=1"}), 0);
}

TEST_CASE_METHOD(Trainer,
                 "a run that exports nothing still counts as finished") {
  constexpr const char* kNone = "output.export=none";
  SECTION("in an empty folder") {}
  SECTION("beside an earlier run's model") { CheckEnded(Train({"seed=7"}), 0); }
  CheckEnded(Train({kNone, kOverwrite}), 0);
  const json seconds = Metric("seconds");

  const Outcome again = Train({kNone});
  CheckEnded(again, 0);
  CHECK(StrContains(again.out, "already finished"));
  CHECK(!StrContains(again.out, "Model:"));
  CheckEnded(Train({kNone, "seed=1"}), 2, {"'seed'", kOverwrite});
  CheckEnded(Train(), 2, {"'output.export'", kOverwrite});
  CHECK(Metric("seconds") == seconds);
}

TEST_CASE_METHOD(Trainer, "a run that does not finish keeps the older model") {
  CheckEnded(Train(), 0);
  const std::string weights = folder_.Read(kWeights);
  for (const int signal : {SIGINT, SIGTERM}) {
    CheckEnded(Train({kOverwrite, "seed=1", "steps=1e9"},
                     {.signal = signal, .signal_after = "step 1/"}),
               128 + signal, {"Stopped by SIG"});
    CHECK(Metric("step").at(0) == 1);
    std::filesystem::remove_all(folder_ / "out/checkpoints");
  }
  CHECK((folder_.Read(kWeights) == weights));
  CHECK(folder_.List("out") ==
        Strings{"config.yaml", "metrics.jsonl", "model", "tensorboard"});
  CheckEnded(Train(), 2, {"another run's model"});
}

}  // namespace
}  // namespace shardwright::testing
