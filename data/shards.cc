#include "shardwright/data/shards.h"

#include <algorithm>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/data/encoding/row_file.h"
#include "shardwright/data/encoding/text_file.h"
#include "shardwright/data/files/token_file.h"
#include "shardwright/io/output.h"

namespace shardwright::data {
namespace {

namespace fs = std::filesystem;

fs::path ShardPath(const fs::path& output, size_t index) {
  return output.parent_path() / absl::StrFormat("%s-%05d%s",
                                                output.stem().native(), index,
                                                output.extension().native());
}

absl::Status CheckReplaceable(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error) || fs::file_size(path, error) == 0)
    return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const auto file, io::InputFile::Open(path));
  SW_ASSIGN_OR_RETURN(const std::string start, file.ReadUpTo(0, 4));
  if (HasLlmcMagic(start)) return absl::OkStatus();
  return Invalid(path.native(),
                 " is there already and is not a token file; name another "
                 "output, or remove it");
}

// Finds the token files that an earlier call left.
absl::StatusOr<std::vector<fs::path>> FindEarlier(const fs::path& output) {
  std::vector<fs::path> paths = {output};
  for (std::error_code error;
       fs::exists(ShardPath(output, paths.size() - 1), error);) {
    paths.push_back(ShardPath(output, paths.size() - 1));
  }
  for (const fs::path& path : paths) SW_RETURN_IF_ERROR(CheckReplaceable(path));
  return paths;
}

class Writer {
 public:
  Writer(fs::path output, int64_t token_bytes, int64_t shard_tokens)
      : output_(std::move(output)),
        token_bytes_(token_bytes),
        shard_tokens_(shard_tokens) {}

  absl::Status Add(std::span<const int32_t> ids) {
    for (const int32_t& id : ids) {
      if (std::ssize(held_) == shard_tokens_ * token_bytes_) {
        SW_RETURN_IF_ERROR(Stage(ShardPath(output_, staged_.size())));
      }
      held_.append(reinterpret_cast<const char*>(&id), token_bytes_);
    }
    shards_.tokens += std::ssize(ids);
    return absl::OkStatus();
  }

  absl::StatusOr<Shards> Commit() {
    if (held_.empty()) return Invalid("the input has no tokens");
    SW_RETURN_IF_ERROR(
        Stage(staged_.empty() ? output_ : ShardPath(output_, staged_.size())));
    for (io::StagedFile& file : staged_) SW_RETURN_IF_ERROR(file.Commit());
    return shards_;
  }

 private:
  absl::Status Stage(const fs::path& path) {
    SW_RETURN_IF_ERROR(CheckReplaceable(path));
    SW_ASSIGN_OR_RETURN(io::StagedFile file, io::StagedFile::Create(path));
    SW_RETURN_IF_ERROR(file.Append(
        LlmcHeaderFor(std::ssize(held_) / token_bytes_, token_bytes_)));
    SW_RETURN_IF_ERROR(file.Append(held_));
    SW_RETURN_IF_ERROR(file.Close());
    staged_.push_back(std::move(file));
    shards_.paths.push_back(path);
    held_.clear();
    return absl::OkStatus();
  }

  fs::path output_;
  int64_t token_bytes_;
  int64_t shard_tokens_;
  std::string held_;
  std::vector<io::StagedFile> staged_;
  Shards shards_;
};

absl::Status AddFiles(std::span<const DataFile> inputs,
                      const Encoding& encoding, Writer& writer) {
  const TokenSink tokens = [&](std::span<const int32_t> ids,
                               bool /*ends_file*/) { return writer.Add(ids); };
  RecordSink rows{[&](const Record& record) {
    if (record.labels == record.ids && !record.is_pair())
      return writer.Add(record.ids);
    return Invalid(
        "a token file cannot hold this sample's prompt mask or labels; give "
        "the file itself as data.train");
  }};
  Pipeline pipeline(encoding.threads);
  absl::Status reading;
  for (const DataFile& input : inputs) {
    if (!reading.ok()) break;
    reading = input.format == Format::kText
                  ? EncodeText(input, encoding, &input == &inputs.back(),
                               tokens, pipeline)
                  : EncodeRows(input, encoding, rows, pipeline);
  }
  return pipeline.Finish(reading);
}

}  // namespace

absl::StatusOr<Shards> WriteShards(std::span<const DataFile> inputs,
                                   const Encoding& encoding,
                                   const fs::path& output,
                                   int64_t shard_tokens) {
  for (const DataFile& input : inputs) {
    if (input.format == Format::kTokens)
      return Invalid(input.file.path(), ": holds tokens already");
  }
  SW_ASSIGN_OR_RETURN(const std::vector<fs::path> earlier, FindEarlier(output));
  Writer writer(output, encoding.vocab_size <= (1 << 16) ? 2 : 4, shard_tokens);
  SW_RETURN_IF_ERROR(AddFiles(inputs, encoding, writer));
  SW_ASSIGN_OR_RETURN(Shards shards, writer.Commit());
  for (const fs::path& path : earlier) {
    std::error_code error;
    if (std::ranges::count(shards.paths, path) == 0) fs::remove(path, error);
    if (error)
      return Internal("cannot remove the stale ", path.native(), ": ",
                      error.message());
  }
  return shards;
}

}  // namespace shardwright::data
