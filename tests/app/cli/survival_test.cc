// With default settings, a run keeps its work whatever ends it.

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;
using nlohmann::json;
using std::chrono::milliseconds;

constexpr const char* kEndless = "steps=1e9";

class Survivor : public User {
 protected:
  Strings Checkpoints() const { return folder_.List("out/checkpoints"); }

  int64_t StepsLogged() const {
    return std::ranges::count(folder_.Read("out/metrics.jsonl"), '\n');
  }

  // It gives up after a while, so that a program that has died fails the test.
  static void Await(const std::function<bool()>& holds) {
    for (int i = 0; i < 3000 && !holds(); ++i) {
      std::this_thread::sleep_for(milliseconds(10));
    }
    CHECK(holds());
  }

  void AwaitSteps(int64_t more) const {
    Await([&, goal = StepsLogged() + more] { return StepsLogged() >= goal; });
  }

  // That the last step is saved, and that the run goes on from there as if it
  // had never stopped.
  void CheckNothingLost(const Strings& settings = {}) const {
    const int64_t steps = StepsLogged();
    const Strings longer = settings + Strings{StrCat("steps=", steps + 2)};
    CheckEnded(Train(longer), 0, {StrCat("Resuming after step ", steps, ",")});
    CheckEnded(Train(longer + Strings{"output.dir=unbroken"}), 0);
    CHECK((Metrics() == Metrics("unbroken")));
  }

  static Launch WithFault(const std::string& name, const std::string& value) {
    return {.environment = {
                {"LD_PRELOAD", fs::absolute("tests/app/cli/libfile_faults.so")},
                {name, value}}};
  }
};

TEST_CASE_METHOD(Survivor, "any finished run can be extended") {
  CheckEnded(Train(), 0);
  CHECK(Checkpoints() == Strings{"step-4"});
  CheckNothingLost();
}

TEST_CASE_METHOD(Survivor, "a run saves by time, and so survives a kill") {
  const auto await_save = [&](int /*process*/) {
    Await([&] {
      return fs::exists(folder_ / "out/checkpoints") &&
             std::ranges::any_of(Checkpoints(), [](const std::string& name) {
               return name.starts_with("step-");
             });
    });
  };
  CheckEnded(Train({kEndless, "checkpoint.minutes=0.001"},
                   {.signal = SIGKILL,
                    .signal_after = "step 1/",
                    .before_signal = await_save}),
             -SIGKILL);
  CheckEnded(Train({StrCat("steps=", StepsLogged() + 1)}), 0,
             {"Resuming after"});
  CheckEnded(Train({"checkpoint.minutes=0"}), 2, {"above 0"});
}

TEST_CASE_METHOD(Survivor, "a hang-up or a scheduler's warning saves") {
  const int signal = GENERATE(SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU);
  CheckEnded(Train({kEndless}, {.signal = signal, .signal_after = "step 1/"}),
             128 + signal, {"resumes from"});
  CheckNothingLost();
}

TEST_CASE_METHOD(Survivor,
                 "a run saves though its frozen weights' file has changed") {
  CheckEnded(Train({"output.dir=base"}), 0);
  const fs::path weights = folder_ / "base/model/model.safetensors";
  const bool removes = GENERATE(false, true);
  const auto disturb = [&](int /*process*/) {
    if (removes) {
      fs::remove(weights);
    } else {
      fs::last_write_time(weights, fs::file_time_type::clock::now());
    }
  };
  const Outcome outcome = Train(
      {kEndless, "model.from=base/model", "precision.compute=bf16",
       "model.freeze=[model.layers.*]"},
      {.signal = SIGTERM, .signal_after = "step 1/", .before_signal = disturb});
  CheckEnded(outcome, 128 + SIGTERM, {"resumes from"});
  // Only if the fp32 values are gone must the rounded ones do.
  CHECK(absl::StrContains(outcome.err, "changed or gone") == removes);
}

TEST_CASE_METHOD(Survivor, "a hang-up that nohup ignores stays ignored") {
  const auto hang_up = [&](int process) {
    kill(process, SIGHUP);
    AwaitSteps(20);
  };
  CheckEnded(Train({kEndless}, {.ignored_signal = SIGHUP,
                                .signal = SIGTERM,
                                .signal_after = "step 1/",
                                .before_signal = hang_up}),
             128 + SIGTERM);
}

TEST_CASE_METHOD(Survivor, "a closed pipe or terminal does not end a run") {
  const Strings run = {"data.validation=0.1", "evaluate.every=1"};
  Launch launch{.terminal = GENERATE(false, true),
                .signal_after = "step 1/",
                .hangs_up = true};
  SECTION("it finishes") {
    CheckEnded(Train(run + Strings{"steps=200", "sample.prompt=the"}, launch),
               0);
    CHECK(fs::exists(folder_ / "out/summary.json"));
  }
  SECTION("and Ctrl-C, which ends `tee` too, saves") {
    launch.signal = SIGINT;
    launch.before_signal = [&](int /*process*/) { AwaitSteps(5); };
    CheckEnded(Train(run + Strings{kEndless}, launch), 128 + SIGINT);
    CheckNothingLost(run);
  }
}

TEST_CASE_METHOD(Survivor, "logs and saves wait out a full disk") {
  const auto fill_for_a_while = [&](int process) {
    rlimit limit = {0, RLIM_INFINITY};
    prlimit(process, RLIMIT_FSIZE, &limit, nullptr);
    std::this_thread::sleep_for(milliseconds(500));
    limit.rlim_cur = RLIM_INFINITY;
    prlimit(process, RLIMIT_FSIZE, &limit, nullptr);
    AwaitSteps(5);
  };
  CheckEnded(Train({kEndless, "checkpoint.minutes=0.001"},
                   {.signal = SIGTERM,
                    .signal_after = "step 1/",
                    .before_signal = fill_for_a_while}),
             128 + SIGTERM,
             {"metrics.jsonl: File too large; the run goes on",
              "a checkpoint was not saved"});
  CheckNothingLost();
}

