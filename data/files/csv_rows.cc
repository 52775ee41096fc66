#include "shardwright/data/files/csv_rows.h"

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/files/arrow_module.h"
#include "shardwright/data/files/byte_stream.h"
#include "shardwright/data/files/csv_quotes.h"
#include "shardwright/data/files/json_string.h"
#include "shardwright/data/files/limits.h"
#include "shardwright/data/files/sniff.h"

namespace shardwright::data {
namespace {

using Cells = std::vector<std::string>;

// Stands for the separator of a table with one column, whose commas are text.
// No UTF-8 has this byte.
constexpr char kNoSeparator = '\xFF';

// As many as a spreadsheet has.
constexpr size_t kMaxColumns = 16384;

bool IsBlankCell(std::string_view cell) {
  return absl::StripLeadingAsciiWhitespace(cell).empty();
}

// Gives the rows of a table that are not blank, as cells.
class CellReader {
 public:
  CellReader(const DataFile& data, ByteStream stream, ArrowModule module,
             SwCsvDialect dialect)
      : data_(data),
        stream_(std::move(stream)),
        module_(module),
        dialect_(dialect) {}

  static absl::StatusOr<CellReader> Open(const DataFile& data,
                                         SwCsvDialect dialect) {
    const absl::StatusOr<ArrowModule> module = ArrowModule::Get();
    SW_RETURN_IF_ERROR(WithContext(module.status(), data.file.path()));
    SW_ASSIGN_OR_RETURN(ByteStream stream, ByteStream::Open(data));
    CellReader reader(data, std::move(stream), *module, dialect);
    SW_RETURN_IF_ERROR(reader.Refill());
    if (reader.text_.starts_with(kByteOrderMark)) {
      reader.begin_ = kByteOrderMark.size();
    }
    return reader;
  }

  // Leaves `cells` empty at the end of the file, or at an unclosed quote.
  absl::Status Next(Cells& cells) {
    do {
      SW_RETURN_IF_ERROR(NextOrBlank(cells));
    } while (!cells.empty() && std::ranges::all_of(cells, IsBlankCell));
    return absl::OkStatus();
  }

  bool has_text_left() const { return begin_ < text_.size(); }
  int64_t number() const { return number_; }
  int64_t consumed() const { return stream_.consumed(); }

 private:
  absl::Status NextOrBlank(Cells& cells) {
    const auto take_cell = [](void* context, const char* cell, size_t size) {
      auto& taken = *static_cast<Cells*>(context);
      if (taken.size() <= kMaxColumns) taken.emplace_back(cell, size);
    };
    while (true) {
      cells.clear();
      const std::string_view rest = std::string_view(text_).substr(begin_);
      const int64_t used = module_.split_csv_row(rest.data(), rest.size(),
                                                 dialect_, &cells, take_cell);
      if (used < 0 || cells.size() > kMaxColumns) {
        return Invalid(NameRow(data_, number_ + 1), ": the row has more than ",
                       kMaxColumns, " cells, which is the limit");
      }
      if ((used > 0 ? used : std::ssize(rest)) > kMaxRowBytes) {
        return RowTooLong(data_, number_ + 1);
      }
      // A row that ends just at the edge may have been cut between CR and LF.
      if (is_at_end_ || (used > 0 && used < std::ssize(rest))) {
        begin_ += used;
        ++number_;
        return absl::OkStatus();
      }
      SW_RETURN_IF_ERROR(Refill());
    }
  }

  // Doubling what is held keeps the time for a long row linear.
  absl::Status Refill() {
    constexpr size_t kLeastBytes = 256 << 10;
    text_.erase(0, std::exchange(begin_, 0));
    const size_t wanted = std::max(kLeastBytes, text_.size());
    SW_ASSIGN_OR_RETURN(const size_t got, stream_.Append(wanted, text_));
    is_at_end_ = got < wanted;
    if (is_at_end_) text_ += '\n';
    return absl::OkStatus();
  }

