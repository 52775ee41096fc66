// GPU ranks that have a process each, with threads for the processes.

#include <functional>
#include <thread>

#include "catch2/generators/catch_generators.hpp"
#include "catch2/matchers/catch_matchers_string.hpp"
#include "shardwright/base/status.h"
#include "shardwright/comm/launched_job.h"
#include "shardwright/engine/engine.h"
#include "shardwright/engine/local_ranks.h"
#include "shardwright/engine/weights.h"
#include "shardwright/models/llama/llama.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/rig/rig.h"

namespace shardwright::cuda {
namespace {

using Catch::Matchers::ContainsSubstring;
using Statuses = std::vector<absl::Status>;
using Strings = std::vector<std::string>;

const Platform& Cuda() { return *FindPlatform(DeviceKind::kCuda); }

Launcher Torchrun(int rank) {
  return {.rank = rank, .size = 2, .local_rank = 1 - rank, .id = "test"};
}

Statuses OnBoth(const std::function<absl::Status(int)>& body) {
  Statuses results(2);
  {
    const std::jthread other([&] { results[1] = body(1); });
    results[0] = body(0);
  }
  return results;
}

void MustOnBoth(const std::function<absl::Status(int)>& body) {
  REQUIRE(OnBoth(body) == Statuses(2));
}

class TwoProcesses {
 protected:
  void Join(const rig::Options& machine = {}) {
    rig::Configure(machine);
    MustOnBoth([&](int rank) {
      SW_ASSIGN_OR_RETURN(
          LaunchedJob* const job,
          Cuda().Join(Torchrun(rank), folder_.path(), Seconds(20)));
      jobs_[rank].reset(job);
      return absl::OkStatus();
    });
  }

  testing::Scratch folder_;
  std::unique_ptr<LaunchedJob> jobs_[2];
};

TEST_CASE_METHOD(TwoProcesses, "exchanges of any size go over NCCL") {
  Join();
  CHECK(folder_.List().empty());
  std::string large(GENERATE(0, 248, 249, 5 << 20), 0);
  for (size_t i = 0; i < large.size(); ++i)
    large[i] = static_cast<char>(i % 251);
  const Strings sent = {"short", large};
  MustOnBoth([&](int rank) {
    SW_ASSIGN_OR_RETURN(const Strings all,
                        jobs_[rank]->Exchange("", sent[rank]));
    return all == sent ? absl::OkStatus() : Internal("other bytes");
  });
}

TEST_CASE_METHOD(TwoProcesses, "an exchange over NCCL has a deadline") {
  Join();
  // The first collective waits on the host, and later ones on the GPU.
  if (GENERATE(false, true)) {
    MustOnBoth([&](int rank) { return jobs_[rank]->Agree("starting", {}); });
  }
  jobs_[0]->set_timeout(Seconds(0.2));
  CHECK_THAT(jobs_[0]->Agree("saving", {}).ToString(),
             ContainsSubstring("saving: another rank did not answer within"));
}

TEST_CASE_METHOD(TwoProcesses, "a process that never comes is named") {
  rig::Configure({});
  CHECK_THAT(Cuda()
                 .Join(Torchrun(0), folder_.path(), Seconds(0.1))
                 .status()
                 .ToString(),
             ContainsSubstring("rank 1 did not answer"));
  Launcher third = Torchrun(0);
  third.local_rank = 2;
  testing::CheckRefused(Cuda().Join(third, folder_.path(), kTimeout).status(),
                        {"2 GPUs", "one process for each GPU"});
}

// What Engine does with its job, for one step of a tiny Llama at stage 3.
class TwoTrainers : public TwoProcesses {
 protected:
  void Start(double timeout) {
    options_.timeout = timeout;
    MustOnBoth([&](int rank) {
      Trainer& own = trainers_[rank];
      SW_ASSIGN_OR_RETURN(own.setup, Resolve(options_, *jobs_[rank]));
      jobs_[rank]->set_timeout(Seconds(timeout));
      SW_RETURN_IF_ERROR(own.ranks.Open());
      SW_RETURN_IF_ERROR(FitToFreeMemory(own.setup));
      SW_ASSIGN_OR_RETURN(const Tracer trace,
                          TracerOf(model_, /*trains=*/true));
      SW_ASSIGN_OR_RETURN(own.plan,
                          PlanTraining(trace, own.setup, Pipeline::Default()));
      SW_ASSIGN_OR_RETURN(own.weights,
                          Weights::Locate(own.plan, rank, nullptr));
      SW_RETURN_IF_ERROR(jobs_[rank]->Agree("planning", {}));
      SW_RETURN_IF_ERROR(own.ranks.Load(own.plan));
      return own.ranks.Write([&](const RankResources& resources) {
        return own.weights.Initialize(resources, RandomWeights(model_, 0));
      });
    });
  }

