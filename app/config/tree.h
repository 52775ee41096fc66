// Building a tree of nodes from the keys of a file or of the command line.

#ifndef SHARDWRIGHT_APP_CONFIG_TREE_H_
#define SHARDWRIGHT_APP_CONFIG_TREE_H_

#include <string_view>

#include "absl/status/status.h"
#include "shardwright/engine/schema/node.h"

namespace shardwright::config {

inline constexpr int kMaxDepth = 16;
inline constexpr int kMaxMembers = 1000;  // The limit is for one map.

// Top-level keys that begin so are only there to hold anchors.
inline constexpr std::string_view kAnchorPrefix = "x-";

// Returns the error for a tree deeper than kMaxDepth.
absl::Status TooDeep(std::string_view origin);

// Turns the children of `map` from alternating keys and values into members
// with distinct keys. It expands merge keys, and `a.b: 1` into `a: {b: 1}`.
absl::Status PairUp(Node& map);

// Sets the dotted key of `member` in `map`. A map is merged key by key, and any
// other value replaces what was there.
absl::Status Override(Node member, Node& map);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_TREE_H_
