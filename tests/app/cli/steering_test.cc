// Schedules, the best step, stopping early, and what a run reports.

#include <csignal>
#include <filesystem>
#include <string>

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

constexpr const char* kBest = "checkpoint.best=true";
constexpr const char* kHeld = "data.validation=held.txt";

class Tuner : public User {
 protected:
  Tuner() {
    folder_.Write(
        "held.txt",
        "the brown fox quick jumps the fox. such work of men: the crown. ");
  }

  // The validation loss of this run falls until step 30, and then rises.
  Outcome Overfit(const Strings& overrides, const Launch& launch = {}) const {
    return Train(
        Strings{kHeld, "steps=60", "evaluate.every=10", "checkpoint.keep=1"} +
            overrides,
        launch);
  }

  // Returns the model of that run after `steps` steps.
  std::string WeightsAfter(int steps, const Strings& overrides = {}) const {
    const std::string dir = StrCat("after-", steps);
    CheckEnded(Train(overrides +
                     Strings{StrCat("steps=", steps), "output.dir=" + dir}),
               0);
    return Weights(dir + "/model");
  }
  std::string Weights(const std::string& dir = "out/model") const {
    return folder_.Read(dir + "/model.safetensors");
  }
  json Final(const std::string& dir = "out") const {
    return json::parse(folder_.Read(dir + "/summary.json")).at("final");
  }
  Strings Checkpoints() const { return folder_.List("out/checkpoints"); }
  std::string Events() const {
    return folder_.Read("out/tensorboard/" +
                        folder_.List("out/tensorboard").at(0));
  }

  static Launch WithFault(const std::string& name, int value) {
    return {.environment = {
                {"LD_PRELOAD", fs::absolute("tests/app/cli/libfile_faults.so")},
                {name, StrCat(value)}}};
  }
};

TEST_CASE_METHOD(Tuner, "a schedule takes its length from epochs") {
  // 134 samples make 10 steps of 14.
  const Strings run = {"epochs=1", "batch.global=14", "schedule.type=wsd",
                       "schedule.warmup_ratio=0.15"};
  CheckEnded(Train(run + Strings{"schedule.decay_steps=9"}), 2,
             {"schedule.decay_steps is 9, and only 8 of the 10 steps"});
  CHECK(!fs::exists(folder_ / "out"));
  CheckEnded(Train(run), 0);
  CHECK(Metric("lr") ==
        json{0.005, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.005});
  CHECK(StrContains(Train(run).out, "already finished"));
  // The 100 steps that a config has by default are no limit.
  CheckEnded(Train(run + Strings{"epochs=13", "schedule.decay_steps=105",
                                 "output.dir=long"}),
             0);
}

TEST_CASE_METHOD(Tuner, "schedule keys that conflict are refused or reported") {
  CheckEnded(Train({"schedule.warmup_ratio=0.5", "schedule.warmup_steps=1"}), 2,
             {"schedule.warmup_ratio and schedule.warmup_steps are both set"});
  CheckEnded(Train({"schedule.warmup_ratio=5"}), 2, {"must be from 0 to 1"});
  CheckEnded(Shardwright({"plan", "run.yaml", "schedule.type=wsd",
                          "schedule.decay_steps=5"}),
             2, {"only 4 of the 4 steps"});
  CheckEnded(Train({"schedule.type=cosine", "schedule.decay_steps=2",
                    "schedule.warmup_ratio=1"}),
             0, {"schedule.decay_steps has no effect", "no steps to decay in"});
}

TEST_CASE_METHOD(Tuner, "a wsd run is extended") {
  const Strings run = {"schedule.type=wsd", "schedule.decay_steps=2"};
  SECTION("before its decay, as if it had always been longer") {
    CheckEnded(Train(run + Strings{"stop_after=2"}), 0);
    CheckEnded(Train(run + Strings{"steps=7"}), 0, {"Resuming after step 2"});
    CHECK((Weights() == WeightsAfter(7, run)));
  }
  SECTION("after its end, from the peak rate") {
    CheckEnded(Train(run), 0);
    CheckEnded(Train(run + Strings{"steps=7"}), 0, {"Resuming after step 4"});
    CHECK(Metric("lr") == json{0.01, 0.01, 0.01, 0.005, 0.01, 0.01, 0.005});
  }
}

