// What comes before a job's first collective, without starting processes.

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <thread>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/comm/launcher.h"
#include "shardwright/comm/rendezvous.h"
#include "shardwright/platform/process_placement.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::Must;
using Variables = std::map<std::string, std::string>;

absl::StatusOr<std::optional<Launcher>> Detect(const Variables& variables) {
  for (const auto& [name, value] : variables) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  auto launcher = DetectLauncher();
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  return launcher;
}

TEST_CASE("the innermost launcher counts") {
  CHECK(!Must(Detect({{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}})));
  Variables variables = {{"SLURM_STEP_NUM_TASKS", "2"},
                         {"SLURM_PROCID", "1"},
                         {"SLURM_LOCALID", "0"},
                         {"SLURM_JOB_ID", "77"},
                         {"PMI_FD", "5"}};
  Launcher launcher = Must(Detect(variables)).value_or(Launcher());
  CHECK(launcher.name == "srun");
  CHECK(launcher.has_pmi);
  CHECK(launcher.local_rank == 0);

  variables.insert({{"TORCHELASTIC_RUN_ID", "../a"},
                    {"WORLD_SIZE", "16"},
                    {"RANK", "11"},
                    {"LOCAL_RANK", "3"}});
  launcher = Must(Detect(variables)).value_or(Launcher());
  CHECK(launcher.name == "torchrun");
  CHECK(!launcher.has_pmi);
  CHECK(std::pair(launcher.rank, launcher.size) == std::pair(11, 16));
  CHECK(launcher.local_rank == 3);
  CHECK(launcher.id == "launch-77----a");

  variables["RANK"] = "16";
  testing::CheckRefused(Detect(variables).status(), {"RANK", "0 to 15"});
}

TEST_CASE(
    "a shell under srun --pty is one process, and its own steps are not") {
  Variables variables = {{"SLURM_STEP_NUM_TASKS", "4"},
                         {"SLURM_PROCID", "0"},
                         {"SLURM_PTY_PORT", "40001"},
                         {"PMI_SIZE", "4"},
                         {"PMI_RANK", "0"},
                         {"PMI_FD", "5"}};
  CHECK(!Must(Detect(variables)));
  variables["SLURM_TASK_PID"] = std::to_string(getpid());
  CHECK(Must(Detect(variables)).value_or(Launcher()).size == 4);
}

TEST_CASE("processes share the cores that they may all use") {
  const auto cores = [](const std::vector<ProcessView>& views) {
    return PlaceProcess(views, 0).cores_per_rank;
  };
  const ProcessView free{"a", {0, 1, 2, 3, 4, 5}, {6, 100}};
  CHECK(cores({free, free, free}) == 2);
  CHECK(cores({{"a", {0, 1, 2}, {3, 100}}, {"a", {3, 4, 5}, {3, 100}}}) == 3);
  const ProcessView capped{"a", free.cores, {4, 100}};
  CHECK(cores({capped, capped}) == 2);

  const ProcessPlacement placement =
      PlaceProcess({free, {"b", {0, 1}, {2, 60}}, free}, 2);
  CHECK(placement.local_rank == 1);
  CHECK(placement.local_ranks == 2);
  CHECK(placement.ranks_per_machine == 2);
  CHECK(placement.cores_per_rank == 2);
  CHECK(placement.host.memory_bytes == 60);
}

TEST_CASE("what a killed launch of the same name left is not taken") {
  const testing::Scratch folder;
  folder.Write(".same.1.answer", "old word\nold id");
  folder.Write(".same.2.question", "old word\n");
  std::vector<absl::StatusOr<std::string>> ids(3);
  {
    std::vector<std::jthread> threads;
    // Each meets the stale file before the rank that will replace it.
    for (const int rank : {1, 0, 2}) {
      threads.emplace_back([&, rank] {
        ids[rank] = PassThroughFolder({.rank = rank, .size = 3, .id = "same"},
                                      folder.path(), rank == 0 ? "id" : "",
                                      Seconds(20));
      });
      std::this_thread::sleep_for(Seconds(0.1));
    }
  }
  for (const auto& id : ids) CHECK(Must(id) == "id");
  CHECK(folder.List().empty());
}

}  // namespace
}  // namespace shardwright
