// JSON from files that nobody vouches for.

#ifndef SHARDWRIGHT_IO_JSON_H_
#define SHARDWRIGHT_IO_JSON_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace shardwright::io {

using Json = nlohmann::json;

// This is enough for the names and offsets of 100,000 tensors.
inline constexpr int64_t kMaxJsonBytes = int64_t{16} << 20;
inline constexpr int kMaxJsonDepth = 32;

// Refuses nesting deeper than `max_depth`, and a repeated key down to
// `unique_depth`.
absl::StatusOr<Json> ParseJson(std::string_view text,
                               int max_depth = kMaxJsonDepth,
                               int unique_depth = kMaxJsonDepth);

// Reads a file of at most kMaxJsonBytes that holds one object.
absl::StatusOr<Json> ReadJsonObject(const std::string& path);

// Null if `object` has no such member, or is no object.
const Json& Member(const Json& object, std::string_view key);

// Empty unless `value` is an integer that fits.
std::optional<int64_t> AsInteger(const Json& value);

// Formats `value` for a message, as one short line with no control characters.
std::string Show(const Json& value);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_JSON_H_
