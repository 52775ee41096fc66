// The regular expressions of a tokenizer.json, which are Oniguruma's.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_PATTERN_H_
#define SHARDWRIGHT_DATA_TOKENIZER_PATTERN_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/regex.h"

namespace shardwright::text {

// A pattern that never matches empty text, and never looks behind.
struct Pattern {
  // Refuses the syntax that has no sure equal in PCRE2. The message is a noun
  // phrase that names it.
  static absl::StatusOr<Pattern> Compile(std::string_view source);

  Regex regex;
  // Matches each pair of characters where `regex`, having taken the first,
  // might take or look at the second. Between any other pair, the text may as
  // well end and another begin.
  Regex joins;
  // Matches only characters at which `regex` matches whatever follows.
  Regex starts;
};

// The pattern that matches just `literal`.
std::string EscapePattern(std::string_view literal);

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_PATTERN_H_
