// The names of models on the Hugging Face hub.

#ifndef SHARDWRIGHT_HUB_NAME_H_
#define SHARDWRIGHT_HUB_NAME_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace shardwright::hub {

// A text that begins so is a name, whatever folders there are.
inline constexpr std::string_view kScheme = "hf://";

struct Name {
  std::string repository;         // "org/name", or a bare name such as "gpt2".
  std::string revision = "main";  // A branch or a tag.
  // If it is set, it decides the files, wherever `revision` has moved since.
  std::string commit;

  // Parses "[hf://]REPOSITORY[@REVISION | @COMMIT | @REVISION:COMMIT]".
  static std::optional<Name> Parse(std::string_view text);

  // The result begins with kScheme, and parses as this name.
  std::string ToString() const;

  bool operator==(const Name&) const = default;
};

// Returns the name that a user means by `text`, or nothing if it is a path from
// `folder`. It is a path if its first part exists there, or if it ends as a
// model's files do.
std::optional<Name> NameUnlessPath(std::string_view text,
                                   const std::filesystem::path& folder);

// Whether `text` has exactly `digits` hexadecimal digits, in lower case.
bool IsHex(std::string_view text, size_t digits);
inline bool IsCommit(std::string_view text) { return IsHex(text, 40); }

// Whether `path`, joined to a folder, names something below that folder.
bool StaysInside(std::string_view path);

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_NAME_H_
