#ifndef SHARDWRIGHT_TRAIN_ENGINE_WEIGHTS_H_
#define SHARDWRIGHT_TRAIN_ENGINE_WEIGHTS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/state.h"
#include "shardwright/nn/model.h"
#include "shardwright/passes/decisions.h"
#include "shardwright/runtime/executor.h"
#include "shardwright/train/engine/engine.h"

namespace shardwright {

// Moves parameters between the host, where they are whole, and the ranks'
// state. Nothing may be running meanwhile.
class Weights {
 public:
  static absl::StatusOr<Weights> Locate(const nn::Model& model,
                                        const StateLayout& state,
                                        const DecisionTable& decisions);

  // Zeroes a rank's state, and fills in its part of each master and working
  // copy.
  absl::Status Initialize(const RankResources& rank,
                          const WeightSource& source) const;

  absl::StatusOr<int64_t> Size(std::string_view name) const;

  absl::Status Read(std::span<const RankResources> ranks, std::string_view name,
                    int64_t offset, std::span<float> values) const;

 private:
  struct Place {
    std::string name;
    int64_t elements = 0;  // Of the whole parameter.
    int64_t run = 0;       // The elements on each rank, padding included.
    bool sharded = false;
    int64_t master = 0;  // Offsets in the arena.
    std::optional<int64_t> working;
  };

  absl::StatusOr<const Place*> Find(std::string_view name) const;

  std::vector<Place> places_;
  int64_t state_bytes_ = 0;
};

// Draws each parameter as its Init says. It refers to `model`.
WeightSource RandomWeights(const nn::Model& model, uint64_t seed);

}  // namespace shardwright

#endif  // SHARDWRIGHT_TRAIN_ENGINE_WEIGHTS_H_
