// What a checkpoint says of itself. docs/checkpoints.md describes the format.

#ifndef SHARDWRIGHT_ENGINE_CHECKPOINT_MANIFEST_H_
#define SHARDWRIGHT_ENGINE_CHECKPOINT_MANIFEST_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/options.h"
#include "shardwright/engine/parameter_layout.h"
#include "shardwright/engine/state.h"

namespace shardwright::checkpoint {

// Version 2 adds the mesh. A checkpoint of a flat one is still version 1.
inline constexpr int kFormatVersion = 2;
inline constexpr std::string_view kManifestFile = "manifest.json";

struct FileRecord {
  std::string name;
  int64_t bytes = 0;
  uint32_t crc32c = 0;

  void Add(std::string_view more);
};

struct Manifest {
  StepCounts counts;
  // Each rank of its mesh has a file.
  SumOrder order;
  std::vector<ParameterState> parameters;
  std::vector<FileRecord> files;
  // Strings that the saving program chose, such as its place in the data.
  std::map<std::string, std::string> metadata;
  PartsByName parts;

  // Says which elements of a slot each file has.
  ParameterLayout LayoutOf(const ParameterState& parameter,
                           std::string_view slot) const;
};

std::string ToJson(const Manifest& manifest);

// A later format version is kInvalidArgument, and any damage is kDataLoss.
absl::StatusOr<Manifest> ParseManifest(std::string_view text);

// The name of a rank's file, such as "rank-00003.safetensors", and of a tensor
// in it, such as "model.norm.weight/exp_avg".
std::string ShardFile(int rank);
std::string TensorName(std::string_view parameter, std::string_view slot);

}  // namespace shardwright::checkpoint

#endif  // SHARDWRIGHT_ENGINE_CHECKPOINT_MANIFEST_H_
