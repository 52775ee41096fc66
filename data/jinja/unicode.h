// Characters as Python sees them, in UTF-8. Invalid text is safe to pass.

#ifndef SHARDWRIGHT_DATA_JINJA_UNICODE_H_
#define SHARDWRIGHT_DATA_JINJA_UNICODE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace shardwright::jinja {

// These remove one character from an end of `text`, which is not empty.
std::string_view PopFirst(std::string_view& text);
std::string_view PopLast(std::string_view& text);

size_t CountCharacters(std::string_view text);

// The bytes that the first `characters` take, or all bytes if there are fewer.
size_t OffsetOf(std::string_view text, size_t characters);

// Negative unless `character` is valid.
int32_t Decode(std::string_view character);
std::string Encode(int32_t code_point);

// As str.isspace and str.isprintable.
bool IsSpace(std::string_view character);
bool IsPrintable(int32_t code_point);
// Whether str.splitlines splits there.
bool IsLineBreak(std::string_view character);

std::string_view StripLeadingSpace(std::string_view text);
std::string_view StripTrailingSpace(std::string_view text);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_UNICODE_H_
