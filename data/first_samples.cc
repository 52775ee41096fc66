#include "shardwright/data/first_samples.h"

#include <algorithm>
#include <span>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/encoding/forms.h"
#include "shardwright/data/encoding/row_file.h"
#include "shardwright/data/encoding/text_file.h"
#include "shardwright/data/files/rows.h"
#include "shardwright/data/files/token_file.h"

namespace shardwright::data {
namespace {

absl::Status ReadTokenFile(const DataFile& data, int64_t vocab_size,
                           const TokenSink& sink) {
  constexpr int64_t kPieceTokens = 1 << 16;
  SW_ASSIGN_OR_RETURN(const TokenFile file,
                      TokenFile::OfTokens(data.file, vocab_size));
  for (int64_t offset = 0; offset < file.size(); offset += kPieceTokens) {
    std::vector<int32_t> ids(std::min(kPieceTokens, file.size() - offset));
    SW_RETURN_IF_ERROR(file.Read(offset, ids));
    SW_RETURN_IF_ERROR(sink(ids, offset + kPieceTokens >= file.size()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ColumnUsage> ForFirstSamples(
    const FileGroup& group, const Encoding& shared, int64_t length,
    std::optional<int64_t> count,
    const std::function<absl::Status(const Record&)>& visit) {
  const Encoding encoding = group.EncodingFrom(shared);
  int64_t visited = 0;
  RecordSink rows{[&](const Record& record) {
    SW_RETURN_IF_ERROR(visit(record));
    return ++visited == count ? absl::OutOfRangeError("enough samples")
                              : absl::OkStatus();
  }};
  std::vector<int32_t> window;
  const TokenSink tokens = [&](std::span<const int32_t> ids,
                               bool /*ends_file*/) {
    for (const int32_t id : ids) {
      window.push_back(id);
      if (std::ssize(window) <= length) continue;
      SW_RETURN_IF_ERROR(rows.add({window, window}));
      window = {id};
    }
    return absl::OkStatus();
  };
  Pipeline pipeline(encoding.threads);
  const auto read = [&](const DataFile& data) {
    if (data.format == Format::kRows)
      return EncodeRows(data, encoding, rows, pipeline);
    if (data.format == Format::kText)
      return EncodeText(data, encoding, &data == &group.files.back(), tokens,
                        pipeline);
    SW_RETURN_IF_ERROR(pipeline.Finish());
    return ReadTokenFile(data, encoding.vocab_size, tokens);
  };
  absl::Status status;
  for (const DataFile& data : group.files) {
    if (status.ok()) status = read(data);
  }
  status = pipeline.Finish(status);
  if (!status.ok() && !(visited == count && absl::IsOutOfRange(status)))
    return status;
  return rows.usage;
}

bool BeginsWithPair(const std::string& pattern, const ColumnNames& columns) {
  const absl::StatusOr<std::vector<DataFile>> files =
      FindFiles(std::span(&pattern, 1));
  if (!files.ok() || files->empty() || files->front().format != Format::kRows)
    return false;
  const Encoding encoding{.columns = columns};
  bool is_pair = false;
  ForEachRow(files->front(), [&](const Row& row) {
    const absl::StatusOr<Columns> first =
        Columns::Parse(row.json, encoding, HasOnlyStrings(files->front()));
    is_pair = first.ok() && IsPair(*first, encoding);
    return absl::OutOfRangeError("one row is enough");
  }).IgnoreError();
  return is_pair;
}

}  // namespace shardwright::data
