// A config as a tree whose values know where they were written.

#ifndef SHARDWRIGHT_APP_CONFIG_NODE_H_
#define SHARDWRIGHT_APP_CONFIG_NODE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace shardwright::config {

inline constexpr std::string_view kCommaAdvice =
    "; write decimals with a point, and no commas between thousands";

inline constexpr int kMaxDepth = 16;
inline constexpr int kMaxMembers = 1000;  // Of one map.

// Top-level keys that begin so are only there to hold anchors.
inline constexpr std::string_view kAnchorPrefix = "x-";

// A file, or an argument on the command line.
struct Source {
  std::string name;
  std::filesystem::path folder;  // What its relative paths start from.
  bool has_lines = true;

  // "run.yaml:14".
  std::string Origin(int line) const;
};

struct Node {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string key;   // If it is a member of a map.
  std::string text;  // If it is a scalar.
  bool quoted = false;
  bool anchored = false;
  bool implied = false;  // A map that a dotted key stands for.
  std::vector<Node> children;
  std::shared_ptr<const Source> source;
  int line = 0;  // From 1. Of its key, if it has one.

  std::string Origin() const { return source->Origin(line); }
};

// The error for a tree deeper than kMaxDepth.
absl::Status TooDeep(std::string_view origin);

// Turns the children of `map` from alternating keys and values into members
// with distinct keys. It expands merge keys, and `a.b: 1` into `a: {b: 1}`.
absl::Status PairUp(Node& map);

// Sets the dotted key of `member` in `map`. A map is merged key by key, and any
// other value replaces what was there.
absl::Status Override(Node member, Node& map);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_NODE_H_
