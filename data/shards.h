#ifndef SHARDWRIGHT_DATA_SHARDS_H_
#define SHARDWRIGHT_DATA_SHARDS_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

inline constexpr int64_t kShardTokens = 100'000'000;

struct Shards {
  std::vector<std::filesystem::path> paths;
  int64_t tokens = 0;
};

// Writes the tokens of files of text and rows, in order, as llm.c files of at
// most `shard_tokens` each: OUT.bin if one is enough, and otherwise
// OUT-00000.bin and so on. It holds one in memory. Earlier token files of those
// names go, but only once all the new ones are written. Any other file in the
// way is refused, as is a sample with a masked target.
absl::StatusOr<Shards> WriteShards(std::span<const DataFile> inputs,
                                   const Encoding& encoding,
                                   const std::filesystem::path& output,
                                   int64_t shard_tokens = kShardTokens);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_SHARDS_H_
