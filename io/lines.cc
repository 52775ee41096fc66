#include "shardwright/io/lines.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::io {

absl::Status ForEachLine(
    const InputFile& file, int64_t max_bytes,
    const std::function<absl::Status(const Line&)>& visit) {
  constexpr int64_t kPiece = int64_t{1} << 20;
  std::string text;
  int64_t number = 1;
  const auto finish = [&](int64_t end) {
    const std::string_view line = absl::StripPrefix(text, "\xEF\xBB\xBF");
    const bool blank = absl::StripLeadingAsciiWhitespace(line).empty();
    return blank ? absl::OkStatus() : visit({line, number, end});
  };

  bool after_return = false;
  for (int64_t offset = 0; offset < file.size(); offset += kPiece) {
    SW_ASSIGN_OR_RETURN(const std::string piece, file.ReadUpTo(offset, kPiece));
    if (offset == 0)
      SW_RETURN_IF_ERROR(ByteOrderMarkSize(file.path(), piece).status());
    for (auto begin = piece.begin(); begin != piece.end();) {
      const auto end = std::find_if(
          begin, piece.end(), [](char c) { return c == '\n' || c == '\r'; });
      text.append(begin, end);
      if (std::ssize(text) > max_bytes) {
        return Invalid(file.path(), ":", number, ": the line is longer than ",
                       FormatBytes(max_bytes), ", which is the limit");
      }
      if (end == piece.end()) break;
      SW_RETURN_IF_ERROR(finish(offset + (end - piece.begin())));
      const bool ends_pair = after_return && text.empty() && *end == '\n';
      if (!ends_pair) ++number;
      after_return = *end == '\r';
      text.clear();
      begin = end + 1;
    }
  }
  return finish(file.size());
}

}  // namespace shardwright::io