TEST_CASE_METHOD(Survivor, "a data file that is swapped ends the run, saved") {
  const bool validates = GENERATE(false, true);
  const Strings run =
      validates ? Strings{"data.validation=held.txt", "evaluate.every=1"}
                : Strings{};
  const std::string name = validates ? "held.txt" : "text.txt";
  const std::string text = folder_.Read("text.txt");
  folder_.Write("held.txt", text);
  const auto swap = [&](int process) {
    fs::rename(
        folder_.Write("new", absl::StrReplaceAll(text, {{"fox", "cat"}})),
        folder_ / name);
    Await([&] { return fs::exists(folder_ / "out/checkpoints"); });
    if (!fs::exists(folder_ / "out/checkpoints")) kill(process, SIGKILL);
  };
  CheckEnded(Train(run + Strings{kEndless},
                   {.signal_after = "step 1/", .before_signal = swap}),
             1, {name + ": the file was changed or replaced", "is saved in"});
  folder_.Write(name, text);
  CheckNothingLost(run);
}

TEST_CASE_METHOD(Survivor, "the disk's room is known before step 1") {
  // The model has 6,320 weights: 25 kB, and three times that in a checkpoint.
  // The logs are allowed 34 kB.
  const auto train = [&](int kilobytes, const Strings& settings = {}) {
    return Train(settings,
                 WithFault("FREE_BYTES", StrCat(kilobytes + 34, "000")));
  };
  CheckEnded(train(20), 2, {"the model takes 24.7 KiB", "19.2 KiB free"});
  CheckEnded(Train({}, {.max_file_bytes = 4096}), 2, {"file size limit"});
  CheckEnded(train(110, {"checkpoint.every=1"}), 2, {"room for 1 checkpoint"});
  CHECK(!fs::exists(folder_ / "out"));
  fs::create_directory(folder_ / "purged");
  fs::create_symlink("gone", folder_ / "purged/checkpoints");
  CheckEnded(Train({"output.dir=purged"}), 2, {"checkpoints is not a folder"});
  SECTION("for the model alone") {
    CheckEnded(train(90), 0, {"keeps only its final model"});
    CHECK(!fs::exists(folder_ / "out/checkpoints"));
  }
  SECTION("for the model alone, which a stop then leaves") {
    Launch launch = WithFault("FULL_FROM", "1");
    launch.signal = SIGTERM;
    launch.signal_after = "step 1/";
    CheckEnded(Train({kEndless}, launch), 1,
               {"No space left", "The weights of step"});
    CHECK(fs::exists(folder_ /
                     StrCat("out/model-step-", StepsLogged(), "/config.json")));
  }
  SECTION("for one checkpoint") {
    CheckEnded(train(110), 0, {"saves only when it is stopped or ends"});
    CHECK(Checkpoints() == Strings{"step-4"});
  }
  SECTION("for fewer than checkpoint.keep") {
    CheckEnded(train(190, {"checkpoint.every=1"}), 0, {"keeps only 1"});
    CHECK(Checkpoints() == Strings{"step-4"});
  }
}

TEST_CASE_METHOD(Survivor,
                 "the model and the last checkpoint back each other") {
  SECTION("a model whose rename fails stays, and the state is saved") {
    CheckEnded(Train({"checkpoint.every=0"}, WithFault("BUSY", "out/model")), 1,
               {"the new model is in", ".model.partial", "Step 4 is saved"});
    CHECK(folder_.List("out/.model.partial") ==
          Strings{"config.json", "model.safetensors"});
    CheckEnded(Train(), 0, {"Resuming after step 4"});
  }
  SECTION("a save that fails does not stop the export") {
    CheckEnded(Train({}, WithFault("FULL_FROM", "1")), 0, {"was not saved"});
  }
  CHECK(fs::exists(folder_ / "out/model/model.safetensors"));
}

TEST_CASE_METHOD(Survivor, "a signal does not wait for the plan") {
  const auto pause = [](int /*process*/) {
    std::this_thread::sleep_for(milliseconds(500));
  };
  // If it waited, the plan would be dumped, after many seconds.
  const Outcome outcome = Train(
      {"model.config.num_hidden_layers=256", "ranks=2", "compile.dump=dump"},
      {.signal = SIGINT, .before_signal = pause});
  CheckEnded(outcome, 128 + SIGINT, {"Stopped by SIGINT"});
  CHECK(folder_.List() == Strings{"run.yaml", "text.txt"});
}

TEST_CASE_METHOD(Survivor,
                 "running out of memory is an error, wherever it does") {
  int failures = 0;
  for (int64_t mebibytes = 1200; failures < 12 && mebibytes > 100;
       mebibytes -= 37) {
    CAPTURE(mebibytes);
    fs::remove_all(folder_ / "out");
    const Outcome outcome = Train({"ranks=3", "threads=2", "steps=1"},
                                  {.max_memory_bytes = mebibytes << 20});
    // 127 is from the loader, before the program has started.
    if (outcome.status == 0 || outcome.status == 127) continue;
    ++failures;
    CheckEnded(outcome, outcome.status == 2 ? 2 : 1, {"error: "});
  }
  CHECK(failures > 0);
}

}  // namespace
}  // namespace shardwright::testing
