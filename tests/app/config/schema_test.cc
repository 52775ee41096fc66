// Walks the table of keys, and checks that each row has the consequences that
// it states. A new row is covered without a change here.

#include "shardwright/app/config/schema.h"

#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/config/document.h"
#include "shardwright/app/config/load/engine_options.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/app/config/reference.h"
#include "shardwright/app/config/resolve.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/agreement.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::config {
namespace {

// One of two processes. The second is given what the first one sent.
class ReplayedJob : public Job {
 public:
  int process() const override { return process_; }
  int processes() const override { return 2; }
  absl::StatusOr<std::vector<std::string>> Exchange(
      std::string_view /*purpose*/, std::string_view mine) override {
    if (leads()) sent_.emplace_back(mine);
    return std::vector{sent_.at(calls_++), std::string(mine)};
  }

  void BecomeSecond() {
    process_ = 1;
    calls_ = 0;
  }

 private:
  int process_ = 0;
  size_t calls_ = 0;
  std::vector<std::string> sent_;
};

absl::Status CompareTwoRanks(const EngineOptions& first,
                             const EngineOptions& second) {
  ReplayedJob job;
  REQUIRE(CompareOptions(job, first).ok());
  job.BecomeSecond();
  return CompareOptions(job, second);
}

class EveryKey {
 protected:
  absl::StatusOr<Config> With(const Key& key, std::string_view value) const {
    return LoadConfig(path_, std::vector{absl::StrCat(key.name, "=", value)});
  }

  // Returns a valid config that differs from base_ in `key`. The two keys that
  // import a file have no value of their own, and so give nothing.
  std::optional<Config> Changed(const Key& key) const {
    if (key.name == "deepspeed" || key.name == "accelerate")
      return std::nullopt;
    for (const char* value :
         {"3", "0.5", "1e-5", "true", "false", "bf16", "host", "sgd", "linear",
          "cpu", "h100", "last", "nf4", "dpo", "original", "fp8", "[0.5, 0.5]",
          "{a: 1}"}) {
      const absl::StatusOr<Config> config = With(key, value);
      if (config.ok() && key.write(*config) != key.write(base_)) return *config;
    }
    FAIL("no value in the list suits " << key.name);
    return std::nullopt;
  }

