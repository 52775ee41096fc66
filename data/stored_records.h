// The rows of files, tokenized once and kept whole, so that any sequence length
// can use them.

#ifndef SHARDWRIGHT_DATA_STORED_RECORDS_H_
#define SHARDWRIGHT_DATA_STORED_RECORDS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "shardwright/data/cache_key.h"
#include "shardwright/data/encoding/record.h"
#include "shardwright/data/encoding/usage.h"

namespace shardwright::data {

class StoredRecords {
 public:
  static absl::StatusOr<StoredRecords> Open(std::span<const DataFile> files,
                                            const Encoding& encoding,
                                            const CacheKey& key);

  const ColumnUsage& usage() const { return usage_; }
  // The most ids that a record has.
  int64_t longest() const { return longest_; }

  // Calls `visit` with each record and the offset at which it ends, which is
  // where the next one begins.
  absl::Status ForEach(
      const std::function<absl::Status(const Record&, int64_t end)>& visit)
      const;
  absl::StatusOr<Record> Read(int64_t begin, int64_t end) const;

 private:
  std::shared_ptr<const Entry> entry_;
  ColumnUsage usage_;
  int64_t longest_ = 0;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_STORED_RECORDS_H_
