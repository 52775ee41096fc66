// Applies a family's TensorNames, between its parameters and its files.

#ifndef SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_
#define SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/models/hf/carried.h"
#include "shardwright/models/hf/config.h"
#include "shardwright/models/hf/file_tensor.h"

namespace shardwright::hf {

// A tensor of the model's files, and the elements of a parameter that it holds.
struct StoredPart {
  io::TensorSpec tensor;
  std::string parameter;
  int64_t offset = 0;
};

// The tensors that an export has, in the model's order and with the text
// model's names.
std::vector<StoredPart> StoredParts(const ModelConfig& config);

// The tensors of a model's files, by what becomes of them.
struct SortedTensors {
  FileTensors own;
  Carried carried;
};

// Gives the model's own tensors the names and shapes of StoredParts, whichever
// version of transformers saved them, and drops the buffers.
absl::StatusOr<SortedTensors> SortTensors(const ModelConfig& config,
                                          const FileTensors& stored);

// Whether a wrapper's tensors have both an embedding and a head, which differ.
absl::StatusOr<bool> HoldsOwnHead(const TensorNames& names,
                                  const FileTensors& stored);

// StoredParts, but with each fused tensor in its pieces if `tensors` has those.
std::vector<StoredPart> PartsIn(const ModelConfig& config,
                                const FileTensors& tensors);

// Reads parameters from `tensors`, which must have each of `parts` in its
// shape.
io::TensorSource ParameterReader(const std::vector<StoredPart>& parts,
                                 const FileTensors& tensors);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_
