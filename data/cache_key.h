#ifndef SHARDWRIGHT_DATA_CACHE_KEY_H_
#define SHARDWRIGHT_DATA_CACHE_KEY_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/data/cache/cache.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

// Where the tokens of some files are kept.
struct CacheKey {
  // It has no folder if the files are so small that tokenizing them is no
  // slower.
  Cache cache;
  std::string name;
};

// The name follows from the files' content and order, and from `encoding`. The
// files have one format.
absl::StatusOr<CacheKey> KeyOf(std::span<const DataFile> files,
                               const Encoding& encoding, const Cache& cache);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_CACHE_KEY_H_