  testing::Scratch scratch_;
  std::string path_ =
      scratch_.Write("run.yaml",
                     "model.from: m\ndata.train: t\ndata.validation: v\n"
                     "throttle: {network: 1GB/s, ranks_per_node: 2}\n");
  Config base_ = testing::Must(LoadConfig(path_, {}));
};

TEST_CASE_METHOD(EveryKey, "each key is parsed, written and documented") {
  const std::string reference = ReferenceAsMarkdown();
  std::set<std::string_view> names;
  for (const Key& key : Schema()) {
    CAPTURE(key.name);
    CHECK(names.insert(key.name).second);
    CHECK(!key.help.empty());
    CHECK(absl::StrContains(
        reference, absl::StrCat("| `", key.name, "` | `", key.write(Config()),
                                "` | ", key.help)));
    const std::optional<Config> changed = Changed(key);
    if (!changed) continue;
    CHECK(Changes(Settings(base_), Settings(*changed)).size() == 1);
    const Config copy = testing::Must(
        LoadConfig(scratch_.Write("copy.yaml", ToYaml(*changed)), {}));
    CHECK(key.write(copy) == key.write(*changed));
  }
}

TEST_CASE_METHOD(EveryKey, "each key's range binds a file and a C++ user") {
  int refusals = 0;
  for (const Key& key : Schema()) {
    for (const char* value : {"-1", "0", "1e9", "1e39", "disk", "[1, 1]"}) {
      CAPTURE(key.name, value);
      Config config = base_;
      const Node node = testing::Must(ParseDocument(value, {.name = "value"}));
      if (!key.read(node, config).ok() || key.Check(config).ok()) continue;
      ++refusals;
      const std::string message(key.Check(config).message());
      CHECK(absl::StrContains(message, key.name));
      testing::CheckRefused(With(key, value).status(), {message});
      if (key.is_for_engine)
        CHECK(CheckOptions(config.engine).message() == message);
    }
  }
  CHECK(refusals >= 50);
}

TEST_CASE_METHOD(EveryKey, "ranks must agree on each key unless it says not") {
  for (const Key& key : Schema()) {
    CAPTURE(key.name);
    const std::optional<Config> changed = Changed(key);
    if (!changed) continue;
    CHECK((FactsForRanks(Settings(base_)) ==
           FactsForRanks(Settings(*changed))) == key.ranks_may_differ);
    if (!key.is_for_engine) continue;
    const absl::Status status = CompareTwoRanks(base_.engine, changed->engine);
    CHECK(status.ok() == key.ranks_may_differ);
    if (!status.ok()) CHECK(absl::StrContains(status.message(), key.name));
  }
}

TEST_CASE_METHOD(EveryKey, "a change to each key is met as its row says") {
  const Facts saved = FactsForCheckpoint(Settings(base_));
  for (const Key& key : Schema()) {
    CAPTURE(key.name);
    const std::optional<Config> changed = Changed(key);
    if (!changed) continue;
    for (const OnChange action : {OnChange::kRefuse, OnChange::kNote}) {
      CHECK(Changes(saved, Settings(*changed), action).empty() ==
            (key.on_change != action));
    }
    CHECK((FirstDifference(*changed, base_) == key.name) ==
          (key.on_change != OnChange::kIgnore));
  }
}

TEST_CASE_METHOD(EveryKey,
                 "a program with its own model takes only engine keys") {
  const std::string own = scratch_.Write("own.yaml", "seed: 0\n");
  for (const Key& key : Schema()) {
    CAPTURE(key.name);
    std::ostringstream warnings;
    const std::vector overrides = {
        absl::StrCat(key.name, "=", key.write(Config()))};
    CHECK(LoadEngineOptions(own, overrides, warnings).ok() ==
          key.is_for_engine);
  }
}

TEST_CASE_METHOD(EveryKey, "resolving fills in each auto, and nothing else") {
  for (const Key& key : Schema()) {
    CAPTURE(key.name);
    const std::optional<Config> changed = Changed(key);
    if (!changed || !key.is_for_engine || key.name == "machine") continue;
    const bool is_auto = key.write(base_) == "auto";
    CHECK(key.write(ResolveAutos(base_, changed->engine)) ==
          key.write(is_auto ? *changed : base_));
    CHECK(key.write(ResolveAutos(*changed, base_.engine)) ==
          key.write(*changed));
  }
}

TEST_CASE("a row that says nothing is safe") {
  const BasicKey<Config> key =
      Row("new", SW_MEMBER(Config, evaluate_every), Integer<int64_t>(), "Help.")
          .key();
  CHECK(!key.ranks_may_differ);
  CHECK(key.on_change == OnChange::kNote);
}

TEST_CASE("released keys keep their rules") {
  const auto check = [](std::string_view names, const auto& holds) {
    for (const std::string_view name : absl::StrSplit(names, ' ')) {
      CAPTURE(name);
      CHECK(holds(*FindKey(name)));
    }
  };
  const auto is = [](OnChange action) {
    return [action](const Key& key) { return key.on_change == action; };
  };
  check(
      "model.from model.config model.freeze data.train data.sequence_length "
      "optimizer.type",
      is(OnChange::kRefuse));
  check(
      "batch.global seed data.shuffle optimizer.lr schedule.type "
      "precision.loss_scale.window",
      is(OnChange::kNote));
  check(
      "steps ranks batch.micro sharding.stage precision.compute "
      "data.validation",
      is(OnChange::kAllow));
  check(
      "timeout stop_after output.dir checkpoint.every sample.prompt "
      "trace.steps",
      is(OnChange::kIgnore));
  check(
      "memory.disk.path compile.dump machine output.dir data.tokenizer "
      "timeout",
      [](const Key& key) { return key.ranks_may_differ; });
}

TEST_CASE("a fact under a key follows that key's row") {
  const Facts before = {{"data.train.checksum", "1"},
                        {"data.validation.checksum", "1"}};
  const Facts after = {{"data.train.checksum", "2"},
                       {"data.validation.checksum", "2"}};
  CHECK(Changes(before, after, OnChange::kRefuse) ==
        std::vector<std::string>{"data.train.checksum was 1 and is 2"});
  CHECK(FactsOfInputs(after) == after);
}

TEST_CASE("a C++ user reads the values that ranks disagree on plainly") {
  EngineOptions other;
  other.optimizer.lr = 0.001;
  testing::CheckRefused(CompareTwoRanks({}, other),
                        {"optimizer.lr is 0.001, and on rank 0 it is 0.0003"});
  testing::CheckRefused(CompareTwoRanks({}, {.trains = false}),
                        {"trains is 0"});
}

}  // namespace
}  // namespace shardwright::config
