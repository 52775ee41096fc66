#ifndef SHARDWRIGHT_DATA_FILES_TOKEN_FILE_H_
#define SHARDWRIGHT_DATA_FILES_TOKEN_FILE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/input.h"

namespace shardwright::data {

// Whether a file that begins with `start` is an llm.c token file.
bool HasLlmcMagic(std::string_view start);
// Returns the header of an llm.c token file, for tokens of 2 or 4 bytes.
std::string LlmcHeaderFor(int64_t tokens, int64_t token_bytes);

// One file of a token stream: text, whose tokens are its bytes, or llm.c's
// header followed by 16-bit or 32-bit tokens.
class TokenFile {
 public:
  // `vocab_size` must fit an int32_t.
  static absl::StatusOr<TokenFile> OfTokens(const io::InputFile& file,
                                            int64_t vocab_size);
  static absl::StatusOr<TokenFile> OfBytes(const io::InputFile& file,
                                           int64_t vocab_size);

  // The number of tokens, which is at least 1.
  int64_t size() const { return (file_.size() - start_) / token_bytes_; }

  // Fills `tokens` from `offset` on. Refuses one outside the vocabulary.
  absl::Status Read(int64_t offset, std::span<int32_t> tokens) const;

 private:
  TokenFile(io::InputFile file, int64_t start, int64_t token_bytes,
            int64_t vocab_size)
      : file_(std::move(file)),
        start_(start),
        token_bytes_(token_bytes),
        vocab_size_(vocab_size) {}

  template <typename Token>
  absl::Status ReadAs(int64_t offset, std::span<int32_t> tokens) const;

  io::InputFile file_;
  int64_t start_;  // The byte offset of the first token.
  int64_t token_bytes_;
  int64_t vocab_size_;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_TOKEN_FILE_H_
