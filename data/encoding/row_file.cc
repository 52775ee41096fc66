#include "shardwright/data/encoding/row_file.h"

#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/encoding/forms.h"
#include "shardwright/data/files/rows.h"

namespace shardwright::data {
namespace {

// The rows of one task.
struct RowBatch {
  std::vector<std::string> rows;
  std::vector<int64_t> numbers;
  size_t bytes = 0;
  int64_t consumed = 0;
};

absl::Status Deliver(const Record& record, RecordSink& sink) {
  if (sink.takes_pairs.value_or(record.is_pair()) == record.is_pair()) {
    sink.takes_pairs = record.is_pair();
    return sink.add(record);
  }
  return Invalid(record.is_pair()
                     ? "the row is a preference pair, and those before it are "
                       "not"
                     : "the row lacks chosen and rejected, and those before it "
                       "are preference pairs",
                 "; a run has one objective, so keep only rows of one kind");
}

Pipeline::Delivery EncodeBatch(const RowBatch& batch, const DataFile& data,
                               const Encoding& encoding, RecordSink& sink) {
  std::vector<absl::StatusOr<Record>> records;
  ColumnUsage usage;
  for (const std::string& row : batch.rows) {
    absl::StatusOr<Columns> columns =
        Columns::Parse(row, encoding, HasOnlyStrings(data));
    records.push_back(columns.ok()
                          ? EncodeRow(*std::move(columns), encoding, usage)
                          : columns.status());
    if (!records.back().ok()) break;
  }
  return [&data, &encoding, &sink, records = std::move(records),
          usage = std::move(usage), numbers = batch.numbers,
          consumed = batch.consumed]() -> absl::Status {
    sink.usage.Add(usage);
    for (size_t i = 0; i < records.size(); ++i) {
      if (!records[i].ok())
        return Invalid(NameRow(data, numbers[i]), ": ",
                       records[i].status().message());
      const absl::Status status = Deliver(*records[i], sink);
      if (absl::IsInvalidArgument(status))
        return WithContext(status, NameRow(data, numbers[i]));
      SW_RETURN_IF_ERROR(status);
    }
    return encoding.Report(data.file, consumed);
  };
}

}  // namespace

absl::Status EncodeRows(const DataFile& data, const Encoding& encoding,
                        RecordSink& sink, Pipeline& pipeline) {
  constexpr size_t kBatchBytes = size_t{128} << 10;
  RowBatch batch;
  const auto submit = [&] {
    if (batch.rows.empty()) return absl::OkStatus();
    return pipeline.Add(
        [&data, &encoding, &sink, rows = std::exchange(batch, {})] {
          return EncodeBatch(rows, data, encoding, sink);
        });
  };
  absl::Status reading = ForEachRow(data, [&](const Row& row) {
    batch.rows.emplace_back(row.json);
    batch.numbers.push_back(row.number);
    batch.bytes += row.json.size();
    batch.consumed = row.consumed;
    return batch.bytes < kBatchBytes ? absl::OkStatus() : submit();
  });
  SW_RETURN_IF_ERROR(submit());
  return reading;
}

}  // namespace shardwright::data
