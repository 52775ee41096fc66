// Real processes under mpiexec, on the loopback interface.

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"
#include "shardwright/tests/hub/local_hub.h"

namespace shardwright::testing {
namespace {

using Clock = std::chrono::steady_clock;

int Count(const std::string& text, std::string_view part) {
  return static_cast<int>(Strings(absl::StrSplit(text, part)).size()) - 1;
}

bool IsRunning(int process) {
  std::string id, name, state;
  std::ifstream(absl::StrCat("/proc/", process, "/stat")) >> id >> name >>
      state;
  return !state.empty() && state != "Z";
}

class Cluster : public User {
 protected:
  // `ranks` processes of `program`. Each leaves its id in pid.<rank>, and rank
  // 1 gets one more argument. It also gets any $ISA_OF_RANK_ONE as its limit.
  Outcome Mpiexec(int ranks, const std::string& program,
                  const Strings& arguments, Launch launch = {},
                  const std::string& for_rank_one = "") const {
    launch.folder = folder_.path();
    launch.environment["UCX_TLS"] = "self,sm";
    launch.environment["MORE"] = for_rank_one;
    return RunProgram(
        std::getenv("MPIEXEC"),
        Strings{
            "-iface", "lo", "-hosts", "127.0.0.1", "-n", absl::StrCat(ranks),
            "sh", "-c",
            R"(echo $$ >pid.$PMI_RANK; [ $PMI_RANK = 1 ] || MORE= ISA_OF_RANK_ONE=
                   export ${ISA_OF_RANK_ONE:+ONEDNN_MAX_CPU_ISA=$ISA_OF_RANK_ONE} MORE
                   exec "$0" "$@" $MORE)",
            std::filesystem::absolute(program)} +
            arguments,
        launch);
  }

  Outcome TrainOn(int ranks, const Strings& overrides,
                  const Launch& launch = {},
                  const std::string& for_rank_one = "") const {
    return Mpiexec(ranks, "shardwright",
                   Strings{"train", "run.yaml"} + overrides, launch,
                   for_rank_one);
  }

  int ProcessOf(int rank) const {
    return std::stoi(folder_.Read(absl::StrCat("pid.", rank)));
  }

  // Sends `signal` to a rank of a long run, or to mpiexec for rank -1.
  Outcome Interrupt(int ranks, int rank, int signal, Strings overrides = {}) {
    overrides.emplace_back("steps=1000000");
    const auto send = [&](int mpiexec) {
      while (Count(folder_.Read("out/metrics.jsonl"), "\n") < 2) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
      sent_ = Clock::now();
      kill(rank < 0 ? mpiexec : ProcessOf(rank), signal);
    };
    const Outcome outcome = TrainOn(
        ranks, overrides, {.signal_after = "Training", .before_signal = send});
    for (int other = 0; other < ranks; ++other) {
      while (IsRunning(ProcessOf(other)) && SecondsSinceSignal() < 15) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
      CHECK(!IsRunning(ProcessOf(other)));
    }
    return outcome;
  }

  double SecondsSinceSignal() const {
    return std::chrono::duration<double>(Clock::now() - sent_).count();
  }

