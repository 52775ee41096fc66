// DPO through the command. make_fixture.py records what TRL does.

#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;
using absl::StrContains;
using nlohmann::json;

std::string Fixture(std::string_view name) {
  return fs::absolute("tests/preferences/fixture") / name;
}

// A margin is a small difference of sums near -100, which fp32 rounds to 1e-5.
Catch::Approx Near(const json& value) {
  return Catch::Approx(value.get<double>()).epsilon(1e-4).margin(2e-5);
}

class DpoUser : public User {
 protected:
  // Writes the recipe of one of TRL's runs, and returns its record.
  json Follow(std::string_view name) const {
    json record = json::parse(std::ifstream(Fixture(StrCat(name, ".json"))));
    json config = {
        {"model", {{"from", Fixture("model")}}},
        {"objective", {{"beta", 0.3}}},
        {"data",
         {{"train", Fixture(record["data"].get<std::string>() + ".jsonl")},
          {"validation", 0.23},
          {"sequence_length", record["sequence_length"]},
          {"shuffle", false}}},
        {"batch", {{"global", 4}}},
        {"steps", 5},
        {"optimizer",
         {{"type", "sgd"},
          {"lr", 0.02},
          {"weight_decay", 0},
          {"clip_norm", 0}}},
        {"device", "cpu"},
        {"precision", {{"compute", "fp32"}}},
        {"threads", 1},
        {"output", {{"dir", "out"}}}};
    if (!record["adapter"].is_null())
      config["model"]["adapter"] =
          Fixture(record["adapter"].get<std::string>());
    folder_.Write("run.yaml", config.dump());
    return record;
  }

  void CheckMatches(const json& record, const std::string& dir = "out") const {
    const json lines = Metrics(dir);
    REQUIRE(lines.size() == 5);
    for (const auto& [name, values] : record["steps"].items()) {
      for (size_t step = 0; step < values.size(); ++step) {
        CAPTURE(name, step);
        CHECK(lines[step].at(name).get<double>() == Near(values[step]));
      }
    }
    for (const auto& [name, value] : record["validation"].items()) {
      CAPTURE(name);
      CHECK(lines[4].at("validation_" + name).get<double>() == Near(value));
    }
  }

  void CheckEvaluates(const json& record, const Strings& overrides) const {
    const json scores = Result(Strings{"eval", "run.yaml"} + overrides);
    CHECK(scores["pairs"] == 3);
    for (const auto& [name, value] : record["validation"].items()) {
      CAPTURE(name);
      CHECK(scores.at(name).get<double>() == Near(value));
    }
  }
};

TEST_CASE_METHOD(DpoUser, "each form of pair has TRL's tokens and training") {
  for (const std::string name :
       {"plain", "cut", "transcripts", "chat", "whole_chats"}) {
    CAPTURE(name);
    const json record = Follow(name);
    const Outcome outcome = Train({"output.dir=" + name});
    CheckEnded(outcome, 0, {"as pairs for DPO", "Scoring 13 pairs"});
    CHECK(StrContains(outcome.err, "are truncated") == (name == "cut"));
    CheckMatches(record, name);
    CHECK(Metric("pairs", name) == json{4, 4, 2, 4, 4});
    CHECK(Metric("reward_margin", name)[0] == 0);
    if (name == "cut") continue;

    const Strings lines = absl::StrSplit(
        Shardwright({"preview", "run.yaml", "--json"}).out, '\n');
    REQUIRE(lines.size() > record["ids"].size());
    size_t targets = 0;
    for (size_t i = 0; i < record["ids"].size(); ++i) {
      const json& theirs = record["ids"][i];
      for (const char* side : {"chosen", "rejected"}) {
        json ids = theirs["prompt"];
        json labels(ids.size(), -100);
        for (json* list : {&ids, &labels})
          list->insert(list->end(), theirs[side].begin(), theirs[side].end());
        CHECK(json::parse(lines[i])[side] ==
              json{{"input_ids", ids}, {"labels", labels}});
        if (i < 4) targets += theirs[side].size();
      }
    }
    CHECK(Metric("tokens", name)[0] == targets);
  }
}

TEST_CASE_METHOD(DpoUser, "DPO matches TRL in any layout") {
  const json record = Follow("chat");
  int run = 0;
  for (const Strings& layout : std::vector<Strings>{
           {"ranks=3", "sharding.stage=3", "recompute=full",
            "compile.poison=true"},
           {"ranks=2", "sharding.stage=1", "batch.micro=2"},
           {"batch.micro=1", "offload.optimizer=host",
            "offload.parameters=host", "offload.activations=host"},
           {"compile.disable=[chunk_loss]"}}) {
    CAPTURE(layout);
    const std::string dir = StrCat("out", ++run);
    CheckEnded(Train(layout + Strings{"output.dir=" + dir}), 0);
    CheckMatches(record, dir);
  }
}

