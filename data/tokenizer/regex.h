// PCRE2, for UTF-8 that is known to be valid.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_REGEX_H_
#define SHARDWRIGHT_DATA_TOKENIZER_REGEX_H_

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

struct pcre2_real_code_8;

namespace shardwright::text {

// A compiled pattern. It is cheap to copy, and safe to use from many threads.
class Regex {
 public:
  static absl::StatusOr<Regex> Compile(std::string_view pattern);

  // The first match that begins at or after `from`, as a part of `text`, or an
  // empty view at its end. The pattern must not match empty text.
  absl::StatusOr<std::string_view> Find(std::string_view text,
                                        size_t from) const;

  // Whether `text`, which is one or two characters, has a match.
  bool Matches(std::string_view text) const;

 private:
  Regex() = default;

  std::shared_ptr<pcre2_real_code_8> code_;
  bool jit_ = false;  // False where the system forbids generating code.
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_REGEX_H_
