#include "shardwright/data/files/csv_quotes.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/data/files/byte_stream.h"
#include "shardwright/data/files/rows.h"
#include "shardwright/data/files/sniff.h"

namespace shardwright::data {
namespace {

// Follows the quotes of a table, one byte at a time.
class QuoteTracker {
 public:
  explicit QuoteTracker(char separator) : separator_(separator) {}

  // Returns false for text after a cell's closing quote.
  bool Take(char c) {
    const bool ends_pair = std::exchange(last_, c) == '\r' && c == '\n';
    const bool ends_row = c == '\n' || c == '\r';
    const bool ends_cell = ends_row || c == separator_;
    if (state_ == State::kQuoted) {
      cell_has_escapes_ |= ends_cell;
      if (c == '"') state_ = State::kAfterQuote;
    } else if (ends_cell) {
      has_escapes_ |= std::exchange(cell_has_escapes_, false);
      if (ends_row && !ends_pair) ++row_;
      state_ = State::kBeforeCell;
    } else if (state_ == State::kAfterQuote) {
      cell_has_escapes_ = true;
      state_ = State::kQuoted;
      return c == '"';
    } else if (state_ == State::kBeforeCell) {
      state_ = c == '"' ? State::kQuoted : State::kBare;
    }
    return true;
  }

  bool is_in_quotes() const { return state_ == State::kQuoted; }
  bool has_escapes() const { return has_escapes_; }
  int64_t row() const { return row_; }

 private:
  enum class State : uint8_t { kBeforeCell, kBare, kQuoted, kAfterQuote };

  char separator_;
  char last_ = 0;
  State state_ = State::kBeforeCell;
  bool cell_has_escapes_ = false;
  bool has_escapes_ = false;
  int64_t row_ = 1;
};

}  // namespace

absl::StatusOr<QuoteSurvey> SurveyQuotes(const DataFile& data, char separator) {
  constexpr size_t kPieceBytes = 256 << 10;
  SW_ASSIGN_OR_RETURN(ByteStream stream, ByteStream::Open(data));
  QuoteTracker tracker(separator);
  const auto fault = [&](std::string_view cause) {
    return QuoteSurvey{Invalid(NameRow(data, tracker.row()), ": ", cause),
                       tracker.has_escapes()};
  };
  std::string piece;
  for (bool is_first = true; is_first || !piece.empty(); is_first = false) {
    piece.clear();
    SW_RETURN_IF_ERROR(stream.Append(kPieceBytes, piece).status());
    for (const char c :
         absl::StripPrefix(piece, is_first ? kByteOrderMark : "")) {
      if (tracker.Take(c)) continue;
      return fault(
          "a cell opens with a quote, and has more after the next one; put "
          "quotes round the whole cell, and write each one inside it as \"\"");
    }
  }
  if (tracker.is_in_quotes()) {
    return fault(
        "a quote is never closed, so the file is truncated or the quote is a "
        "stray one");
  }
  return QuoteSurvey{.has_escapes = tracker.has_escapes()};
}

}  // namespace shardwright::data