  absl::Status Step(int rank) {
    Trainer& own = trainers_[rank];
    own.ranks.PutScalar(kRateInput, options_.optimizer.lr);
    own.ranks.PutScalar(kUpdateCountInput, 1);
    return own.ranks.Run(ProgramKind::kTrain, own.plan.main().trace.batch,
                         batch_,
                         {.end = 2, .mesh = {2}, .sample_weight = 0.25});
  }

  struct Trainer {
    RunSetup setup;
    TrainingPlan plan;
    Weights weights;
    LocalRanks ranks{setup};
  };

  const nn::Llama model_{{.vocab_size = 11,
                          .hidden_size = 8,
                          .intermediate_size = 6,
                          .num_hidden_layers = 1,
                          .num_attention_heads = 2,
                          .num_key_value_heads = 2,
                          .head_dim = 4},
                         2};
  const Batch batch_ = {{"tokens", std::vector<int32_t>{1, 2, 3, 4}},
                        {"targets", std::vector<int32_t>{2, 3, 4, 5}}};
  EngineOptions options_{
      .batch = {2, 1}, .device = DeviceKind::kCuda, .sharding = {.stage = 3}};
  Trainer trainers_[2];
};

TEST_CASE_METHOD(TwoTrainers, "two processes train as two threads do") {
  // Before 2.30.7, windows would turn on NCCL's faulty kernels.
  const auto [symmetric, version, windows] =
      GENERATE(std::tuple(true, 23007, 4), std::tuple(false, 23007, 0),
               std::tuple(true, 23004, 0), std::tuple(true, 22809, 0));
  Join({.nccl_version = version, .symmetric_memory = symmetric});
  Start(/*timeout=*/60);
  MustOnBoth([&](int rank) { return Step(rank); });
  // Each rank has one for exchanges, one for gathers and one for reductions.
  CHECK(rig::CountNccl().communicators == 6);
  CHECK(rig::CountNccl().windows == windows);

  Engine engine = Must(Engine::Compile(model_, options_));
  CHECK(Must(engine.Step(batch_)).loss ==
        trainers_[1].ranks.GetScalar(ProgramKind::kTrain, kLossOutput));
  for (const nn::Parameter* parameter : model_.parameters()) {
    const std::vector<float> expected =
        Must(engine.ReadParameter(parameter->name()));
    MustOnBoth([&](int rank) {
      const Trainer& own = trainers_[rank];
      std::vector<float> values(expected.size());
      SW_RETURN_IF_ERROR(own.weights.Read(*jobs_[rank], own.ranks.resources(),
                                          parameter->name(), 0, values));
      return values == expected ? absl::OkStatus()
                                : Internal(parameter->name(), " differs");
    });
  }
  for (Trainer& trainer : trainers_) trainer.ranks.Unload();
  CHECK(rig::CountNccl().windows == 0);
}

TEST_CASE_METHOD(TwoTrainers, "the budget is what three communicators leave") {
  constexpr int64_t kMiB = 1 << 20;
  Join({.communicator_bytes = 690 * kMiB});
  Start(/*timeout=*/60);
  // 16 GiB less 3 * 690, 8 for exchanges and 384 to spare is 13,922 MiB.
  for (const Trainer& trainer : trainers_) {
    const PlanSummary& plan = trainer.plan.summary;
    CHECK(plan.budget.device - plan.memory.reserved == 13824 * kMiB);
    CHECK(plan.notes.empty());
  }
}

TEST_CASE_METHOD(TwoTrainers, "a step that a rank misses ends at the timeout") {
  Join();
  Start(/*timeout=*/3);
  MustOnBoth([&](int rank) { return Step(rank); });
  CHECK_THAT(Step(0).ToString(), ContainsSubstring("rank 0: collective ") &&
                                     ContainsSubstring("(all_gather of ") &&
                                     ContainsSubstring("within 3 s"));
  // Its own two were aborted, and it will not wait for an ending.
  CHECK(rig::CountNccl().communicators == 4);
  CHECK(!jobs_[0]->End({1, "failed"}, /*patient=*/true).ok());
}

}  // namespace
}  // namespace shardwright::cuda
