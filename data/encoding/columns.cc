#include "shardwright/data/encoding/columns.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/encoding/token_columns.h"

namespace shardwright::data {
namespace {

// `role` and `content` are the keys of a message.
constexpr auto kTextColumns = std::to_array<std::string_view>(
    {"text", "prompt", "completion", "instruction", "input", "context",
     "output", "response", "system", "role", "content", "chosen", "rejected"});
// Tables often hold these as JSON in a string.
constexpr auto kChatColumns = std::to_array<std::string_view>(
    {"messages", "conversations", "conversation", "history", "tools",
     "chat_template_kwargs"});

bool IsOneOf(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool IsListOfMessages(const RowJson& value) {
  return value.is_array() && !value.empty() &&
         std::ranges::all_of(value, [](const RowJson& item) {
           return item.contains("role") || item.contains("from");
         });
}

// Gives a string the type that its column should have, if it holds such a
// value.
void ConvertCell(std::string_view name, bool has_only_strings, RowJson& value) {
  const bool is_chat = IsOneOf(name, kChatColumns);
  if (!value.is_string() || (!is_chat && !has_only_strings)) return;
  const std::string_view cell =
      absl::StripAsciiWhitespace(value.get_ref<const std::string&>());
  if (IsOneOf(name, kTextColumns)) {
    const bool is_side = name == "chosen" || name == "rejected";
    // A table cannot leave a side out in any other way.
    if (is_side && cell.empty()) {
      value = nullptr;
      return;
    }
    if ((!is_side && name != "prompt" && name != "completion") ||
        !cell.starts_with('['))
      return;
    if (RowJson list = ParseCell(cell); IsListOfMessages(list))
      value = std::move(list);
  } else if (cell.empty()) {
    value = nullptr;
  } else if (absl::EqualsIgnoreCase(cell, "false")) {
    value = false;
  } else if (RowJson parsed = ParseCell(cell); !parsed.is_discarded()) {
    value = std::move(parsed);
  }
}

}  // namespace

absl::Status CheckColumnNames(const ColumnNames& names) {
  std::vector<std::string> known = TokenColumnNames();
  known.insert(known.end(), kTextColumns.begin(), kTextColumns.end());
  known.insert(known.end(), kChatColumns.begin(), kChatColumns.end());
  for (const auto& [ours, theirs] : names) {
    if (std::ranges::count(known, ours) == 0) {
      const std::string near = DidYouMean(ours, known);
      return Invalid("data.columns has '", ours,
                     "', which is none of our columns",
                     std::ranges::count(known, theirs) > 0
                         ? absl::StrCat("; ours goes first, as in {", theirs,
                                        ": ", ours, "}")
                     : near.empty() ? "; those are text, prompt, completion, "
                                      "messages and others in docs/data.md"
                                    : near);
    }
    const auto is_same = [&](const auto& other) {
      return absl::EqualsIgnoreCase(other.second, theirs);
    };
    if (std::ranges::count_if(names, is_same) > 1) {
      return Invalid("data.columns names the column '", theirs, "' twice");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Columns> Columns::Parse(std::string_view json,
                                       const Encoding& encoding,
                                       bool has_only_strings) {
  SW_ASSIGN_OR_RETURN(ParsedRow row, ParseRow(json));
  const bool is_lenient = encoding.version >= Version::k3;
  Columns columns;
  columns.columns_.reserve(row.object.size());
  for (auto& [theirs, value] : row.object.get_ref<RowJson::object_t&>()) {
    Column& column = columns.columns_.emplace_back();
    column.theirs = theirs;
    column.ours =
        is_lenient ? absl::AsciiStrToLower(absl::StripAsciiWhitespace(theirs))
                   : theirs;
    for (const auto& [ours, given] : encoding.columns) {
      column.is_renamed = absl::EqualsIgnoreCase(given, column.ours);
      if (!column.is_renamed) continue;
      column.ours = ours;
      break;
    }
    if (is_lenient) ConvertCell(column.ours, has_only_strings, value);
    if (const auto flaw = row.flaws.find(theirs); flaw != row.flaws.end())
      column.flaw = flaw->second;
    column.has_value = !value.empty();
    column.value = std::move(value);
  }
  return columns;
}

size_t Columns::Find(std::string_view name) const {
  // Of several with this name, data.columns goes first, and then the exact
  // spelling.
  const auto rank = [](const Column& column) {
    return std::pair(column.is_renamed, column.theirs == column.ours);
  };
  size_t found = columns_.size();
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i].ours != name || columns_[i].value.is_null()) continue;
    if (found == columns_.size() || rank(columns_[i]) > rank(columns_[found]))
      found = i;
  }
  return found;
}

const RowJson& Columns::operator[](std::string_view name) const {
  const size_t found = Find(name);
  return found == columns_.size() ? absent_ : columns_[found].value;
}

RowJson& Columns::Read(std::string_view name) {
  const size_t found = Find(name);
  if (found == columns_.size()) return absent_;
  columns_[found].is_read = true;
  return columns_[found].value;
}

absl::StatusOr<std::string_view> Columns::ReadText(std::string_view name) {
  const RowJson& value = Read(name);
  if (value.is_null()) return "";
  if (value.is_string()) return value.get_ref<const std::string&>();
  return Invalid(
      columns_[Find(name)].theirs, " is ", ShowValue(value),
      ", and must be a string",
      value.contains("0")
          ? "; if pandas wrote this, pass orient=\"records\" to to_json"
          : "");
}

bool Columns::IsRenamed(std::string_view name) const {
  const size_t found = Find(name);
  return found < columns_.size() && columns_[found].is_renamed;
}

bool Columns::HasRenamed() const {
  return std::ranges::any_of(columns_, &Column::is_renamed);
}

std::string Columns::ListNames() const {
  RowJson names = RowJson::array();
  for (const Column& column : columns_) {
    names.push_back(column.value.is_null() ? column.theirs + " (null)"
                                           : column.theirs);
  }
  return ShowValue(names);
}

absl::Status Columns::CheckFlaws() const {
  for (const Column& column : columns_) {
    if (column.is_read && !column.flaw.empty())
      return Invalid(column.theirs, " has ", column.flaw);
  }
  return absl::OkStatus();
}

void Columns::AddUsage(ColumnUsage& usage) const {
  for (const Column& column : columns_) {
    if (column.is_read) {
      ColumnUsage::AddName(column.theirs, usage.read);
    } else if (column.has_value) {
      ColumnUsage::AddName(column.theirs, usage.unread);
    }
  }
}

}  // namespace shardwright::data
