#ifndef SHARDWRIGHT_IO_LINES_H_
#define SHARDWRIGHT_IO_LINES_H_

#include <cstdint>
#include <functional>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/io/input.h"

namespace shardwright::io {

struct Line {
  std::string_view text;  // Without its ending.
  int64_t number = 0;     // From 1.
  int64_t end = 0;        // An offset in the file.
};

// Calls `visit` with each line that is not blank, holding little more than one
// in memory. A line ends with LF, CRLF, CR or the file, and loses its
// byte-order mark, which joined files have in the middle too. One longer than
// `max_bytes` is refused by its number.
absl::Status ForEachLine(const InputFile& file, int64_t max_bytes,
                         const std::function<absl::Status(const Line&)>& visit);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_LINES_H_
