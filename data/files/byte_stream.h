#ifndef SHARDWRIGHT_DATA_FILES_BYTE_STREAM_H_
#define SHARDWRIGHT_DATA_FILES_BYTE_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/data/files/decompressor.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/io/input.h"

namespace shardwright::data {

// A file's bytes in order, decompressed, with any byte-order mark. A compressed
// file that is cut short, is damaged or yields more than MaxYield is an error.
class ByteStream {
 public:
  static absl::StatusOr<ByteStream> Open(const DataFile& data);

  // Fills `bytes` unless the stream ends, and returns how many it filled.
  absl::StatusOr<size_t> Read(std::span<char> bytes);
  // Reads up to `count` bytes onto the end of `text`, likewise.
  absl::StatusOr<size_t> Append(size_t count, std::string& text);

  // How many bytes of the file itself have been used, for progress.
  int64_t consumed() const { return consumed_; }

 private:
  explicit ByteStream(const DataFile& data)
      : file_(data.file), compression_(data.compression) {}

  absl::StatusOr<size_t> Decompress(std::span<char> bytes);

  io::InputFile file_;
  Compression compression_;
  std::unique_ptr<Decompressor> decompressor_;
  std::string input_;  // Compressed bytes, of which the last `unused_` remain.
  size_t unused_ = 0;
  int64_t consumed_ = 0;
  int64_t yielded_ = 0;
  bool is_between_frames_ = false;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_BYTE_STREAM_H_
