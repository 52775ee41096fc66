#include "shardwright/data/encoding/usage.h"

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"

namespace shardwright::data {

void ColumnUsage::AddName(const std::string& name,
                          std::set<std::string>& names) {
  constexpr size_t kMostNames = 64;
  constexpr size_t kLongestName = 256;
  if (names.size() < kMostNames && name.size() <= kLongestName)
    names.insert(name);
}

absl::Status ColumnUsage::CheckUsed(
    const std::map<std::string, std::string>& names) const {
  if (read.empty()) return absl::OkStatus();
  for (const auto& [ours, theirs] : names) {
    const auto is_theirs = [&](std::string_view name) {
      return absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(name), theirs);
    };
    if (std::ranges::any_of(read, is_theirs)) continue;
    return Invalid("data.columns takes ", ours, " from '", theirs, "', ",
                   std::ranges::any_of(unread, is_theirs)
                       ? "which has no place beside the other columns"
                       : "and no row has that column",
                   "; the rows were read from ", absl::StrJoin(read, ", "));
  }
  return absl::OkStatus();
}

void ColumnUsage::Add(const ColumnUsage& other) {
  for (const std::string& name : other.read) AddName(name, read);
  for (const std::string& name : other.unread) AddName(name, unread);
  has_text |= other.has_text;
  has_chats |= other.has_chats;
  skips_chats |= other.skips_chats;
  has_pairs |= other.has_pairs;
  blank_answers += other.blank_answers;
  for (const std::string& role : other.other_roles) AddName(role, other_roles);
}

}  // namespace shardwright::data
