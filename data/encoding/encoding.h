#ifndef SHARDWRIGHT_DATA_ENCODING_ENCODING_H_
#define SHARDWRIGHT_DATA_ENCODING_ENCODING_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/chat/encoder.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/tokenizer/tokenizer.h"
#include "shardwright/io/input.h"

namespace shardwright::data {

// The files' name for each of our columns that has another name there.
using ColumnNames = std::map<std::string, std::string>;

// How files become tokens.
struct Encoding {
  // The model's vocabulary size, which must fit an int32_t.
  int64_t vocab_size = 0;
  // An error here is reported only for text, as tokens need no tokenizer.
  absl::StatusOr<text::Tokenizer> tokenizer = text::Tokenizer::Bytes();
  // This token closes each row of plain text, and each text file that another
  // file follows.
  std::optional<int32_t> end_token;
  // If set, this is called with how many bytes of a file are done. An error
  // that it returns ends the work.
  std::function<absl::Status(const io::InputFile&, int64_t done)> progress;
  Version version = Version::kLatest;
  ColumnNames columns;
  // An error here is reported only for a chat.
  absl::StatusOr<chat::Encoder> chat = absl::InvalidArgumentError(
      "this is a chat, and there is no chat template");
  chat::TrainOn train_on = chat::TrainOn::kAssistant;
  // The day that `chat` takes for today, as in 2026-01-31.
  std::string date;
  int threads = 1;
  // Whether rows are read as preference pairs. If it is not set, each row's
  // columns decide.
  std::optional<bool> pairs;

  // Appends the ids of `text`. Refuses one outside the vocabulary.
  absl::Status Encode(std::string_view text, std::vector<int32_t>& ids) const;
  absl::Status CheckVocabulary(std::span<const int32_t> ids) const;
  absl::Status Report(const io::InputFile& file, int64_t done) const;

  // Returns all that decides the tokens of files of this format, for a cache
  // key.
  std::string Identity(Format format) const;
};

// These add what the tokenizer puts round a text, and then `end_token`. Neither
// repeats what is there, as a text may spell those tokens out.
void OpenText(const text::Tokenizer& tokenizer, std::vector<int32_t>& ids);
void CloseText(const text::Tokenizer& tokenizer,
               std::optional<int32_t> end_token, std::vector<int32_t>& ids);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_ENCODING_H_
