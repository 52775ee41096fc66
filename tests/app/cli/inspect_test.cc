// The commands and outputs that show what a run does.

#include <string>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

using absl::StrContains;

TEST_CASE_METHOD(User, "every command has help with an example") {
  CHECK(Shardwright({"--version"}).out.starts_with("shardwright 0."));
  const std::string help = Shardwright({"--help"}).out;
  for (const std::string command :
       {"train", "plan", "eval", "preview", "export", "sample", "tokenize",
        "calibrate", "doctor", "keys"}) {
    CHECK(StrContains(help, "\n  " + command + " "));
    CHECK(StrContains(Shardwright({command, "--help"}).out, "Example:"));
  }
  CHECK(
      StrContains(Shardwright({"keys"}).out, "\nbatch.global: 8\n    Samples"));
}

TEST_CASE_METHOD(
    User, "a page is written beside the same plan, and replaces only a page") {
  const Outcome drawn =
      Shardwright({"plan", "run.yaml", "--html", "plan.html"});
  CheckEnded(drawn, 0);
  CHECK(drawn.out == Shardwright({"plan", "run.yaml"}).out);
  CheckEnded(
      Shardwright({"plan", "run.yaml", "ranks=2", "--html", "plan.html"}), 0);
  CHECK(StrContains(folder_.Read("plan.html"), "2 CPU ranks"));
  CheckEnded(Shardwright({"plan", "run.yaml", "memory.device=1", "--html",
                          "plan.html"}),
             2);
  CHECK(StrContains(folder_.Read("plan.html"), "2 CPU ranks"));
  CheckEnded(Shardwright({"plan", "run.yaml", "--html", "no/plan.html"}), 2,
             {"cannot write in"});
}

TEST_CASE_METHOD(User, "chosen steps are traced, and train the same") {
  CheckEnded(Train({"ranks=2", "sharding.stage=1", "trace.steps=[2, 4, 9]"}), 0,
             {"trace.steps has 9, and this command takes only steps 1 to 4"});
  CHECK(folder_.List("out/trace") ==
        Strings{"step-2.json", "step-2.txt", "step-4.json", "step-4.txt"});
  CHECK(nlohmann::json::parse(
            folder_.Read("out/trace/step-4.json"))["traceEvents"]
            .size() > 100);
  CHECK(StrContains(folder_.Read("out/trace/step-2.txt"), "  reduce_scatter "));
  const nlohmann::json norms = Metric("grad_norm");

  CheckEnded(Train({"ranks=2", "sharding.stage=1", "output.overwrite=true"}),
             0);
  CHECK(Metric("grad_norm") == norms);
  CHECK(folder_.List("out/trace").empty());
  REQUIRE(folder_.List("out/tensorboard").size() == 1);
  CHECK(StrContains(
      folder_.Read("out/tensorboard/" + folder_.List("out/tensorboard")[0]),
      "train/loss"));
}

TEST_CASE_METHOD(User,
                 "the doctor lists what there is, and checks the kernels") {
  const Outcome outcome = Shardwright({"doctor", "--quick", "--device", "cpu"});
  CheckEnded(outcome, 0);
  for (const char* part :
       {"\nCPU ", "\noneDNN       3.", "\nCUDA ", "\nMPI ", " checks passed"}) {
    CHECK(StrContains(outcome.out, part));
  }
  CheckEnded(Shardwright({"doctor", "--device", "cuda"},
                         {.environment = {{"CUDA_VISIBLE_DEVICES", ""}}}),
             2);
}

}  // namespace
}  // namespace shardwright::testing
