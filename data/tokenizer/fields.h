// Reading the parts of a tokenizer.json.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_FIELDS_H_
#define SHARDWRIGHT_DATA_TOKENIZER_FIELDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"

namespace shardwright::text {

using io::Json;
using io::Member;
using io::Show;

// Quotes `text` for a message.
std::string Quote(std::string_view text);

// Refuses what `parts` name, and says what to do instead.
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return Invalid(parts...,
                 " is not supported; only BPE is, as in GPT-2, Llama, Qwen, "
                 "Mistral and Gemma. Tokenize the text yourself, and give the "
                 "tokens as `input_ids` in JSONL or as an llm.c .bin file");
}

// Returns an error which says that `name` must be `expected`, and is `value`.
absl::Status Malformed(std::string_view name, std::string_view expected,
                       const Json& value);

// Empty unless `value` is a token id.
std::optional<int32_t> AsId(const Json& value);

// Reads the member `key` of `object`, which messages call `name`. Without a
// `fallback`, the member must be there.
absl::StatusOr<bool> ReadFlag(const Json& object, std::string_view name,
                              std::string_view key,
                              std::optional<bool> fallback = std::nullopt);

// A normalizer, pre-tokenizer or post-processor. It points into the file's
// tree.
struct Step {
  std::string_view type;
  const Json* json;
};

// Reads the member `key` of `step`, which must be one character.
absl::StatusOr<std::string> ReadCharacter(const Step& step,
                                          std::string_view key);

// The steps of the section `name`: none for null, and for a Sequence those of
// its member `list`.
absl::StatusOr<std::vector<Step>> ReadSteps(const Json& section,
                                            std::string_view name,
                                            std::string_view list);

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_FIELDS_H_