  const DataFile& data_;
  ByteStream stream_;
  ArrowModule module_;
  SwCsvDialect dialect_;
  std::string text_;
  size_t begin_ = 0;  // Of the next row in `text_`.
  int64_t number_ = 0;
  bool is_at_end_ = false;
};

absl::StatusOr<Cells> FirstCells(const DataFile& data, char separator) {
  SW_ASSIGN_OR_RETURN(CellReader reader,
                      CellReader::Open(data, {separator, true}));
  Cells cells;
  SW_RETURN_IF_ERROR(reader.Next(cells));
  return cells;
}

struct Separator {
  char character = kNoSeparator;
  bool is_declared = false;  // By a first line such as Excel's `sep=;`.
};

// The separator is the one that makes the most columns of the header.
absl::StatusOr<Separator> FindSeparator(const DataFile& data) {
  constexpr std::string_view kDeclaration = "sep=";
  SW_ASSIGN_OR_RETURN(const Cells line, FirstCells(data, kNoSeparator));
  if (line.size() == 1 && line[0].size() == kDeclaration.size() + 1 &&
      absl::StartsWithIgnoreCase(line[0], kDeclaration)) {
    return Separator{line[0].back(), true};
  }
  Separator best;
  size_t most = 1;
  for (const char candidate : std::string_view("\t,;|")) {
    SW_ASSIGN_OR_RETURN(const Cells header, FirstCells(data, candidate));
    if (header.size() <= most) continue;
    best.character = candidate;
    most = header.size();
    // A tab is never part of a name, and a comma may be.
    if (candidate == '\t') break;
  }
  return best;
}

// TSV and single columns are often written with no quoting, so that a quote is
// text. That is so if the quotes cannot be read in the other way.
absl::StatusOr<SwCsvDialect> FindDialect(const DataFile& data, char separator) {
  SW_ASSIGN_OR_RETURN(const QuoteSurvey quotes, SurveyQuotes(data, separator));
  const bool may_be_bare = separator == '\t' || separator == kNoSeparator;
  if (!may_be_bare || quotes.has_escapes) SW_RETURN_IF_ERROR(quotes.fault);
  return SwCsvDialect{separator, quotes.fault.ok()};
}

// Returns the name of each column as a JSON string.
absl::StatusOr<Cells> ReadHeader(const DataFile& data, CellReader& reader) {
  constexpr size_t kLongestShown = 80;
  Cells cells;
  SW_RETURN_IF_ERROR(reader.Next(cells));
  while (!cells.empty() && IsBlankCell(cells.back())) cells.pop_back();
  Cells keys;
  std::set<std::string> seen;
  for (const std::string& cell : cells) {
    std::string name(absl::StripAsciiWhitespace(cell));
    // Arrow leaves the quotes of a cell that has a blank before them.
    if (name.size() > 1 && name.starts_with('"') && name.ends_with('"')) {
      name = name.substr(1, name.size() - 2);
    }
    // This is pandas' name for such a column, which is most often its index.
    if (name.empty()) name = absl::StrCat("Unnamed: ", keys.size());
    AppendJsonString(name, keys.emplace_back());
    if (!seen.insert(name).second) {
      return Invalid(NameRow(data, reader.number()), ": two columns are named ",
                     keys.back().substr(0, kLongestShown),
                     "; the first row must give each its own name");
    }
  }
  return keys;
}

// Spreadsheets pad rows with empty cells, so those may go past the header.
absl::Status CheckWidth(const Cells& cells, size_t columns) {
  const bool is_short = cells.size() < columns;
  if (!is_short &&
      std::ranges::all_of(std::span(cells).subspan(columns), IsBlankCell)) {
    return absl::OkStatus();
  }
  return Invalid("the row has ", Plural(std::ssize(cells), "cell"),
                 ", and the header names ", columns, "; ",
                 is_short ? "the file may be truncated, or a cell with a line "
                            "break may lack its quotes"
                          : "name every column, with no title above the names, "
                            "and put quotes round a cell that holds the "
                            "separator");
}

void WriteCells(const Cells& keys, const Cells& cells, std::string& json) {
  json = "{";
  for (size_t i = 0; i < keys.size(); ++i) {
    absl::StrAppend(&json, i > 0 ? "," : "", keys[i], ":");
    AppendJsonString(cells[i], json);
  }
  json += '}';
}

}  // namespace

absl::Status ForEachCsvRow(const DataFile& data, const RowVisitor& visit) {
  SW_ASSIGN_OR_RETURN(const Separator separator, FindSeparator(data));
  SW_ASSIGN_OR_RETURN(const SwCsvDialect dialect,
                      FindDialect(data, separator.character));
  SW_ASSIGN_OR_RETURN(CellReader reader, CellReader::Open(data, dialect));
  Cells cells;
  if (separator.is_declared) SW_RETURN_IF_ERROR(reader.Next(cells));
  SW_ASSIGN_OR_RETURN(const Cells keys, ReadHeader(data, reader));
  for (std::string json;;) {
    SW_RETURN_IF_ERROR(reader.Next(cells));
    if (cells.empty()) break;
    if (const absl::Status width = CheckWidth(cells, keys.size());
        !width.ok()) {
      return WithContext(width, NameRow(data, reader.number()));
    }
    WriteCells(keys, cells, json);
    if (std::ssize(json) > kMaxRowBytes) {
      return RowTooLong(data, reader.number());
    }
    SW_RETURN_IF_ERROR(visit({json, reader.number(), reader.consumed()}));
  }
  if (!reader.has_text_left()) return absl::OkStatus();
  return Invalid(NameRow(data, reader.number()), ": the row never ends");
}

}  // namespace shardwright::data