  Clock::time_point sent_;
};

TEST_CASE_METHOD(Cluster, "processes give the bits of threads") {
  const int ranks = GENERATE(2, 3, 4);
  const int stage = GENERATE(1, 2, 3);
  CAPTURE(ranks, stage);
  const Strings settings = {absl::StrCat("sharding.stage=", stage),
                            "batch.global=7", "batch.micro=1",
                            "data.validation=0.1"};
  const Outcome outcome = TrainOn(ranks, settings);
  CheckEnded(outcome, 0);
  CHECK(Count(outcome.out, "Trained") == 1);
  CHECK(Count(outcome.err, "Training") == 1);
  CheckEnded(Train(settings + Strings{absl::StrCat("ranks=", ranks),
                                      "output.dir=threads"}),
             0);
  CHECK(Metrics("out").size() == 4);
  CHECK(Metrics("out") == Metrics("threads"));
  CHECK((folder_.Read("out/model/model.safetensors") ==
         folder_.Read("threads/model/model.safetensors")));
}

TEST_CASE_METHOD(Cluster, "processes on different CPUs plan for the slowest") {
  const auto predicted = [&](const std::string& variable) {
    const Strings settings = {"precision.compute=bf16",
                              "output.dir=" + variable};
    CheckEnded(TrainOn(2, settings, {.environment = {{variable, "AVX2"}}}), 0);
    return nlohmann::json::parse(folder_.Read(variable + "/summary.json"))
        .at("plan")
        .at("step_seconds");
  };
  CHECK(predicted("ISA_OF_RANK_ONE") == predicted("ONEDNN_MAX_CPU_ISA"));
}

TEST_CASE_METHOD(Cluster, "processes exchange Muon's matrices as threads do") {
  const Strings settings = {"optimizer.type=muon", "sharding.stage=3"};
  CheckEnded(TrainOn(3, settings), 0);
  CheckEnded(Train(settings + Strings{"ranks=3", "output.dir=threads"}), 0);
  CHECK((folder_.Read("out/model/model.safetensors") ==
         folder_.Read("threads/model/model.safetensors")));
}

TEST_CASE_METHOD(Cluster, "processes stop early, and export the best step") {
  // No step learns this text, so the first to be validated is the best.
  folder_.Write("held.txt", "ZZZZZZZZZZZZZZZZZZZZ");
  const Strings run = {"data.validation=held.txt", "steps=100",
                       "checkpoint.best=true", "checkpoint.keep=1",
                       "evaluate.patience=3"};
  CheckEnded(TrainOn(2, run + Strings{"stop_after=15"}), 0);
  CheckEnded(TrainOn(2, run), 0);
  CHECK(folder_.List("out/checkpoints") == Strings{"step-10", "step-30"});
  CheckEnded(Train({"ranks=2", "steps=10", "output.dir=threads"}), 0);
  CHECK((folder_.Read("out/model/model.safetensors") ==
         folder_.Read("threads/model/model.safetensors")));
}

TEST_CASE_METHOD(Cluster, "processes count epochs of JSONL, and evaluate") {
  folder_.Write("a.jsonl", R"({"text": "one"}
                              {"text": "two words"}
                              {"text": "three"})");
  const Strings run = {"data.train=a.jsonl", "batch.global=2", "epochs=2"};
  CheckEnded(TrainOn(2, run), 0);
  CheckEnded(Train(run + Strings{"ranks=2", "output.dir=threads"}), 0);
  CHECK(Metrics("out") == Metrics("threads"));
  const Strings eval = {"eval", "run.yaml", run[0], "ranks=2", "--json"};
  const Outcome evaluated = Mpiexec(2, "shardwright", eval);
  CheckEnded(evaluated, 0);
  CHECK(evaluated.out == Shardwright(eval).out);
  CheckEnded(TrainOn(2, {"output.dir=other"}, {}, "epochs=1"), 2, {"epochs"});
}

TEST_CASE_METHOD(Cluster, "a program that links the library joins by itself") {
  const std::string program = "tests/cluster/program";
  const Outcome alone = RunProgram(program, {"3"});
  CheckEnded(alone, 0);
  const std::string line =
      alone.out.substr(0, alone.out.find(' ')) + " rank 0: unreadable\n";
  for (const char* mode : {"auto", "own-mpi"}) {
    const Outcome outcome = Mpiexec(3, program, {mode});
    CheckEnded(outcome, 0);
    CHECK(outcome.out == absl::StrCat(line, line, line));
  }
  CheckEnded(Mpiexec(2, program, {"3"}), 1, {"ranks is 3", "started 2"});
}

TEST_CASE_METHOD(Cluster, "R1: a killed rank ends all") {
  CHECK(Interrupt(4, 2, SIGKILL).status != 0);
  CHECK(SecondsSinceSignal() < 10);
}

TEST_CASE_METHOD(Cluster, "R1: a stopped rank ends all at the timeout") {
  const Outcome outcome = Interrupt(2, 1, SIGSTOP, {"timeout=4"});
  CheckEnded(outcome, 1,
             {"error: rank 0: ", "rank 1 did not answer within 4 s"});
  CHECK(SecondsSinceSignal() < 12);
}

TEST_CASE_METHOD(Cluster, "ranks that save by time wait out a suspension") {
  const auto suspend = [&](int /*mpiexec*/) {
    // Rank 0 is waiting by the time that it stops, and it wakes first.
    for (const auto& [rank, signal, milliseconds] :
         {std::tuple(1, SIGSTOP, 200),
          {0, SIGSTOP, 4000},
          {0, SIGCONT, 200},
          {1, SIGCONT, 500},
          {1, SIGTERM, 0}}) {
      kill(ProcessOf(rank), signal);
      std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    }
  };
  CheckEnded(TrainOn(2, {"steps=1e9", "timeout=3", "checkpoint.minutes=0.001"},
                     {.signal_after = "step 1/", .before_signal = suspend}),
             128 + SIGTERM, {"resumes from"});
  CHECK(folder_.List("out/checkpoints").size() == 2);
}

TEST_CASE_METHOD(Cluster, "joining has a deadline") {
  folder_.Write("late.sh", R"([ $PMI_RANK = 0 ] || exec sleep 60; exec "$@")");
  sent_ = Clock::now();
  const Outcome outcome =
      Mpiexec(2, "/bin/sh",
              {"late.sh", std::filesystem::absolute("shardwright"), "train",
               "run.yaml", "timeout=1"});
  CheckEnded(outcome, outcome.status, {"rank 0: joining", "within 1 s"});
  CHECK(outcome.status != 0);
  CHECK(SecondsSinceSignal() < 10);
}

TEST_CASE_METHOD(Cluster, "R2: a rank that differs is refused before step 1") {
  const auto [setting, message] = GENERATE(table<std::string, std::string>({
      {"model.config.hidden_size=32", "rank 1: model.config."},
      {"sharding.reduce_bucket=0", "rank 1: sharding.reduce_bucket is 0"},
      {"stpes=3", "unknown key 'stpes'"},
  }));
  const Outcome outcome = TrainOn(3, {}, {}, setting);
  CheckEnded(outcome, 2, {message});
  CHECK(Count(outcome.err, "error: ") == 1);
  CHECK(!std::filesystem::exists(folder_ / "out/metrics.jsonl"));
}

TEST_CASE_METHOD(Cluster, "R2: the library compares models and collectives") {
  const auto [change, message] = GENERATE(table<std::string, std::string>({
      {"wider", "rank 1: parameter 'model.layers.0.mlp.down_proj.weight' is"},
      {"unbucketed", "rank 1: sharding.gather_bucket is 0"},
      {"eager", "rank 1: collective 0"},
  }));
  CheckEnded(Mpiexec(2, "tests/cluster/program", {"auto"}, {}, change), 1,
             {message});
}

TEST_CASE_METHOD(Cluster, "one rank's error is reported once, with its rank") {
  folder_.Write("out/config.yaml/in the way", "");
  const Outcome outcome = TrainOn(3, {"output.overwrite=true"});
  CHECK(outcome.status != 0);
  CheckEnded(outcome, outcome.status, {"error: rank 0: ", "config.yaml"});
  CHECK(Count(outcome.err, "error: ") == 1);
}

TEST_CASE_METHOD(Cluster, "a signal saves all ranks at one step") {
  const auto [rank, signal] = GENERATE(table<int, int>(
      {{1, SIGHUP}, {2, SIGUSR1}, {2, SIGTERM}, {-1, SIGTERM}, {-1, SIGINT}}));
  CAPTURE(rank, signal);
  const Outcome stopped = Interrupt(3, rank, signal);
  CheckEnded(stopped, 128 + signal);
  CHECK(Count(stopped.err, "Stopped by") == 1);
  const size_t steps = Metrics("out").size();
  CHECK(folder_.List("out/checkpoints") ==
        Strings{absl::StrCat("step-", steps)});

  CheckEnded(
      TrainOn(2, {"steps=1000000", absl::StrCat("stop_after=", steps + 2)}), 0);
  const std::vector<nlohmann::json> metrics = Metrics("out");
  REQUIRE(metrics.size() == steps + 2);
  CHECK(metrics.back()["step"] == steps + 2);
}

TEST_CASE_METHOD(Cluster, "CPU ranks with no MPI behind them are refused") {
  const auto check = [&](const std::map<std::string, std::string>& variables,
                         const std::string& reason) {
    CheckEnded(Train({}, {.environment = variables}), 2,
               {"started 2 processes", "need MPI", reason, "ranks=2"});
    CHECK(!std::filesystem::exists(folder_ / "out"));
  };
  check({{"TORCHELASTIC_RUN_ID", "none"}, {"WORLD_SIZE", "2"}, {"RANK", "1"}},
        "torchrun");
  check({{"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_PROCID", "0"}}, "--mpi=pmi2");
  check({{"OMPI_COMM_WORLD_SIZE", "2"}, {"OMPI_COMM_WORLD_RANK", "0"}}, "Open");
  CheckEnded(TrainOn(2, {"ranks=3"}), 2, {"ranks is 3", "started 2"});
}

TEST_CASE_METHOD(Cluster, "ranks download once, for longer than the timeout") {
  CheckEnded(Train({"output.dir=base"}), 0);
  LocalHub hub;
  hub.Commit(
      {{"config.json", folder_.Read("base/model/config.json")},
       {"model.safetensors", folder_.Read("base/model/model.safetensors")}});
  hub.SetFault([](const Request& request, Reply& reply) {
    if (reply.status == 200 && request.path.ends_with(".safetensors")) {
      std::this_thread::sleep_for(std::chrono::seconds(7));
    }
  });
  const Launch online{.environment = hub.Environment(folder_ / "home")};
  CheckEnded(TrainOn(2, {"model.from=org/tiny", "timeout=5"}, online), 0);
  CHECK(hub.TakeDownloads() == Strings{"config.json", "model.safetensors"});
  CheckEnded(TrainOn(2, {"model.from=org/other"}, online), 2,
             {"has no such model"});
}

}  // namespace
}  // namespace shardwright::testing
