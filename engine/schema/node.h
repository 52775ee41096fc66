// A config as a tree whose values know where they were written.

#ifndef SHARDWRIGHT_ENGINE_SCHEMA_NODE_H_
#define SHARDWRIGHT_ENGINE_SCHEMA_NODE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"

namespace shardwright::config {

inline constexpr std::string_view kCommaAdvice =
    "; write decimals with a point, and no commas between thousands";

// A file, or an argument on the command line.
struct Source {
  std::string name;
  std::filesystem::path folder;  // Its relative paths start here.
  bool has_lines = true;

  // Returns a place such as "run.yaml:14".
  std::string Origin(int line) const {
    return has_lines ? absl::StrCat(name, ":", line) : name;
  }
};

struct Node {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string key;   // Only a member of a map has a key.
  std::string text;  // Only a scalar has text.
  bool quoted = false;
  bool anchored = false;
  bool implied = false;  // A dotted key implied this map.
  std::vector<Node> children;
  std::shared_ptr<const Source> source;
  int line = 0;  // Lines count from 1. A member's line is that of its key.

  std::string Origin() const { return source->Origin(line); }
};

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_ENGINE_SCHEMA_NODE_H_
