#ifndef SHARDWRIGHT_DATA_FIRST_SAMPLES_H_
#define SHARDWRIGHT_DATA_FIRST_SAMPLES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/data/corpus.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/encoding/record.h"
#include "shardwright/data/encoding/usage.h"

namespace shardwright::data {

// Calls `visit` with the first `count` samples of a group, or with all of them,
// and reads no further. A stream's samples are `length` inputs and one more
// token, and rows are whole. Returns how the rows were read.
absl::StatusOr<ColumnUsage> ForFirstSamples(
    const FileGroup& group, const Encoding& shared, int64_t length,
    std::optional<int64_t> count,
    const std::function<absl::Status(const Record&)>& visit);

// Whether the first row that a file, folder or glob names is a preference pair.
// It is false for files that cannot be read, and needs no tokenizer.
bool BeginsWithPair(const std::string& pattern, const ColumnNames& columns);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FIRST_SAMPLES_H_
