#ifndef SHARDWRIGHT_APP_TRAINER_CHECKSUMS_H_
#define SHARDWRIGHT_APP_TRAINER_CHECKSUMS_H_

#include <string>

#include "absl/status/statusor.h"
#include "shardwright/comm/job.h"
#include "shardwright/data/datasets.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

// A model's fingerprint reads only the start of each tensor, so every process
// can afford it. It leaves out an adapter, whose own reads all of it.
absl::StatusOr<std::string> Fingerprint(const hf::ModelSource& source);
absl::StatusOr<std::string> Fingerprint(const hf::Adapter& adapter);

// Checksums of every first weight and of every token of a stream, under names
// such as "data.train.checksum". They do not depend on how either is split into
// files. The processes share the reading, which also checks each token against
// the vocabulary.
absl::StatusOr<Job::Facts> ChecksumInputs(const hf::ModelSource& source,
                                          const data::Datasets& datasets,
                                          Job& job);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_CHECKSUMS_H_
