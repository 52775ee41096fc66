

#ifndef SHARDWRIGHT_ENGINE_SCHEMA_PLAIN_TEXT_H_
#define SHARDWRIGHT_ENGINE_SCHEMA_PLAIN_TEXT_H_

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/ir/target.h"
#include "shardwright/ir/tier.h"
#include "shardwright/ir/type.h"

namespace shardwright::config {

// Returns a value as a C++ user sees it in an error, or nothing if it has no
// spelling but that of a config file.
template <typename T>
std::optional<std::string> PlainText(const T& value) {
  if constexpr (std::is_same_v<T, Tier> || std::is_same_v<T, DType> ||
                std::is_same_v<T, DeviceKind>) {
    return std::string(Name(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    return absl::StrFormat("%.15g", value);
  } else if constexpr (std::is_integral_v<T> ||
                       std::is_same_v<T, std::string>) {
    return absl::StrCat(value);
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    return absl::StrCat("[", absl::StrJoin(value, ", "), "]");
  } else {
    return std::nullopt;
  }
}

template <typename T>
std::optional<std::string> PlainText(const std::optional<T>& value) {
  if (!value) return "auto";
  return PlainText(*value);
}

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_ENGINE_SCHEMA_PLAIN_TEXT_H_
