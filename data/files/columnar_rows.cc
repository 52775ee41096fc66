#include "shardwright/data/files/columnar_rows.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/files/arrow_module.h"
#include "shardwright/data/files/limits.h"

namespace shardwright::data {
namespace {

// Our side of one scan by the Arrow module.
class ColumnarScan {
 public:
  ColumnarScan(const DataFile& data, const RowVisitor& visit)
      : data_(data), visit_(visit) {}

  absl::Status Run(const ArrowModule& module) {
    const SwArrowScan scan{this, data_.file.size(), &Read, &TakeRow,
                           &TakeReason};
    const bool is_parquet = data_.container == Container::kParquet;
    const SwArrowResult result =
        (is_parquet ? module.scan_parquet : module.scan_arrow)(&scan);
    // Parquet's reader may report our own failure as damage.
    SW_RETURN_IF_ERROR(status_);
    const std::string_view kind = is_parquet ? "Parquet" : "Arrow";
    const std::string place =
        rows_ == 0 ? data_.file.path()
                   : absl::StrCat(NameRow(data_, rows_ + 1), " or later");
    switch (result) {
      case SwArrowResult::kDone:
        return absl::OkStatus();
      case SwArrowResult::kRowTooLong:
        return RowTooLong(data_, rows_ + 1);
      case SwArrowResult::kOutOfMemory:
        return Invalid(place, ": one batch of this ", kind,
                       " file needs more memory than the limit of ",
                       FormatBytes(kMaxDecoderBytes),
                       "; unless the file is damaged, write it in smaller "
                       "batches or as JSONL");
      case SwArrowResult::kUnsupported:
        return Invalid(place, ": this kind of ", kind, " cannot be read (",
                       reason_, "); write it again with pyarrow, or as JSONL");
      default:
        return Invalid(place, ": the file is truncated, damaged or not ", kind,
                       " (", reason_, "); download or write it again");
    }
  }

 private:
  static bool Read(void* context, int64_t offset, int64_t size, void* bytes) {
    auto& self = *static_cast<ColumnarScan*>(context);
    self.consumed_ = std::min(self.consumed_ + size, self.data_.file.size());
    self.status_.Update(self.data_.file.Read(
        offset, {static_cast<std::byte*>(bytes), static_cast<size_t>(size)}));
    return self.status_.ok();
  }

  static bool TakeRow(void* context, const char* json, size_t size) {
    auto& self = *static_cast<ColumnarScan*>(context);
    self.status_.Update(self.Visit({json, size}));
    return self.status_.ok();
  }

  // The reason may quote a damaged file, and a message is one short line.
  static void TakeReason(void* context, const char* reason) {
    constexpr size_t kLongest = 200;
    std::string& kept = static_cast<ColumnarScan*>(context)->reason_;
    kept = std::string_view(reason).substr(0, kLongest);
    std::ranges::replace_if(
        kept, [](char c) { return !absl::ascii_isprint(c); }, ' ');
    absl::StripAsciiWhitespace(&kept);
  }

  absl::Status Visit(std::string_view json) {
    // Rows with next to no text still cost time, so each counts for a little.
    constexpr int64_t kLeastRowBytes = 32;
    yielded_ += std::max(std::ssize(json), kLeastRowBytes);
    if (yielded_ > MaxYield(data_.file.size())) {
      return Invalid(
          data_.file.path(), ": its ", FormatBytes(data_.file.size()),
          " decompress to over ", FormatBytes(yielded_), ", and the limit is ",
          kMaxExpansion, " times as much; if that is right, write it as JSONL");
    }
    return visit_({json, ++rows_, consumed_});
  }

  const DataFile& data_;
  const RowVisitor& visit_;
  absl::Status status_;
  std::string reason_;
  int64_t rows_ = 0;
  int64_t consumed_ = 0;
  int64_t yielded_ = 0;
};

}  // namespace

absl::Status ForEachColumnarRow(const DataFile& data, const RowVisitor& visit) {
  const absl::StatusOr<ArrowModule> module = ArrowModule::Get();
  SW_RETURN_IF_ERROR(WithContext(module.status(), data.file.path()));
  return ColumnarScan(data, visit).Run(*module);
}

}  // namespace shardwright::data
