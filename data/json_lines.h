// JSONL files, which hold a sample on each line. docs/data.md has the forms.

#ifndef SHARDWRIGHT_DATA_JSON_LINES_H_
#define SHARDWRIGHT_DATA_JSON_LINES_H_

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "shardwright/data/encoding.h"
#include "shardwright/data/record.h"
#include "shardwright/io/input.h"

namespace shardwright::data {

inline constexpr int64_t kMaxLineBytes = int64_t{64} << 20;
inline constexpr int kMaxLineDepth = 256;

// Calls `visit` with each line. A bad line, or one that `visit` refuses, is
// named by its file and number.
absl::Status ForEachRecord(
    const io::InputFile& file, const Encoding& encoding,
    const std::function<absl::Status(const Record&)>& visit);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_JSON_LINES_H_
