#ifndef SHARDWRIGHT_DATA_FILES_ARROW_SCANNED_FILE_H_
#define SHARDWRIGHT_DATA_FILES_ARROW_SCANNED_FILE_H_

#include <algorithm>
#include <cstdint>
#include <memory>

#include "arrow/buffer.h"
#include "arrow/io/interfaces.h"
#include "arrow/result.h"
#include "arrow/util/future.h"
#include "shardwright/data/files/arrow/interface.h"

namespace shardwright::data {

// Lets Arrow read through the caller, which notices if the file changes. The
// bytes count against `pool`.
class ScannedFile final : public arrow::io::RandomAccessFile {
 public:
  using Bytes = std::shared_ptr<arrow::Buffer>;

  ScannedFile(const SwArrowScan& scan, arrow::MemoryPool& pool)
      : scan_(scan), pool_(pool) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return scan_.file_size; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status Seek(int64_t position) override {
    if (position < 0 || position > scan_.file_size) {
      return arrow::Status::Invalid("an offset is outside the file");
    }
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t size, void* bytes) override {
    size = Available(size);
    if (!scan_.read(scan_.context, position_, size, bytes)) {
      return arrow::Status::Cancelled("the file cannot be read");
    }
    position_ += size;
    return size;
  }

  arrow::Result<Bytes> Read(int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(Bytes bytes,
                          arrow::AllocateBuffer(Available(size), &pool_));
    ARROW_RETURN_NOT_OK(Read(bytes->size(), bytes->mutable_data()));
    return bytes;
  }

  // By default these two would read on a thread of Arrow's.
  arrow::Future<Bytes> ReadAsync(const arrow::io::IOContext& /*context*/,
                                 int64_t position, int64_t size,
                                 bool allow_short_read) override {
    return ReadAt(position, size, allow_short_read);
  }

  arrow::Future<Bytes> ReadAsync(const arrow::io::IOContext& context,
                                 int64_t position, int64_t size) override {
    return ReadAsync(context, position, size, /*allow_short_read=*/true);
  }

 private:
  int64_t Available(int64_t size) const {
    return std::clamp<int64_t>(size, 0, scan_.file_size - position_);
  }

  const SwArrowScan& scan_;
  arrow::MemoryPool& pool_;
  int64_t position_ = 0;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_ARROW_SCANNED_FILE_H_
