// Stepping through UTF-8.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_UTF8_H_
#define SHARDWRIGHT_DATA_TOKENIZER_UTF8_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace shardwright::text {

inline constexpr size_t kMaxCharBytes = 4;

// The size of the longest start of `text` that is valid UTF-8.
size_t ValidUtf8Size(std::string_view text);

inline bool IsContinuation(char byte) {
  return (static_cast<uint8_t>(byte) & 0xC0) == 0x80;
}

// The character that starts at `at` in valid text; empty at the end.
inline std::string_view CharAt(std::string_view text, size_t at) {
  if (at == text.size()) return {};
  return text.substr(
      at, std::max(std::countl_one(static_cast<uint8_t>(text[at])), 1));
}

// The character that ends at `at` in valid text; empty at the start.
inline std::string_view CharBefore(std::string_view text, size_t at) {
  if (at == 0) return {};
  size_t begin = at - 1;
  while (IsContinuation(text[begin])) --begin;
  return text.substr(begin, at - begin);
}

// `character` is one valid character.
inline int32_t CodePoint(std::string_view character) {
  const int32_t lead = static_cast<uint8_t>(character[0]);
  if (character.size() == 1) return lead;
  int32_t code_point = lead & (0x7F >> character.size());
  for (const char byte : character.substr(1)) {
    code_point = (code_point << 6) | (byte & 0x3F);
  }
  return code_point;
}

void AppendUtf8(int32_t code_point, std::string& text);

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_UTF8_H_
