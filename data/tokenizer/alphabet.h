// The tokens that a word consists of before any merge.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_ALPHABET_H_
#define SHARDWRIGHT_DATA_TOKENIZER_ALPHABET_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/hash_map.h"
#include "shardwright/data/tokenizer/vocabulary.h"

namespace shardwright::text {

// Takes an id, and the offset in its word at which the token ends.
using OnToken = absl::FunctionRef<void(int32_t, size_t)>;

// The units are bytes in a byte-level vocabulary, and otherwise characters. A
// character with no token becomes its bytes under byte_fallback. Any other unit
// with no token becomes the unknown token, or without that is dropped.
class Alphabet {
 public:
  static absl::StatusOr<Alphabet> Read(const Json& model,
                                       const Vocabulary& vocabulary);

  // Calls `on_token` with each token of `word`, in order.
  void Split(std::string_view word, OnToken on_token) const;

  // Whether `unit` is a token by itself.
  bool Has(std::string_view unit) const { return Find(unit) != kNone; }
  bool falls_back() const { return falls_back_; }

 private:
  static constexpr int32_t kNone = -1;

  absl::Status ReadFallback(const Vocabulary& vocabulary);
  absl::Status ReadUnknown(const Json& model, const Vocabulary& vocabulary);
  int32_t Find(std::string_view unit) const;

  bool byte_level_ = true;
  std::array<int32_t, 256> narrow_{};  // The units of one byte.
  HashMap<int32_t, int32_t> wide_;     // The others, by code point.
  bool falls_back_ = false;
  std::array<int32_t, 256> fallback_{};
  int32_t unknown_ = kNone;
  bool fuse_unknown_ = false;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_ALPHABET_H_
