// Reading YAML text and overrides into a tree.

#ifndef SHARDWRIGHT_TRAIN_CONFIG_DOCUMENT_H_
#define SHARDWRIGHT_TRAIN_CONFIG_DOCUMENT_H_

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/train/config/node.h"

namespace shardwright::config {

inline constexpr int64_t kMaxFileBytes = 1 << 20;
// With every alias written out.
inline constexpr int64_t kMaxValues = 100'000;
inline constexpr int64_t kMaxExpandedBytes = 4 * kMaxFileBytes;

// Parses one YAML document, with its aliases expanded and its maps paired up.
absl::StatusOr<Node> ParseDocument(std::string_view text, const Source& source);

// Applies "dotted.key=value", typed in `folder`, to the map `root`.
absl::Status ApplyOverride(std::string_view assignment,
                           const std::filesystem::path& folder, Node& root);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_TRAIN_CONFIG_DOCUMENT_H_
