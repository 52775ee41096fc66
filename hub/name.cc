#include "shardwright/hub/name.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace shardwright::hub {
namespace {

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// These are huggingface_hub's rules. The cache spells a slash as "--".
bool IsPartOfRepository(std::string_view part) {
  constexpr size_t kLongest = 96;
  return !part.empty() && part.size() <= kLongest &&
         IsWordCharacter(part.front()) && IsWordCharacter(part.back()) &&
         !absl::StrContains(part, "--") && !absl::StrContains(part, "..") &&
         std::ranges::all_of(part, [](char c) {
           return IsWordCharacter(c) || c == '-' || c == '.';
         });
}

}  // namespace

std::optional<Name> Name::Parse(std::string_view text) {
  absl::ConsumePrefix(&text, kScheme);
  const size_t at = text.find('@');
  Name name{.repository = std::string(text.substr(0, at))};
  const std::vector<std::string_view> parts =
      absl::StrSplit(name.repository, '/');
  if (parts.size() > 2 || !std::ranges::all_of(parts, IsPartOfRepository)) {
    return std::nullopt;
  }
  if (at == std::string_view::npos) return name;

  std::string_view revision = text.substr(at + 1);
  if (IsCommit(revision)) {
    name.commit = revision;
    return name;
  }
  // Git allows no colon in the name of a branch or a tag.
  if (const size_t colon = revision.find(':');
      colon != std::string_view::npos) {
    name.commit = revision.substr(colon + 1);
    revision = revision.substr(0, colon);
    if (!IsCommit(name.commit)) return std::nullopt;
  }
  if (!StaysInside(revision)) return std::nullopt;
  name.revision = revision;
  return name;
}

std::string Name::ToString() const {
  std::string version = revision == Name().revision ? "" : revision;
  if (!commit.empty()) {
    absl::StrAppend(&version, version.empty() ? "" : ":", commit);
  }
  return absl::StrCat(kScheme, repository, version.empty() ? "" : "@", version);
}

std::optional<Name> NameUnlessPath(std::string_view text,
                                   const std::filesystem::path& folder) {
  if (text.starts_with(kScheme)) return Name::Parse(text);
  for (const char* ending : {".json", ".safetensors", ".model", ".yaml"}) {
    if (text.ends_with(ending)) return std::nullopt;
  }
  // A broken link counts, and so does a folder that we may not look into.
  std::error_code error;
  const std::filesystem::path first = folder / text.substr(0, text.find('/'));
  if (std::filesystem::symlink_status(first, error).type() !=
      std::filesystem::file_type::not_found) {
    return std::nullopt;
  }
  return Name::Parse(text);
}

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool StaysInside(std::string_view path) {
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part.empty() || part == "." || part == "..") return false;
  }
  return std::ranges::none_of(
      path, [](char c) { return absl::ascii_iscntrl(c) || c == '\\'; });
}

}  // namespace shardwright::hub
