#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/app/cli/subprocess.h"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

Outcome Spirals(const std::string& assignment) {
  return RunProgram("examples/spirals",
                    {"examples/spirals.yaml", "device=cpu", assignment});
}

TEST_CASE("the classifier learns") {
  for (const char* precision :
       {"precision.compute=fp32", "precision.compute=bf16"}) {
    const Outcome outcome = Spirals(precision);
    INFO(outcome.err << outcome.out);
    REQUIRE(outcome.status == 0);
    const std::vector<std::string> words =
        absl::StrSplit(outcome.out, absl::ByAnyChar(" \n"), absl::SkipEmpty());
    // Guessing among three arms gives ln 3, which is 1.0986.
    CHECK(std::stod(words.at(2)) > 1);
    CHECK(std::stod(words.at(4)) < 0.05);
    CHECK(std::stod(words.back()) > 0.9);
  }
}

TEST_CASE("a key that the program would ignore is refused") {
  const Outcome outcome = Spirals("data.train=points.txt");
  CHECK(outcome.status == 1);
  CHECK(absl::StrContains(outcome.err, "'data' is for `shardwright train`"));
}

double NumberAfter(const std::string& label, const std::string& text) {
  const size_t place = text.find(label);
  REQUIRE(place != std::string::npos);
  return std::stod(text.substr(place + label.size()));
}

double Figure(const std::string& example, const std::string& label) {
  const Scratch folder;
  const Outcome outcome =
      RunProgram("examples/" + example, {}, {.folder = folder.path()});
  INFO(outcome.err << outcome.out);
  REQUIRE(outcome.status == 0);
  return NumberAfter(label, outcome.out);
}

TEST_CASE("the transformer learns to reverse, and its checkpoint loads") {
  CHECK(Figure("transformer", "loss: ") < 0.05);  // Guessing gives 2.3.
}

TEST_CASE("SimPO learns the preference") {
  CHECK(Figure("simpo", "loss: ") < 0.05);  // No preference gives 1.31.
}

TEST_CASE("the custom op fits a wave") {
  CHECK(Figure("custom_op", "error: ") < 0.01);  // A straight line gives 0.5.
}

TEST_CASE("the custom pass approximates") {
  // Phi(1), and 0.5 (1 + tanh(sqrt(2 / pi) 1.044715)).
  CHECK(std::abs(Figure("custom_pass", "gelu(1): ") - 0.841345) < 2e-6);
  CHECK(std::abs(Figure("custom_pass", "-> ") - 0.841192) < 2e-6);
}

TEST_CASE("a custom family and optimizer work in every command") {
  const Scratch folder;
  const std::string config =
      std::filesystem::absolute("examples/custom_trainer.yaml");
  const auto run = [&](const Strings& arguments) {
    return RunProgram("examples/custom_trainer", arguments,
                      {.folder = folder.path()});
  };
  CheckEnded(run({"plan", config, "optimizer.betas=[0.5, 0.5]"}), 0,
             {"optimizer.betas has no effect"});
  CheckEnded(run({"plan", config, "model.config.widht=3"}), 2,
             {"did you mean 'width'?"});
  CheckEnded(run({"plan", config, "model.config.width=-3"}), 2,
             {"width is -3"});
  CheckEnded(run({"plan", config, "optimizer.type=rms"}), 2, {"rmsprop"});

  CheckEnded(run({"train", config, "output.dir=whole"}), 0);
  CheckEnded(run({"train", config, "output.dir=cut", "stop_after=70"}), 0);
  CheckEnded(run({"train", config, "output.dir=cut", "optimizer.type=sgd"}), 2,
             {"optimizer.type was rmsprop"});
  CheckEnded(run({"train", config, "output.dir=cut"}), 0, {"Resuming"});
  CHECK(folder.Read("cut/model/model.safetensors") ==
        folder.Read("whole/model/model.safetensors"));

  const Outcome scored =
      run({"eval", config, "model.from=whole/model", "--json"});
  CheckEnded(scored, 0);
  CHECK(NumberAfter("\"loss\":", scored.out) < 3);  // From ln 256.
  CheckEnded(run({"export", "cut", "exported"}), 0);
  CheckEnded(run({"sample", "exported", "--prompt", "#incl"}), 0);
}

}  // namespace
}  // namespace shardwright::testing
