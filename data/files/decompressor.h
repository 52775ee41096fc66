#ifndef SHARDWRIGHT_DATA_FILES_DECOMPRESSOR_H_
#define SHARDWRIGHT_DATA_FILES_DECOMPRESSOR_H_

#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

// "gzip" or "zstd".
std::string_view NameOf(Compression compression);

// Decompresses any number of gzip members or zstd frames, in pieces.
class Decompressor {
 public:
  // `compression` must not be kNone.
  static absl::StatusOr<std::unique_ptr<Decompressor>> Create(
      Compression compression);

  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  // Drops from the front of `input` what it used, and of `output` what it
  // filled. Returns whether a frame has just ended with the right checksum.
  virtual absl::StatusOr<bool> Step(std::string_view& input,
                                    std::span<char>& output) = 0;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_DECOMPRESSOR_H_
