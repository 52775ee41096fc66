// DPO's reference is the model as it was before step 1. The run's own engine
// scores each pair once with those weights, so there is no second model.

#ifndef SHARDWRIGHT_APP_TRAINER_REFERENCE_H_
#define SHARDWRIGHT_APP_TRAINER_REFERENCE_H_

#include <optional>

#include "absl/status/statusor.h"
#include "shardwright/app/trainer/run.h"
#include "shardwright/engine/checkpoint/checkpoint.h"

namespace shardwright::trainer {

// Gives `run.reference` the scores of the validation pairs and of those that
// the remaining steps take. They are kept in output.dir as they are made, and a
// later command scores only what is missing. `resumed` is the checkpoint that
// the engine holds, if any. After a failure the engine must not be saved.
//
// Every process calls it. It does nothing for other data than pairs.
absl::Status PrepareReference(Run& run,
                              const std::optional<Checkpoint>& resumed);

// Scores what an evaluation reads, with the weights that `engine` has now.
absl::StatusOr<ReferenceScores> ScoreAsReference(
    Engine& engine, const data::Datasets& datasets);

// The model that `eval` compares another with.
struct Reference {
  Config config;
  // The fingerprints that its weights had when a run trained against it.
  Job::Facts fingerprints;
};

// Returns the model that the DPO run of this config's model started from, or
// else the base of its adapter. It is empty if there is neither.
std::optional<Reference> FindReference(const Config& config,
                                       const Inputs& inputs);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_REFERENCE_H_
