// Reading YAML text and overrides into a tree, and writing YAML text.

#ifndef SHARDWRIGHT_APP_CONFIG_DOCUMENT_H_
#define SHARDWRIGHT_APP_CONFIG_DOCUMENT_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/engine/schema/node.h"

namespace shardwright::config {

inline constexpr int64_t kMaxFileBytes = 1 << 20;
// These two limits apply once every alias is expanded.
inline constexpr int64_t kMaxValues = 100'000;
inline constexpr int64_t kMaxExpandedBytes = 4 * kMaxFileBytes;

// Parses one YAML document, with its aliases expanded and its maps paired up.
absl::StatusOr<Node> ParseDocument(std::string_view text, const Source& source);

// Reads the file at the absolute `path`, which errors call `name`.
absl::StatusOr<Node> ReadDocument(
    const std::filesystem::path& path, const std::string& name,
    decltype(ParseDocument) parse = ParseDocument);

// Applies "dotted.key=value", typed in `folder`, to the map `root`.
absl::Status ApplyOverride(std::string_view assignment,
                           const std::filesystem::path& folder, Node& root);

// Writes a dotted key under a line for each of its sections. A section's keys
// must come one after another.
class DocumentWriter {
 public:
  void Add(std::string_view name, std::string_view value);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::string previous_;  // The name that was added last.
};

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_DOCUMENT_H_
