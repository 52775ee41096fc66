#ifndef SHARDWRIGHT_ENGINE_WEIGHTS_H_
#define SHARDWRIGHT_ENGINE_WEIGHTS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/engine.h"
#include "shardwright/engine/parameter_layout.h"
#include "shardwright/engine/training_plan.h"
#include "shardwright/engine/unrounded_weights.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/nn/model.h"
#include "shardwright/runtime/rank_resources.h"

namespace shardwright {

// Moves parameters between the host, where they are whole, and the ranks'
// state, in whichever tier. Nothing may be running meanwhile.
//
// `ranks` are this process's. All of a job's processes call Save and Read
// together.
class Weights {
 public:
  // Whole optimizer slots and masters, by parameter and slot.
  using Snapshot =
      std::map<std::pair<std::string, std::string>, std::vector<float>>;

  // `first_rank` is the first of this process's ranks. `lasting` is null, or a
  // source that outlives this object and that Initialize may be given.
  static absl::StatusOr<Weights> Locate(const TrainingPlan& plan,
                                        int first_rank,
                                        const WeightSource& lasting);

  // Zeroes a new rank's state, and fills in its part of each master and working
  // copy. Quantize must follow.
  absl::Status Initialize(const RankResources& rank,
                          const WeightSource& source) const;
  // Fills in the quantised weights, one at a time. Each is packed once for all
  // the ranks, as its scales depend on all of it.
  absl::Status Quantize(std::span<const RankResources> ranks,
                        const WeightSource& source) const;

  // These carry the state from one layout to another. A slot that the snapshot
  // lacks is zeros. Restore can keep parameters only in state that is in use.
  absl::StatusOr<Snapshot> Save(Job& job,
                                std::span<const RankResources> ranks) const;
  static StateSource SourceOf(const Snapshot& snapshot);
  absl::Status Restore(const RankResources& rank, const StateSource& source,
                       const std::set<std::string>& kept = {}) const;

  std::vector<ParameterState> Describe() const;
  PartsByName DescribeParts() const;
  // As Engine::StateType.
  DType TypeOf(std::string_view name, std::string_view slot) const;
  // Reads elements that `rank` has. `offset` is within the rank's part.
  absl::Status ReadRun(const RankResources& rank, std::string_view name,
                       std::string_view slot, int64_t offset,
                       std::span<float> values) const;

  absl::StatusOr<int64_t> Size(std::string_view name) const;

  absl::Status Read(Job& job, std::span<const RankResources> ranks,
                    std::string_view name, int64_t offset,
                    std::span<float> values) const;
  // Returns the words for a quantised parameter's values, and nothing for any
  // other parameter.
  absl::StatusOr<std::vector<float>> Pack(std::string_view name,
                                          std::span<const float> values) const;
  // Replaces a rank's part of one master and its working copy, or of a
  // quantised parameter's words.
  absl::Status Write(const RankResources& rank, std::string_view name,
                     std::span<const float> values) const;
  // Reads the copy of a gradient that KeepingGradients had the update make.
  absl::StatusOr<std::vector<float>> ReadGradient(
      Job& job, std::span<const RankResources> ranks,
      std::string_view name) const;

 private:
  struct Place {
    std::string name;
    Shape shape;
    ParameterLayout layout;
    bool sharded = false;
    // The tensors that last from step to step. A frozen weight that has only a
    // working copy lists that copy here as its master.
    std::map<std::string, StateLayout::Entry> slots;
    // Whether it is such a weight, whose unrounded values lie elsewhere.
    bool lacks_master = false;
    std::optional<StateLayout::Entry> working;
    std::optional<StateLayout::Entry> kept_gradient;
    // For a quantised weight. Its layout and its one slot are those of words.
    std::optional<nf4::Matrix> packed;

    std::string weight_slot() const {
      return std::string(packed ? packed->storage() : kMasterSlot);
    }
  };

  absl::StatusOr<const Place*> Find(std::string_view name) const;
  absl::Status Zero(const RankResources& rank) const;
  absl::Status Fill(const RankResources& rank, const Place& place,
                    const std::string& slot, const WeightSource& source) const;
  // Reads elements of the rank's own shard. `offset` is within its part.
  absl::Status ReadOwn(const RankResources& rank, const Place& place,
                       const StateLayout::Entry& tensor, int64_t offset,
                       std::span<float> values) const;
  // Reads a piece of the whole parameter that is small enough to exchange.
  absl::Status FetchPiece(Job& job, std::span<const RankResources> ranks,
                          const Place& place, const StateLayout::Entry& tensor,
                          int64_t offset, std::span<float> values) const;
  absl::Status Fetch(Job& job, std::span<const RankResources> ranks,
                     const Place& place, const StateLayout::Entry& tensor,
                     int64_t offset, std::span<float> values) const;

  std::vector<Place> places_;
  std::map<std::string, size_t, std::less<>> indices_;  // Into places_.
  TierBytes state_bytes_;
  int first_rank_ = 0;
  int ranks_ = 1;
  std::unique_ptr<UnroundedWeights> unrounded_;
};

// Draws each parameter as its Init says.
WeightSource RandomWeights(const nn::Model& model, uint64_t seed);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_WEIGHTS_H_
