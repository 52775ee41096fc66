// The kinds of value that a config holds, each read as people type it and
// written so that it reads back the same.

#ifndef SHARDWRIGHT_ENGINE_SCHEMA_VALUES_H_
#define SHARDWRIGHT_ENGINE_SCHEMA_VALUES_H_

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/schema/node.h"
#include "shardwright/ir/target.h"
#include "shardwright/ir/type.h"

namespace shardwright::config {

template <typename T>
struct Codec {
  // An error continues a sentence that begins with the key: "is 'x', and ...".
  std::function<absl::StatusOr<T>(const Node&)> read;
  std::function<std::string(const T&)> write;
};

// Returns "'abc'", "empty", "a list of 3" or "a map".
std::string Describe(const Node& node);
// Completes a codec's error with the place and the name of the key.
absl::Status WithKeyName(const Node& node, std::string_view name,
                         const absl::Status& status);
// Returns the error "is 'abc', and must be <expected>".
absl::Status Mismatch(const Node& node, std::string_view expected);

// Whether `node` is `word`, in any case.
bool Is(const Node& node, std::string_view word);
// Returns whether the node is null, `none` or [].
bool IsNothing(const Node& node);
// Returns whether the node is meant as a number, even if a comma spoils it.
bool LooksNumeric(const Node& node);

absl::StatusOr<absl::int128> ReadInteger(const Node& node, absl::int128 low,
                                         absl::int128 high);
// The index of the one of `spellings` that `node` is. "fp32|float32" gives a
// name and its other forms.
std::optional<size_t> MatchSpelling(const Node& node,
                                    const std::vector<std::string>& spellings);
// Returns a list such as "fp32 or bf16".
std::string ListSpellings(const std::vector<std::string>& spellings);

// A double-quoted string of YAML and of JSON.
std::string Quote(std::string_view text);
absl::StatusOr<std::string> ToJson(const Node& node);

// An absolute `path`, with ~ expanded. `folder` must be canonical.
std::filesystem::path ResolvePath(const std::filesystem::path& folder,
                                  const std::filesystem::path& path);

Codec<double> Real();
Codec<double> PositiveReal();
Codec<bool> Boolean();
// Bytes, with or without a unit.
Codec<int64_t> Size();
// Bytes a second, such as 200MB/s.
Codec<double> Rate();
Codec<DeviceKind> DeviceName();
Codec<DType> FloatType();
Codec<std::string> Word();
// A path is made absolute, and null gives "".
Codec<std::string> Path();

template <typename T>
Codec<T> Integer(T low = std::numeric_limits<T>::min()) {
  return {[low](const Node& node) -> absl::StatusOr<T> {
            SW_ASSIGN_OR_RETURN(
                const absl::int128 value,
                ReadInteger(node, low, std::numeric_limits<T>::max()));
            return static_cast<T>(value);
          },
          [](T value) { return absl::StrCat(value); }};
}

// One of `choices`, each a spelling and its value.
template <typename T>
Codec<T> Choice(const std::vector<std::pair<std::string, T>>& choices) {
  std::vector<std::string> spellings(choices.size());
  std::ranges::transform(choices, spellings.begin(),
                         &std::pair<std::string, T>::first);
  return {[=](const Node& node) -> absl::StatusOr<T> {
            if (const auto index = MatchSpelling(node, spellings)) {
              return choices[*index].second;
            }
            return Mismatch(node, ListSpellings(spellings));
          },
          [=](T value) {
            for (const auto& [spelling, choice] : choices) {
              if (choice == value) return ListSpellings({spelling});
            }
            return std::string("null");
          }};
}

// `auto` and null give an empty optional.
template <typename T>
Codec<std::optional<T>> OrAuto(const Codec<T>& codec) {
  return {[codec](const Node& node) -> absl::StatusOr<std::optional<T>> {
            if (node.kind == Node::Kind::kNull || Is(node, "auto")) {
              return std::optional<T>();
            }
            SW_ASSIGN_OR_RETURN(const T value, codec.read(node));
            return std::optional(value);
          },
          [codec](const std::optional<T>& value) {
            return value ? codec.write(*value) : "auto";
          }};
}

// Null and `none` give an empty optional.
template <typename T>
Codec<std::optional<T>> OrNull(const Codec<T>& codec) {
  return {[codec](const Node& node) -> absl::StatusOr<std::optional<T>> {
            if (IsNothing(node)) return std::optional<T>();
            SW_ASSIGN_OR_RETURN(const T value, codec.read(node));
            return std::optional(value);
          },
          [codec](const std::optional<T>& value) {
            return value ? codec.write(*value) : "null";
          }};
}

// A single value counts as a list of one.
template <typename T>
Codec<std::vector<T>> ListOf(const Codec<T>& codec) {
  return {[codec](const Node& node) -> absl::StatusOr<std::vector<T>> {
            std::vector<T> values;
            if (IsNothing(node)) return values;
            const bool list = node.kind == Node::Kind::kList;
            for (const Node& item : list ? node.children : std::vector{node}) {
              if (IsNothing(item)) return Invalid("has an empty item");
              SW_ASSIGN_OR_RETURN(values.emplace_back(), codec.read(item));
            }
            return values;
          },
          [codec](const std::vector<T>& values) {
            std::string text;
            for (const T& value : values) {
              absl::StrAppend(&text, text.empty() ? "" : ", ",
                              codec.write(value));
            }
            return absl::StrCat("[", text, "]");
          }};
}

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_ENGINE_SCHEMA_VALUES_H_
