// The model and the data of a run, and what tells one run from another.

#ifndef SHARDWRIGHT_TRAIN_CLI_INPUTS_H_
#define SHARDWRIGHT_TRAIN_CLI_INPUTS_H_

#include "absl/status/statusor.h"
#include "shardwright/comm/job.h"
#include "shardwright/train/config/config.h"
#include "shardwright/train/data/dataset.h"
#include "shardwright/train/hf/source.h"

namespace shardwright::cli {

struct Inputs {
  hf::ModelSource source;
  data::Datasets datasets;
  // The config's settings, with the model and the data described by their
  // content, since a path may differ from one machine or day to the next.
  Job::Facts facts;
};

// Checks them, and resolves the keys of `config` that depend on them.
absl::StatusOr<Inputs> OpenInputs(Config& config);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_INPUTS_H_
