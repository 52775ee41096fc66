#include "shardwright/data/files/json_rows.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/data/files/byte_stream.h"
#include "shardwright/data/files/limits.h"
#include "shardwright/data/files/sniff.h"

namespace shardwright::data {
namespace {

constexpr size_t kJsonPieceBytes = 256 << 10;

// Follows the brackets and strings of JSON text that comes in pieces.
class JsonSplitter {
 public:
  JsonSplitter(const DataFile& data, const RowVisitor& visit)
      : data_(data), visit_(visit) {}

  absl::Status Feed(std::string_view piece, int64_t consumed) {
    while (!piece.empty()) {
      if (place_ != Place::kInRow) {
        SW_RETURN_IF_ERROR(StepBetweenRows(piece.front()));
        if (place_ != Place::kInRow) piece.remove_prefix(1);
        continue;
      }
      const size_t end = FindEndOfRow(piece);
      row_ += piece.substr(0, end);
      if (std::ssize(row_) > kMaxRowBytes) return RowTooLong(data_, number_);
      if (end == std::string_view::npos) break;
      piece.remove_prefix(end);
      SW_RETURN_IF_ERROR(visit_({row_, number_, consumed}));
      row_.clear();
      place_ = is_in_array_ ? Place::kAfterElement : Place::kOutside;
    }
    return absl::OkStatus();
  }

  absl::Status Finish() const {
    if (place_ == Place::kOutside) return absl::OkStatus();
    return Invalid(NameRow(data_, std::max<int64_t>(number_, 1)),
                   ": the file ends ",
                   place_ == Place::kInRow ? "inside this row"
                                           : "before the array's closing ']'",
                   ", so it is truncated or lacks a bracket or a quote");
  }

 private:
  enum class Place : uint8_t {
    kOutside,
    kBeforeElement,
    kInRow,
    kAfterElement
  };

  absl::Status StepBetweenRows(char c) {
    const bool is_outside = place_ == Place::kOutside;
    if (absl::ascii_isspace(c) ||
        (is_outside && absl::StrContains(kByteOrderMark, c))) {
      return absl::OkStatus();
    }
    if (c == (is_outside ? '[' : ']')) {
      is_in_array_ = is_outside;
      place_ = is_outside ? Place::kBeforeElement : Place::kOutside;
    } else if (c == ',' && place_ == Place::kAfterElement) {
      place_ = Place::kBeforeElement;
    } else if (is_outside
                   ? c == '{'
                   : place_ == Place::kBeforeElement && c != ',' && c != '}') {
      place_ = Place::kInRow;
      ++number_;
    } else {
      return Unexpected(c);
    }
    return absl::OkStatus();
  }

  absl::Status Unexpected(char c) const {
    std::string_view expected = "a row";
    if (place_ == Place::kOutside) expected = "'[', '{' or the end of the file";
    if (place_ == Place::kAfterElement) expected = "',' or ']'";
    return Invalid(NameRow(data_, std::max<int64_t>(number_, 1)),
                   ": the JSON has '", absl::CHexEscape({&c, 1}), "' ",
                   number_ == 0 ? "before" : "after", " this row, where ",
                   expected, " must be");
  }

  // Returns the offset past the row, or npos if it goes on after `piece`.
  size_t FindEndOfRow(std::string_view piece) {
    for (size_t i = 0; i < piece.size(); ++i) {
      const char c = piece[i];
      if (is_in_string_) {
        if (std::exchange(is_escaped_, false)) continue;
        is_escaped_ = c == '\\';
        is_in_string_ = c != '"';
      } else if (c == '"') {
        is_in_string_ = true;
      } else if (c == '{' || c == '[') {
        ++depth_;
      } else if (c == '}' || c == ']' || c == ',') {
        if (depth_ == 0) return i;  // The row is a string, a number or a word.
        if (c != ',' && --depth_ == 0) return i + 1;
      }
    }
    return std::string_view::npos;
  }

  const DataFile& data_;
  const RowVisitor& visit_;
  std::string row_;
  int64_t number_ = 0;
  int64_t depth_ = 0;
  Place place_ = Place::kOutside;
  bool is_in_array_ = false;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace

absl::Status ForEachJsonLine(const DataFile& data, const RowVisitor& visit) {
  SW_ASSIGN_OR_RETURN(ByteStream stream, ByteStream::Open(data));
  std::string text;
  int64_t number = 1;
  const auto finish_line = [&] {
    const std::string_view line = absl::StripPrefix(text, kByteOrderMark);
    const bool is_blank = absl::StripLeadingAsciiWhitespace(line).empty();
    return is_blank ? absl::OkStatus()
                    : visit({line, number, stream.consumed()});
  };

  bool is_after_return = false;
  for (std::string piece;; piece.clear()) {
    SW_RETURN_IF_ERROR(stream.Append(kJsonPieceBytes, piece).status());
    if (piece.empty()) return finish_line();
    // Each kind of ending is searched for by itself, which memchr makes fast.
    size_t feed = piece.find('\n');
    size_t carriage = piece.find('\r');
    for (size_t begin = 0; begin < piece.size();) {
      if (feed < begin) feed = piece.find('\n', begin);
      if (carriage < begin) carriage = piece.find('\r', begin);
      const size_t end = std::min({feed, carriage, piece.size()});
      text.append(piece, begin, end - begin);
      if (std::ssize(text) > kMaxRowBytes) return RowTooLong(data, number);
      if (end == piece.size()) break;
      SW_RETURN_IF_ERROR(finish_line());
      const bool ends_pair = is_after_return && text.empty() && end == feed;
      if (!ends_pair) ++number;
      is_after_return = end == carriage;
      text.clear();
      begin = end + 1;
    }
  }
}

absl::Status ForEachJsonValue(const DataFile& data, const RowVisitor& visit) {
  SW_ASSIGN_OR_RETURN(ByteStream stream, ByteStream::Open(data));
  JsonSplitter splitter(data, visit);
  for (std::string piece;; piece.clear()) {
    SW_RETURN_IF_ERROR(stream.Append(kJsonPieceBytes, piece).status());
    if (piece.empty()) return splitter.Finish();
    SW_RETURN_IF_ERROR(splitter.Feed(piece, stream.consumed()));
  }
}

}  // namespace shardwright::data
