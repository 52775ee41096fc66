// PCRE2, for UTF-8 that is known to be valid.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_REGEX_H_
#define SHARDWRIGHT_DATA_TOKENIZER_REGEX_H_

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

struct pcre2_real_code_8;

namespace shardwright::text {

// Cheap to copy, and safe from many threads.
class Regex {
 public:
  static absl::StatusOr<Regex> Compile(std::string_view pattern);

  // The first match that begins at or after `from`, as a part of `text`, or an
  // empty view at its end. The pattern must not match empty text.
  absl::StatusOr<std::string_view> Find(std::string_view text,
                                        size_t from) const;

  // Whether a character or two have a match.
  bool Matches(std::string_view text) const;

 private:
  Regex() = default;

  std::shared_ptr<pcre2_real_code_8> code_;
  bool jit_ = false;  // Some systems forbid making code.
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_REGEX_H_