TEST_CASE_METHOD(DpoUser, "an adapter's reference is the adapter as it began") {
  for (const std::string name : {"new_adapter", "trained_adapter"}) {
    CAPTURE(name);
    const json record = Follow(name);
    const Strings run = {"output.dir=" + name, "ranks=2", "sharding.stage=3"};
    CheckEnded(Train(run + Strings{"stop_after=2"}), 0, {"without dropout"});
    fs::remove(folder_ / (name + "/reference.scores"));
    CheckEnded(Train(run), 0, {"Resuming", "Scoring"});
    CheckMatches(record, name);
    CheckEvaluates(record, {StrCat("model.adapter=", name, "/adapter")});
  }
  // Away from its run, an adapter is compared with its base.
  fs::rename(folder_ / "new_adapter/adapter", folder_ / "moved");
  CheckEvaluates(Follow("new_adapter"), {"model.adapter=moved"});
  CheckEvaluates(Follow("new_adapter"),
                 {"model.adapter=null", "model.from=moved"});
}

TEST_CASE_METHOD(DpoUser, "DPO matches TRL on emulated GPUs", "[.rig]") {
  for (const std::string name : {"chat", "new_adapter"}) {
    CAPTURE(name);
    const json record = Follow(name);
    CheckEnded(RunProgram("tests/rig/shardwright",
                          {"train", "run.yaml", "device=cuda", "threads=auto",
                           "ranks=2", "sharding.stage=3",
                           "data.sequence_length=96", "output.dir=" + name},
                          {.folder = folder_.path()}),
               0);
    CheckMatches(record, name);
  }
}

TEST_CASE_METHOD(DpoUser, "a resumed run has the same reference") {
  const json record = Follow("plain");
  const Strings shuffled = {"data.shuffle=true", "evaluate.every=2"};
  CheckEnded(Train(shuffled + Strings{"output.dir=whole"}), 0);
  const std::string scores = folder_.Read("whole/reference.scores");

  SECTION("from its file") {
    CheckEnded(Train(shuffled + Strings{"stop_after=2"}), 0);
    const Outcome resumed = Train(shuffled);
    CheckEnded(resumed, 0, {"Resuming"});
    CHECK(!StrContains(resumed.err, "Scoring"));
    CHECK(Metrics() == Metrics("whole"));
  }
  SECTION("after a kill in the middle of scoring") {
    // The last three pairs are lost, and half of the one before them.
    folder_.Write("out/reference.scores", scores.substr(0, scores.size() - 84));
    CheckEnded(Train(shuffled), 0, {"Scoring 5 pairs"});
    CHECK(Metrics() == Metrics("whole"));
    CHECK(folder_.Read("out/reference.scores") == scores);
  }
  SECTION("when it is made longer, on other ranks") {
    CheckEnded(Train({"steps=1"}), 0, {"Scoring 7 pairs"});
    CheckEnded(Train({"ranks=2"}), 0, {"Resuming", "Scoring 6 pairs"});
    CheckMatches(record);
  }
  SECTION("with another batch") {
    CheckEnded(Train({"stop_after=2"}), 0);
    const Outcome resumed = Train({"batch.global=2", "steps=3"});
    CheckEnded(resumed, 0, {"Resuming"});
    CHECK(!StrContains(resumed.err, "Scoring"));
    CHECK(Metric("reward_margin")[2].get<double>() ==
          Near(record["steps"]["reward_margin"][2]));
  }
  SECTION("and never another model's") {
    folder_.Write("out/reference.scores", scores);
    CheckEnded(Train({"model.from=whole/model"}), 0, {"Scoring 13 pairs"});
    CHECK(Metric("reward_margin")[0] == 0);
  }
  SECTION("and spares a file of the user's") {
    folder_.Write("out/reference.scores", "mine");
    CheckEnded(Train(), 2, {"reference.scores was not written by a run"});
    CHECK(folder_.Read("out/reference.scores") == "mine");
  }
}

TEST_CASE_METHOD(DpoUser, "eval compares a model with its run's reference") {
  const json record = Follow("whole_chats");
  CheckEnded(Shardwright({"eval", "run.yaml"}), 0, {"its own reference"});
  CheckEnded(Train(), 0, {"leaving out"});
  CheckEvaluates(record, {"model.from=out/model"});
  CheckEvaluates(record, {"model.from=out/checkpoints/step-5", "ranks=2",
                          "output.dir=elsewhere"});
}

