#ifndef SHARDWRIGHT_ENGINE_LOCAL_RANKS_H_
#define SHARDWRIGHT_ENGINE_LOCAL_RANKS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/engine/feed.h"
#include "shardwright/engine/run_setup.h"
#include "shardwright/engine/timeline.h"
#include "shardwright/engine/training_plan.h"
#include "shardwright/runtime/executor.h"
#include "shardwright/runtime/rank_resources.h"

namespace shardwright {

// The ranks that this process runs: all of them, or one.
class LocalRanks {
 public:
  // `setup` must outlive this.
  explicit LocalRanks(const RunSetup& setup) : setup_(setup) {}
  LocalRanks(const LocalRanks&) = delete;
  LocalRanks& operator=(const LocalRanks&) = delete;
  ~LocalRanks();

  // Open, Load and Write give every process of the job the same result.

  // Opens the devices, and connects them to the other ranks.
  absl::Status Open();
  // Allocates and binds for `plan`, which must stay as it is until Unload.
  absl::Status Load(const TrainingPlan& plan);
  // Calls `write` for all ranks at once.
  absl::Status Write(
      const std::function<absl::Status(const RankResources&)>& write) const;

  void Unload();

  // Sets an input of the training step, if it has one of that name.
  void PutScalar(std::string_view name, double value);
  absl::Status Run(ProgramKind kind, const BatchSpec& spec, const Batch& batch,
                   const BatchAssignment& assignment) {
    return Run(kind, spec, batch, assignment, {}, {});
  }
  // Runs a training step of `program`, and notes when each launch began and
  // ended.
  absl::StatusOr<std::vector<Timeline::Span>> Time(
      const Program& program, const BatchSpec& spec, const Batch& batch,
      const BatchAssignment& assignment);
  // Runs a training step one instruction at a time, and describes the first
  // result on any rank that is not finite. It is empty if there is none.
  absl::StatusOr<std::string> FindOverflow(const BatchSpec& spec,
                                           const Batch& batch,
                                           const BatchAssignment& assignment);
  // Returns an output that all ranks have in common, such as the loss.
  std::vector<float> Get(ProgramKind kind, std::string_view name) const;
  float GetScalar(ProgramKind kind, std::string_view name) const {
    return Get(kind, name).front();
  }

  // Gathers a per-sample output from all the ranks, in the order of the samples
  // of `assignment`.
  absl::StatusOr<std::vector<float>> Collect(
      ProgramKind kind, std::string_view name,
      const BatchAssignment& assignment) const;

  std::span<const RankResources> resources() const { return resources_; }
  // Returns null for a rank of another process.
  const RankResources* Find(int rank) const;
  // The traffic that the first of this process's ranks counted.
  const Traffic& traffic() const {
    return backends_.front().communicator->traffic();
  }
  const TierTraffic& moved() const {
    return executors(ProgramKind::kTrain).front()->moved();
  }

 private:
  using Executors = std::vector<std::unique_ptr<Executor>>;

  const Executors& executors(ProgramKind kind) const {
    return executors_.at(kind);
  }
  absl::Status OpenBackends();
  // Each of the last two arguments is empty, or has an entry for each of this
  // process's ranks.
  absl::Status Run(ProgramKind kind, const BatchSpec& spec, const Batch& batch,
                   const BatchAssignment& assignment,
                   std::span<const Executor::Inspector> inspectors,
                   std::span<Recorder> recorders);
  // Calls `work` for all of this process's ranks at once, with each one's index
  // into the vectors below. Returns the error of the lowest index that failed.
  absl::Status OnEach(const std::function<absl::Status(int)>& work) const;

  const RunSetup& setup_;
  std::vector<Backend> backends_;
  std::vector<RankResources> resources_;
  std::map<ProgramKind, Executors> executors_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_LOCAL_RANKS_H_
