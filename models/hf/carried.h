// The tensors that go from a model's files to its export without being part of
// what trains, such as a vision tower's.

#ifndef SHARDWRIGHT_MODELS_HF_CARRIED_H_
#define SHARDWRIGHT_MODELS_HF_CARRIED_H_

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"

namespace shardwright::hf {

// A checkpoint holds them in this file.
inline constexpr const char* kCarriedFile = "carried.safetensors";

// They are in the order of their names, which are those of the model's files.
using Carried = std::vector<io::EncodedTensor>;

int64_t CarriedBytes(const Carried& tensors);

// Has the tensors read from a scratch copy, so that their files may change or
// go away during a long run.
absl::Status CopyToScratch(Carried& tensors);

// Those of the kCarriedFile in `folder`, or none if there is no such file.
absl::StatusOr<Carried> OpenCarried(const std::filesystem::path& folder);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_CARRIED_H_