TEST_CASE_METHOD(Tuner, "the best step is kept and exported") {
  const Strings ranks = {GENERATE("ranks=1", "ranks=2")};
  const Outcome outcome = Overfit(ranks + Strings{kBest, "checkpoint.every=7"});
  CheckEnded(outcome, 0);
  CHECK(StrContains(outcome.out, "Best step: 30, validation loss 2.06"));
  CHECK(Checkpoints() == Strings{"step-30", "step-60"});
  const std::string best = WeightsAfter(30, ranks);
  CHECK((Weights() == best));
  CHECK(Final() ==
        json{{"steps", 60},
             {"stopped_early", false},
             {"total_tokens", (134 + (26 * 4)) * 8},
             {"loss", Metric("loss")[59]},
             {"validation_loss", Metric("validation_loss")[59]},
             {"initial_validation_loss", Metric("initial_validation_loss")[0]},
             {"best_step", 30},
             {"best_validation_loss", Metric("validation_loss")[29]},
             {"model_step", 30}});
  CheckEnded(Shardwright({"export", "out", "again"}), 0);
  CHECK((Weights("again") == best));

  CheckEnded(Overfit(ranks + Strings{kBest, "steps=80"}), 0,
             {"Resuming after step 60"});
  CHECK(Checkpoints() == Strings{"step-30", "step-80"});
  CHECK((Weights() == best));
}

TEST_CASE_METHOD(Tuner, "a kill at any point leaves the best step and count") {
  const Strings run = {kBest, "evaluate.patience=2", "checkpoint.every=20"};
  CheckEnded(Overfit(run + Strings{"output.dir=unbroken"}), 0);
  int call = 1;
  for (;; call += 7) {
    CAPTURE(call);
    fs::remove_all(folder_ / "out");
    const Outcome broken = Overfit(run, WithFault("KILL_AT", call));
    if (broken.status == 0) break;
    REQUIRE(broken.status == -SIGKILL);
    CheckEnded(Overfit(run), 0);
    CHECK(Metrics() == Metrics("unbroken"));
    CHECK(Final() == Final("unbroken"));
    CHECK((Weights() == Weights("unbroken/model")));
    CHECK(Checkpoints() == Strings{"step-30", "step-50"});
  }
  CHECK(call > 50);
}

TEST_CASE_METHOD(Tuner, "a best step that is not there is reported") {
  SECTION("as the key came too late") {
    CheckEnded(Overfit({"stop_after=40"}), 0);
    CHECK(StrContains(Overfit({kBest}).out, "those of step 40, as there is"));
    CHECK((Weights() == WeightsAfter(40)));
  }
  SECTION("as it was removed") {
    CheckEnded(Overfit({kBest, "stop_after=45"}), 0);
    fs::remove_all(folder_ / "out/checkpoints/step-30");
    CheckEnded(Overfit({kBest}), 0, {"step-30, is gone"});
    CHECK((Weights() == WeightsAfter(50)));
  }
  SECTION("as it is damaged") {
    CheckEnded(Overfit({kBest, "stop_after=45"}), 0);
    SetLastWeight("out/checkpoints/step-30/rank-00000.safetensors", 7);
    CheckEnded(Overfit({kBest}), 0, {"the best checkpoint is damaged"});
    CHECK((Weights() == WeightsAfter(60)));
    CHECK(Final().at("model_step") == 60);
  }
  SECTION("as the disk filled up, which leaves the best so far") {
    CheckEnded(Overfit({kBest, "stop_after=20"}), 0);
    CheckEnded(Overfit({kBest}, WithFault("FULL_FROM", 1)), 0,
               {"a checkpoint was not saved"});
    CHECK((Weights() == WeightsAfter(20)));
  }
}

TEST_CASE_METHOD(Tuner, "losses of other validation data are not compared") {
  CheckEnded(Overfit({kBest, "stop_after=45"}), 0);
  folder_.Write("held.txt", "ZZZZZZZZZZZZZZZZZZZZ");
  CheckEnded(Overfit({kBest}), 0, {"data.validation has changed"});
  CHECK(Final().at("best_step") > 45);
  CHECK(Final().at("initial_validation_loss").is_null());
}

TEST_CASE_METHOD(Tuner, "a run that never gains says so") {
  folder_.Write("held.txt", "ZZZZZZZZZZZZZZZZZZZZ");
  CheckEnded(Overfit({kBest, "evaluate.patience=2"}), 0,
             {"no step lowered the validation loss"});
  CHECK(Final().at("steps") == 20);
  CHECK((Weights() == WeightsAfter(10)));
}

TEST_CASE_METHOD(Tuner, "a run ends when its patience does") {
  const Strings run = {"evaluate.patience=2", "steps=100"};
  // The count is 1 at the checkpoint.
  CheckEnded(Overfit(run + Strings{"stop_after=45"}), 0);
  const Outcome outcome = Overfit(run);
  CheckEnded(outcome, 0);
  CHECK(StrContains(outcome.out, "Stopped early, after step 50 of 100"));
  CHECK(Final().at("stopped_early") == true);
  const std::string last = WeightsAfter(50);
  CHECK((Weights() == last));
  CheckEnded(Shardwright({"export", "out", "again"}), 0);
  CHECK((Weights("again") == last));
  CHECK(StrContains(Overfit(run).out,
                    "already finished; a larger evaluate.patience"));

  CHECK(StrContains(Overfit(run + Strings{"steps=200"}).out,
                    "Stopped early, after step 50 of 200"));
  CheckEnded(Overfit(run + Strings{"evaluate.patience=4"}), 0,
             {"Resuming after step 50"});
  CHECK(Metrics().size() == 70);
}

