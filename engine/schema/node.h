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
  std::filesystem::path folder;  // What its relative paths start from.
  bool has_lines = true;

  // "run.yaml:14".
  std::string Origin(int line) const {
    return has_lines ? absl::StrCat(name, ":", line) : name;
  }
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

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_ENGINE_SCHEMA_NODE_H_
