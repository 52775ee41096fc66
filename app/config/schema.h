#ifndef SHARDWRIGHT_APP_CONFIG_SCHEMA_H_
#define SHARDWRIGHT_APP_CONFIG_SCHEMA_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/node.h"

namespace shardwright::config {

// One key of a config.
struct Key {
  std::string_view name;  // Dotted. What comes before a dot is a section.
  std::string_view help;  // Sentences, with names and values in backquotes.
  // An error continues a sentence that begins with the name.
  std::function<absl::Status(const Node&, Config&)> read;
  // The value as YAML.
  std::function<std::string(const Config&)> write;
  // Whether a plain value in place of its section is this key's.
  bool stands_for_section = false;
};

// Every key, in the order that config.yaml has them. A section's are adjacent.
const std::vector<Key>& Schema();

// Null if there is none.
const Key* FindKey(std::string_view name);

// Whether a key or a section concerns the engine, as against the model, data
// and output of `shardwright train`.
bool IsForEngine(std::string_view name);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_SCHEMA_H_
