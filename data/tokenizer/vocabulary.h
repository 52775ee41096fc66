// The tokens and their ids.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_VOCABULARY_H_
#define SHARDWRIGHT_DATA_TOKENIZER_VOCABULARY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/hash_map.h"

namespace shardwright::text {

// A byte-level file spells each byte of a token as a printable character, such
// as "Ġ" for a blank.
std::string Spell(std::string_view bytes);

// Empty if a character of `spelling` stands for no byte.
std::optional<std::string> Unspell(std::string_view spelling);

// The byte that a token such as "<0x0A>" stands for under byte_fallback.
std::optional<char> FallbackByte(std::string_view token);

// How a file writes its tokens.
struct Spelling {
  bool byte_level = true;
  // The rest apply if it is not byte-level.
  bool byte_fallback = false;
  std::string mark;  // Stands for a space, unless it is empty.
};

class Vocabulary {
 public:
  using Ids = StringMap<int32_t>;

  static absl::StatusOr<Vocabulary> Read(const Json& vocab,
                                         const Spelling& spelling);

  bool is_byte_level() const { return byte_level_; }

  // Gives `id` to a token that is not the model's. False if it is taken.
  bool Add(int32_t id, std::string bytes);

  // One more than the largest id.
  int64_t size() const { return size_; }

  // The model's tokens, by their spelling.
  const Ids& ids() const { return ids_; }
  std::optional<int32_t> Find(std::string_view spelling) const;

  // Empty for an id with no token.
  std::string_view Bytes(int32_t id) const;

 private:
  bool byte_level_ = true;
  Ids ids_;
  HashMap<int32_t, std::string> bytes_;  // Ids may have gaps.
  int64_t size_ = 0;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_VOCABULARY_H_
