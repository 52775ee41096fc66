#include "shardwright/data/cache_key.h"

#include <cstdint>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/cache/digest.h"

namespace shardwright::data {

absl::StatusOr<CacheKey> KeyOf(std::span<const DataFile> files,
                               const Encoding& encoding, const Cache& cache) {
  constexpr int64_t kSmallestCached = int64_t{64} << 10;
  Digest key;
  std::vector<io::InputFile> inputs;
  int64_t bytes = 0;
  for (const DataFile& data : files) {
    inputs.push_back(data.file);
    bytes += data.file.size();
    key.AddField(absl::StrCat(static_cast<int>(data.container), " ",
                              static_cast<int>(data.compression)));
  }
  const Cache used = bytes < kSmallestCached ? Cache() : cache;
  SW_ASSIGN_OR_RETURN(const std::string content, used.DigestOf(inputs));
  key.AddField(content);
  key.AddField(encoding.Identity(files.front().format));
  return CacheKey{used, key.Hex()};
}

}  // namespace shardwright::data