TEST_CASE_METHOD(Tuner, "steering needs validation data, and no other key") {
  for (const char* key : {kBest, "evaluate.patience=3"}) {
    CheckEnded(Train({key}), 2, {"needs a validation loss"});
  }
  CheckEnded(Train({kHeld, kBest, "steps=60"}), 0, {"every 6 steps"});
  CHECK(Final().at("best_step") == 30);
  CheckEnded(
      Train({kHeld, "evaluate.patience=1", "steps=1000", "output.dir=long"}), 0,
      {"every 34 steps"});
  CHECK(Final("long").at("steps") == 68);
  CheckEnded(Overfit({"evaluate.patience=6", "output.dir=short"}), 0,
             {"evaluate.patience has no effect"});
}

TEST_CASE_METHOD(Tuner, "the best checkpoint counts against the disk's room") {
  // The model takes 25 kB, the logs 56 kB, and a checkpoint 76 kB.
  const Strings run = {kBest, "checkpoint.keep=2"};
  CheckEnded(Overfit(run, WithFault("FREE_BYTES", 270000)), 2,
             {"checkpoint.best: the disk has room for 2 checkpoints"});
  CheckEnded(Overfit(run, WithFault("FREE_BYTES", 340000)), 0,
             {"keeps only 1 and the best"});
}

TEST_CASE_METHOD(Tuner, "the weights are validated before step 1") {
  const json before = Result({"eval", "run.yaml", kHeld}).at("loss");
  CheckEnded(Train({kHeld}), 0, {"step 0/4  validation loss 4.8"});
  CHECK(Metric("step") == json{1, 2, 3, 4});
  CHECK(Metric("initial_validation_loss") ==
        json{before, "absent", "absent", "absent"});
  CHECK(Metric("validation_loss")[0] == "absent");
}

TEST_CASE_METHOD(Tuner, "masked tokens count as processed, and padding not") {
  // Each sample has 5 inputs in a row of 8, and 1 target.
  std::string lines;
  for (int i = 0; i < 6; ++i) {
    lines += R"({"input_ids": [0, 2, 3, 4, 5, 6],)"
             R"( "labels": [-100, -100, -100, -100, -100, 6]})"
             "\n";
  }
  folder_.Write("a.jsonl", lines);
  CheckEnded(Train({"data.train=a.jsonl", "stop_after=1"}), 0);
  CheckEnded(Train({"data.train=a.jsonl"}), 0,
             {"lr 0.01  epoch 2.00  60 tokens  "});
  CHECK(Metric("tokens") == json{4, 2, 4, 2});
  CHECK(Metric("total_tokens") == json{20, 30, 50, 60});
  CHECK(Metric("epoch")[2].get<double>() == Approx(10.0 / 6));
}

TEST_CASE_METHOD(Tuner, "each source has its own validation loss") {
  folder_.Write("other.txt", "ZZZZZZZZZZZZZZZZZZZZ");
  const std::string both = "data.validation=[held.txt, other.txt]";
  CheckEnded(Train({both, "steps=20"}), 0, {"held.txt\n", "other.txt\n"});
  const auto evaluate = [&](const std::string& data) {
    return Result({"eval", "run.yaml", "model.from=out/model", data});
  };
  const json together = evaluate(both);
  const json sources = Metric("validation_sources")[19];
  REQUIRE(sources.size() == 2);
  double sum = 0;
  double targets = 0;
  for (const auto& [name, loss] : sources.items()) {
    const json alone = evaluate("data.validation=" + name);
    CHECK(loss.get<double>() == Approx(alone.at("loss").get<double>()));
    CHECK(together.at("sources").at(name) == alone);
    CHECK(StrContains(Events(), "validation/loss/" + name));
    sum += loss.get<double>() * alone.at("tokens").get<double>();
    targets += alone.at("tokens").get<double>();
  }
  CHECK(Final().at("validation_loss").get<double>() == Approx(sum / targets));
  CHECK(together.at("loss").get<double>() == Approx(sum / targets));
  CHECK(Final().at("validation_sources") == sources);
  CHECK(Metric("initial_validation_sources")[0].size() == 2);
}

}  // namespace
}  // namespace shardwright::testing
