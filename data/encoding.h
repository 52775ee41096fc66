#ifndef SHARDWRIGHT_DATA_ENCODING_H_
#define SHARDWRIGHT_DATA_ENCODING_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/tokenizer/tokenizer.h"
#include "shardwright/io/input.h"

namespace shardwright::data {

// How files become tokens.
struct Encoding {
  // The model's vocabulary size, which must fit an int32_t.
  int64_t vocab_size = 0;
  // An error here is reported only for text, as tokens need no tokenizer.
  absl::StatusOr<text::Tokenizer> tokenizer = text::Tokenizer::Bytes();
  // This token closes each JSONL sample that is given as text, and each text
  // file that another file follows.
  std::optional<int32_t> end_token;
  // If set, this is called with how many bytes of a file are done. An error
  // that it returns ends the work.
  std::function<absl::Status(const io::InputFile&, int64_t done)> progress;
  Version version = Version::kLatest;

  // Appends the ids of `text`. Refuses one outside the vocabulary.
  absl::Status Encode(std::string_view text, std::vector<int32_t>& ids) const;
  absl::Status CheckVocabulary(std::span<const int32_t> ids) const;
  absl::Status Report(const io::InputFile& file, int64_t done) const;
};

// These add what the tokenizer puts round a text, and then `end_token`. Neither
// repeats what is there, as a chat template spells those tokens out.
void OpenText(const text::Tokenizer& tokenizer, std::vector<int32_t>& ids);
void CloseText(const text::Tokenizer& tokenizer,
               std::optional<int32_t> end_token, std::vector<int32_t>& ids);

using TokenSink = std::function<absl::Status(std::span<const int32_t>)>;

// Gives `sink` the ids of a file as one text, a piece at a time. Unless it
// `is_last`, the end token parts it from the next.
absl::Status EncodeFile(const io::InputFile& file, const Encoding& encoding,
                        bool is_last, const TokenSink& sink);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_H_
