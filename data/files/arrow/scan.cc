#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "arrow/array/array_nested.h"
#include "arrow/ipc/reader.h"
#include "arrow/memory_pool.h"
#include "arrow/record_batch.h"
#include "parquet/arrow/reader.h"
#include "parquet/exception.h"
#include "parquet/properties.h"
#include "shardwright/data/files/arrow/interface.h"
#include "shardwright/data/files/arrow/row_writer.h"
#include "shardwright/data/files/arrow/scanned_file.h"
#include "shardwright/data/files/limits.h"

namespace shardwright::data {
namespace {

// One pass over one file.
class Scanner {
 public:
  explicit Scanner(const SwArrowScan& scan) : scan_(scan) {}

  SwArrowResult Run(arrow::Status (Scanner::*read)()) {
    arrow::Status status;
    try {
      status = (this->*read)();
    } catch (const parquet::ParquetStatusException& error) {
      status = error.status();
    } catch (const std::exception& error) {
      status = arrow::Status::Invalid(error.what());
    }
    if (status.ok()) return SwArrowResult::kDone;
    scan_.take_reason(scan_.context, status.message().c_str());
    if (is_row_too_long_) return SwArrowResult::kRowTooLong;
    if (status.IsCancelled()) return SwArrowResult::kStopped;
    if (status.IsOutOfMemory()) return SwArrowResult::kOutOfMemory;
    return status.IsNotImplemented() ? SwArrowResult::kUnsupported
                                     : SwArrowResult::kDamaged;
  }

  // Reads page by page, since a file is often one row group.
  arrow::Status ReadParquet() {
    constexpr int64_t kBufferBytes = 64 << 10;
    constexpr int64_t kBatchRows = 128;
    parquet::ReaderProperties pages(&pool_);
    pages.enable_buffered_stream();
    pages.set_buffer_size(kBufferBytes);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches(/*use_threads=*/false);
    batches.set_pre_buffer(false);
    batches.set_batch_size(kBatchRows);
    batches.set_arrow_extensions_enabled(true);

    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(file_, pages));
    const int64_t stated_rows = builder.raw_reader()->metadata()->num_rows();
    ARROW_ASSIGN_OR_RAISE(
        const auto reader,
        builder.memory_pool(&pool_)->properties(batches)->Build());
    ARROW_ASSIGN_OR_RAISE(const auto stream, reader->GetRecordBatchReader());
    ARROW_RETURN_NOT_OK(EmitAll(*stream));
    if (rows_ == stated_rows) return arrow::Status::OK();
    return arrow::Status::Invalid("the footer counts ", stated_rows,
                                  " rows, and the pages hold ", rows_);
  }

  arrow::Status ReadArrow() {
    constexpr std::string_view kFileMagic = "ARROW1";
    ARROW_ASSIGN_OR_RAISE(const auto start, file_->Read(kFileMagic.size()));
    ARROW_RETURN_NOT_OK(file_->Seek(0));
    const arrow::ipc::IpcReadOptions options{.memory_pool = &pool_,
                                             .use_threads = false};
    return std::string_view(*start) == kFileMagic ? ReadArrowFile(options)
                                                  : ReadArrowStream(options);
  }

 private:
  arrow::Status ReadArrowFile(const arrow::ipc::IpcReadOptions& options) {
    ARROW_ASSIGN_OR_RAISE(
        const auto reader,
        arrow::ipc::RecordBatchFileReader::Open(file_, options));
    for (int i = 0; i < reader->num_record_batches(); ++i) {
      ARROW_ASSIGN_OR_RAISE(const auto batch, reader->ReadRecordBatch(i));
      ARROW_RETURN_NOT_OK(Emit(*batch));
    }
    return arrow::Status::OK();
  }

  // Arrow takes a stream that is cut between two batches for a whole one, and
  // ignores what follows the end marker, so both are checked here.
  arrow::Status ReadArrowStream(const arrow::ipc::IpcReadOptions& options) {
    constexpr std::string_view kEndMarker("\xFF\xFF\xFF\xFF\0\0\0\0", 8);
    ARROW_RETURN_NOT_OK(file_->Seek(scan_.file_size - std::ssize(kEndMarker)));
    ARROW_ASSIGN_OR_RAISE(const auto end, file_->Read(kEndMarker.size()));
    if (std::string_view(*end) != kEndMarker) {
      return arrow::Status::Invalid("the stream has no end marker");
    }
    ARROW_RETURN_NOT_OK(file_->Seek(0));
    ARROW_ASSIGN_OR_RAISE(
        const auto stream,
        arrow::ipc::RecordBatchStreamReader::Open(file_, options));
    ARROW_RETURN_NOT_OK(EmitAll(*stream));
    if (*file_->Tell() == scan_.file_size) return arrow::Status::OK();
    return arrow::Status::Invalid("the stream ends before the file does");
  }

  arrow::Status EmitAll(arrow::RecordBatchReader& stream) {
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const auto batch, stream.Next());
      if (batch == nullptr) return arrow::Status::OK();
      ARROW_RETURN_NOT_OK(Emit(*batch));
    }
  }

  arrow::Status Emit(const arrow::RecordBatch& batch) {
    // Arrow's readers trust the offsets in a file until they are validated.
    ARROW_RETURN_NOT_OK(batch.ValidateFull());
    ARROW_ASSIGN_OR_RAISE(const auto rows, batch.ToStructArray());
    for (int64_t i = 0; i < rows->length(); ++i, ++rows_) {
      is_row_too_long_ = !WriteRow(*rows, i, json_);
      if (is_row_too_long_ ||
          !scan_.take_row(scan_.context, json_.data(), json_.size())) {
        return arrow::Status::Cancelled("the scan was stopped");
      }
    }
    return arrow::Status::OK();
  }

  const SwArrowScan& scan_;
  // Arrow's default allocator would keep its pages while the model trains.
  arrow::CappedMemoryPool pool_{arrow::system_memory_pool(), kMaxDecoderBytes};
  std::shared_ptr<ScannedFile> file_ =
      std::make_shared<ScannedFile>(scan_, pool_);
  std::string json_;
  int64_t rows_ = 0;
  bool is_row_too_long_ = false;
};

}  // namespace
}  // namespace shardwright::data

SwArrowResult SwScanParquet(const SwArrowScan* scan) {
  using shardwright::data::Scanner;
  return Scanner(*scan).Run(&Scanner::ReadParquet);
}

SwArrowResult SwScanArrow(const SwArrowScan* scan) {
  using shardwright::data::Scanner;
  return Scanner(*scan).Run(&Scanner::ReadArrow);
}
