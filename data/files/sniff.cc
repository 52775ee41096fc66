#include "shardwright/data/files/sniff.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "shardwright/io/json.h"

namespace shardwright::data {
namespace {

struct TableRow {
  std::string_view text;
  int separators = 0;
};

// The first whole rows that are not blank. A field in quotes may hold
// separators and line ends, but those of TSV are not quoted.
std::vector<TableRow> SplitRows(std::string_view text, char separator) {
  constexpr size_t kRows = 32;
  std::vector<TableRow> rows;
  size_t begin = 0;
  int separators = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && rows.size() < kRows; ++i) {
    if (text[i] == '"' && separator != '\t') quoted = !quoted;
    if (quoted) continue;
    if (text[i] == separator) ++separators;
    if (text[i] != '\n' && text[i] != '\r') continue;
    const TableRow row{text.substr(begin, i - begin),
                       std::exchange(separators, 0)};
    if (!absl::StripAsciiWhitespace(row.text).empty()) rows.push_back(row);
    begin = i + 1;
  }
  return rows;
}

// A header, such as `id,text`, has short names and no sentence.
bool IsHeader(std::string_view line, char separator) {
  constexpr size_t kLongestName = 24;
  for (const std::string_view name : absl::StrSplit(line, separator)) {
    if (name.size() > kLongestName || name.ends_with('.') ||
        name.find_first_of("!?;={}") != std::string_view::npos) {
      return false;
    }
  }
  return !line.ends_with(separator);
}

// The fewer signs that the first row gives, the more rows must agree with it.
bool IsTable(std::span<const TableRow> rows, char separator, bool has_title) {
  if (rows.empty()) return false;
  const auto [first, separators] = rows.front();
  if (separators == 0 ||
      std::ranges::count(rows, separators, &TableRow::separators) !=
          std::ssize(rows)) {
    return false;
  }
  const auto all = [&](auto holds) {
    return std::ranges::all_of(rows, holds, &TableRow::text);
  };
  const bool has_header = IsHeader(first, separator);
  if (separator == '\t') {
    if (all([](std::string_view row) { return row.starts_with('\t'); }))
      return false;
  } else if (!has_header) {
    // Prose and code have a blank or the end of the line after each.
    return rows.size() >= 8 && all([&](std::string_view row) {
             return absl::ascii_isgraph(
                 absl::StrCat(row, " ")[row.find(separator) + 1]);
           });
  }
  if (has_title || (separator != '\t' && absl::StrContains(first, ' '))) {
    return rows.size() >= 4;
  }
  return rows.size() >= (has_header ? 2 : 3);
}

}  // namespace

bool LooksLikeJson(std::string_view start) {
  const auto take = [&](std::string_view token) {
    start = absl::StripLeadingAsciiWhitespace(start);
    return absl::ConsumePrefix(&start, token);
  };
  const std::string_view line = start.substr(0, start.find_first_of("\r\n"));
  if (io::ParseJson(line).value_or(io::Json()).is_array() &&
      absl::StrContains(line, ',')) {
    return true;
  }
  take("[");
  return take("{") && take("\"");
}

bool LooksLikeJsonDocument(std::string_view start) {
  start = absl::StripAsciiWhitespace(start);
  const size_t end = std::min(start.find_first_of("\r\n"), start.size());
  const std::string_view line =
      absl::StripAsciiWhitespace(start.substr(0, end));
  const std::string_view rest = absl::StripAsciiWhitespace(start.substr(end));
  // Several lines that are each a list are JSONL, though with bad rows.
  if (line.starts_with('[')) {
    return !line.ends_with(']') || rest.empty() || rest.front() == ',' ||
           rest.front() == ']';
  }
  return line.starts_with('{') &&
         (line.ends_with('{') || line.ends_with('[') || rest.starts_with('"'));
}

bool LooksLikeTable(std::string_view start) {
  constexpr size_t kTitleRows = 4;
  for (const char separator : std::string_view("\t,;|")) {
    const std::vector<TableRow> rows = SplitRows(start, separator);
    for (size_t title = 0; title <= std::min(kTitleRows, rows.size());
         ++title) {
      if (IsTable(std::span(rows).subspan(title), separator, title > 0))
        return true;
    }
  }
  return false;
}

}  // namespace shardwright::data