TEST_CASE_METHOD(DpoUser, "a reference outlasts the run that made it") {
  Follow("plain");
  Strings first = {"output.dir=first"};
  SECTION("as a model") {}
  SECTION("as an adapter") { first.emplace_back("lora.rank=2"); }
  CheckEnded(Train(first + Strings{"steps=1"}), 0);
  CheckEnded(Train({"model.from=first", "steps=1"}), 0);
  const json scores = Result({"eval", "run.yaml", "model.from=out"});
  CheckEnded(Train(first + Strings{"steps=2"}), 0);
  CHECK(Result({"eval", "run.yaml", "model.from=out"}) == scores);
  CheckEnded(Train({"model.from=first", "steps=2"}), 0, {"Resuming"});
  fs::rename(folder_ / "out", folder_ / "moved");
  CheckEnded(Shardwright({"eval", "run.yaml", "model.from=moved"}), 0,
             {"moved started from"});
}

TEST_CASE_METHOD(DpoUser, "eval refuses a reference that has changed") {
  Follow("plain");
  const Strings publish = {"export", "first", "mine", "--overwrite"};
  CheckEnded(Train({"output.dir=first", "steps=1"}), 0);
  CheckEnded(Shardwright(publish), 0);
  CheckEnded(Train({"model.from=mine", "steps=1"}), 0);
  CheckEnded(Shardwright({"eval", "run.yaml", "model.from=out"}), 0);
  CheckEnded(Train({"output.dir=first", "steps=2"}), 0);
  CheckEnded(Shardwright(publish), 0);
  CheckEnded(Shardwright({"eval", "run.yaml", "model.from=out"}), 2,
             {"have changed since the run started"});
}

TEST_CASE_METHOD(DpoUser, "16 bits keep the first margins at 0, and learn") {
  const json record = Follow("chat");
  for (const std::string type : {"bf16", "fp16"}) {
    CAPTURE(type);
    CheckEnded(Train({"precision.compute=" + type, "output.dir=" + type,
                      "precision.loss_scale.initial=256"}),
               0);
    const json margins = Metric("reward_margin", type);
    CHECK(margins[0] == 0);
    // Each of some 30 log-probabilities is off by about 2^-8 of its logit.
    CHECK(std::abs(margins[4].get<double>() -
                   record["steps"]["reward_margin"][4].get<double>()) < 0.1);
  }
}

TEST_CASE_METHOD(DpoUser, "the plan has no room for a pair's whole logits") {
  Follow("plain");
  const Strings plan = {"plan", "run.yaml", "batch.global=1",
                        "data.sequence_length=2048",
                        "model.config.vocab_size=128000"};
  constexpr int64_t kLogits = int64_t{2} * 2048 * 128000 * 4;
  CheckEnded(Shardwright(plan), 0, {"this is for DPO"});
  CHECK(Result(plan).at("device_bytes") < kLogits / 8);
  CHECK(Result(plan + Strings{"compile.disable=[chunk_loss]",
                              "memory.device=1TiB", "machine=h100",
                              "device=cuda"})
            .at("device_bytes") > kLogits);
}

TEST_CASE_METHOD(DpoUser, "the objective follows the columns, or the config") {
  Follow("whole_chats");
  for (const std::string setting :
       {"data.columns={messages: chosen}", "objective.type=lm"}) {
    CAPTURE(setting);
    CheckEnded(Train({setting, "output.overwrite=true", "checkpoint.every=0"}),
               0, {"objective.beta has no effect"});
    CHECK(Metric("reward_margin")[0] == "absent");
  }
  CheckEnded(
      Shardwright({"train", "model.from=" + Fixture("model"), "device=cpu",
                   "data.train=" + Fixture("plain.jsonl"), "output.dir=bare"}),
      0, {"optimizer.lr=1.0e-06"});
  folder_.Write("rateless.yaml", "device: cpu\nsteps: 1\n");
  CheckEnded(
      Shardwright({"train", "rateless.yaml", "model.from=" + Fixture("model"),
                   "data.train=" + Fixture("plain.jsonl"), "output.dir=file"}),
      0, {"For DPO, this run takes optimizer.lr=1.0e-06"});

  folder_.Write("bad.csv", "prompt,chosen,rejected\na,b,c\nd,e,\n");
  CheckEnded(Train({"data.train=bad.csv", "output.dir=bad"}), 2,
             {"bad.csv: row 3", "lacks its rejected side"});
  CheckEnded(Train({"data.train=text.txt", "objective.type=dpo",
                    "data.sequence_length=8", "output.dir=bad"}),
             2, {"text.txt is a stream"});
  CheckEnded(Train({"objective.beta=0"}), 2, {"objective.beta"});
}

}  // namespace
}  // namespace shardwright::testing
