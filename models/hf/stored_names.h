// Applies a family's TensorNames, between its parameters and its files.

#ifndef SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_
#define SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/models/hf/config.h"

namespace shardwright::hf {

// A tensor of the model's files, and the elements of a parameter that it holds.
struct StoredPart {
  io::TensorSpec tensor;
  std::string parameter;
  int64_t offset = 0;
};

// The tensors that an export has, in the model's order.
std::vector<StoredPart> StoredParts(const ModelConfig& config);

// Gives `stored` the names and shapes of an export, whichever version of
// transformers saved them, and drops the buffers.
absl::StatusOr<io::StoredTensors> AsExported(const ModelConfig& config,
                                             const io::StoredTensors& stored);

// Reads parameters from `tensors`, which must have each of `parts` in its
// shape.
io::TensorSource ParameterReader(const std::vector<StoredPart>& parts,
                                 const io::StoredTensors& tensors);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_
