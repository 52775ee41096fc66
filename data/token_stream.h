#ifndef SHARDWRIGHT_DATA_TOKEN_STREAM_H_
#define SHARDWRIGHT_DATA_TOKEN_STREAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/cache/cache.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

// The tokens of text and llm.c files, joined in order and read on demand. A
// copy is cheap, and any number of threads may read.
class TokenStream {
 public:
  // None of `files` has rows. Text is tokenized now, into the cache, unless its
  // tokens are its bytes.
  static absl::StatusOr<TokenStream> Open(std::span<const DataFile> files,
                                          const Encoding& encoding,
                                          const Cache& cache = {});

  int64_t size() const { return size_; }
  bool has_text() const;
  // Whether a text file has another file after it.
  bool ends_texts() const;
  // The offset at which a file's tokens end. It is not for a slice.
  int64_t EndOfFile(size_t file) const;
  // Returns a key under which the cache may remember a fact about these tokens,
  // if they are worth it, and any change to them would alter it.
  std::optional<std::string> MemoKey() const;

  // Tokens [begin, end), for 0 <= begin <= end <= size().
  TokenStream Slice(int64_t begin, int64_t end) const;

  // Fills `tokens` from `offset` on. Refuses one outside the vocabulary.
  absl::Status Read(int64_t offset, std::span<int32_t> tokens) const;

 private:
  struct Files;

  TokenStream(std::shared_ptr<const Files> files, int64_t begin, int64_t size);

  std::shared_ptr<const Files> files_;
  int64_t begin_;
  int64_t size_;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_TOKEN_STREAM_H_
