#ifndef SHARDWRIGHT_APP_CONFIG_IMPORT_HJSON_H_
#define SHARDWRIGHT_APP_CONFIG_IMPORT_HJSON_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/engine/schema/node.h"

namespace shardwright::config {

// Parses Hjson, the JSON with comments, optional commas and optional quotes in
// which DeepSpeed's configs are written. Python's True, False and None are
// taken for what they mean. The limits are those of a YAML document.
absl::StatusOr<Node> ParseHjson(std::string_view text, const Source& source);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_IMPORT_HJSON_H_
