#ifndef SHARDWRIGHT_DATA_CACHE_EVICTION_H_
#define SHARDWRIGHT_DATA_CACHE_EVICTION_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace shardwright::data {

// Removes from the cache what a killed process left, what no run has used for
// 30 days, and then the least recently used entries until the rest fit in
// `max_bytes`. The default is a quarter of the room that the cache could have.
// It spares entries in use, and files whose names are not the cache's own.
void Evict(const std::filesystem::path& folder,
           std::optional<int64_t> max_bytes = std::nullopt);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_CACHE_EVICTION_H_
