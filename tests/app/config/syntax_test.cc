// Files as people type and save them.

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/app/config/config.h"
#include "shardwright/app/config/load/engine_options.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::CheckRefused;
using testing::Must;

absl::StatusOr<EngineOptions> Load(const std::string& text) {
  return LoadEngineOptions(testing::Scratch().Write("run.yaml", text));
}

TEST_CASE("a value may be spelled in many ways") {
  for (const std::string text : {"500000000", "5e8", "5E+8", "500_000_000",
                                 "'5e8'", "+500000000.0", "!!int 0500000000"}) {
    CHECK(Must(Load("steps: " + text)).steps == 500'000'000);
  }
  for (const std::string text : {"1e-4", "1.0E-04", ".0001", "\"1e-4\""}) {
    CHECK(Must(Load("optimizer.lr: " + text)).optimizer.lr == 1e-4);
  }
  for (const std::string text : {"true", "True", "YES", "on", "'true'"}) {
    CHECK(Must(Load("compile.serial: " + text)).compile.serial);
  }
  for (const std::string text : {"bf16", "BF16", "bfloat16"}) {
    CHECK(Must(Load("precision.compute: " + text)).precision.compute ==
          DType::kBF16);
  }
  for (const std::string text : {"512MiB", "512 MiB", "0.5gib", "536870912",
                                 "536_870_912 B", "536.870912MB"}) {
    CHECK(Must(Load("memory.device: " + text)).memory.device == 536'870'912);
  }
  for (const std::string text : {"auto", "Auto", "null", "~", ""}) {
    CHECK(!Must(Load("ranks: " + text)).ranks);
  }
  CHECK(Must(Load("optimizer.type: AdamW")).optimizer.type ==
        nn::OptimizerType::kAdamW);
}

TEST_CASE("how a file is saved does not matter") {
  const std::string clean = "# é\nsteps: 7\noptimizer:\n  lr: 0.5\nseed: 3\n";
  for (const std::string& text : {
           "\xEF\xBB\xBF" + clean,
           absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
           absl::StrReplaceAll(clean, {{"\n", "\r"}}),
           absl::StrReplaceAll(clean, {{"\n", " \t\n\n"}}),
           absl::StrReplaceAll(clean, {{": ", ":\t"}}),
           absl::StrReplaceAll(clean, {{"\n", "\n\t\n\t# note\n"}}),
           "---\n" + clean + "...\n",
           clean + "---\n",
           std::string(R"({"steps": 7, "optimizer": {"lr": 0.5}, "seed": 3})"),
           std::string("{\n\t\"steps\": 7,\n\t\"optimizer.lr\": 0.5,\n\t"
                       "\"seed\": 3\n}"),
       }) {
    CAPTURE(text);
    const EngineOptions options = Must(Load(text));
    CHECK(options.steps == 7);
    CHECK(options.optimizer.lr == 0.5);
    CHECK(options.seed == 3);
  }
}

TEST_CASE("anchors and merge keys are expanded") {
  const EngineOptions options = Must(Load(R"(
x-fast: &fast {lr: 0.5, clip_norm: 2}
x-slow: &slow {lr: 0.1, eps: 0.25, clip_norm: 3}
x-base: &base {schedule: {type: linear, warmup_steps: 1}}
<<: *base
schedule.warmup_steps: 2
steps: &n 40
seed: *n
optimizer:
  clip_norm: 4
  <<: [*fast, *slow]
)"));
  CHECK(options.seed == 40);
  CHECK(options.optimizer.lr == 0.5);
  CHECK(options.optimizer.eps == 0.25);
  CHECK(options.optimizer.clip_norm == 4);
  CHECK(options.schedule.type == nn::ScheduleType::kLinear);
  CHECK(options.schedule.warmup_steps == 2);
}

TEST_CASE("what could be misread is refused at its line") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"steps: 1\nsteps: 2", "duplicate key 'steps'"},
      {"batch: {micro: 1}\nbatch: {global: 2}", "duplicate key 'batch'"},
      {"batch: {micro: 1}\nbatch.micro: 2", "duplicate key 'micro'"},
      {"batch:\n\tglobal: 2", "indented with a tab"},
      {"batch:\n\u00a0\u00a0global: 2", "no-break space"},
      {"optimizer:\n  lr: 0,001", "write decimals with a point"},
      {"\noptimizer: {lr: 0,001}", "write decimals with a point"},
      {"\noptimizer: {betas: [0,9, 0,95]}", "with decimal points"},
      {"\nsteps: 1,000", "no commas between thousands"},
      {"\nsteps: 2.000", "without a point"},
      {"\nmemory.device: 1,5 GiB", "write decimals with a point"},
      {"compile.dump: \"ir\nsteps: 5\n", "a quote is never closed"},
      {"\ncompile.dump: *.txt", "in quotes"},
      {"\ncompile.dump: !include a", "the tag '!include'"},
      {"steps: 1\n  seed: 2", "not valid YAML"},
      {"steps: 1\n--- {seed: 2}", "a second document"},
      {"\nbase: &b {lr: 1}", "name it 'x-base'"},
      {"\nbatch: {<<: 3}", "'<<' takes a map"},
      {"\n[a]: 1", "a key must be a name"},
      {"\n- steps: 1", "the config is a list"},
      {std::string("\nsteps: 1\0", 10), "control character"},
  };
  for (const auto& [text, message] : cases) {
    CheckRefused(Load(text).status(), {"run.yaml:2: ", message});
  }
}

TEST_CASE("what is no config is refused") {
  const testing::Scratch scratch;
  CheckRefused(LoadEngineOptions(scratch / "no.yaml").status(), {"no.yaml"});
  CheckRefused(LoadEngineOptions(scratch.path()).status(), {"folder"});
  CheckRefused(Load("").status(), {"run.yaml", "empty"});
  CheckRefused(Load("# nothing\n").status(), {"run.yaml", "empty"});
  CheckRefused(Load(",").status(), {"run.yaml", "stray comma"});
}

TEST_CASE("size, depth and aliases have limits") {
  CheckRefused(Load(std::string((1 << 20) + 1, '#')).status(), {"1.0 MiB"});
  CheckRefused(
      Load("a: " + std::string(20, '[') + std::string(20, ']')).status(),
      {"nested more than 16"});
  CheckRefused(Load("a: " + std::string(10'000, '[')).status(),
               {"nested more than 16"});
  CheckRefused(Load("a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a: 1").status(),
               {"nested more than 16"});
  CheckRefused(Load("x-a: &a [*a]").status(), {"the value that holds it"});

  std::string doubling = "x-0: &0 [a]\n";
  for (int i = 1; i < 14; ++i) {
    const std::string alias = absl::StrCat("*", i - 1, ", ");
    absl::StrAppend(&doubling, "x-", i, ": &", i, " [", alias, alias, alias,
                    alias, "]\n");
  }
  CheckRefused(Load(doubling).status(), {"aliases written out"});
  CheckRefused(Load("x-a: &a " + std::string(900'000, 'a') +
                    "\nx-b: [*a, *a, *a, *a, *a]")
                   .status(),
               {"aliases written out"});
}

}  // namespace
}  // namespace shardwright
