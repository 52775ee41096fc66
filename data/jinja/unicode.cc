#include "shardwright/data/jinja/unicode.h"

#include <utf8proc.h>

namespace shardwright::jinja {
namespace {

bool Continues(char byte) {
  return (static_cast<uint8_t>(byte) & 0xC0) == 0x80;
}

}  // namespace

std::string_view PopFirst(std::string_view& text) {
  size_t size = 1;
  while (size < text.size() && Continues(text[size])) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

std::string_view PopLast(std::string_view& text) {
  size_t begin = text.size() - 1;
  while (begin > 0 && Continues(text[begin])) --begin;
  const std::string_view character = text.substr(begin);
  text.remove_suffix(character.size());
  return character;
}

size_t CountCharacters(std::string_view text) {
  if (text.empty()) return 0;
  size_t count = 1;
  for (const char byte : text.substr(1)) count += Continues(byte) ? 0 : 1;
  return count;
}

size_t OffsetOf(std::string_view text, size_t characters) {
  std::string_view rest = text;
  for (; characters > 0 && !rest.empty(); --characters) PopFirst(rest);
  return text.size() - rest.size();
}

int32_t Decode(std::string_view character) {
  if (character.size() == 1)
    return static_cast<uint8_t>(character[0]) < 0x80 ? character[0] : -1;
  int32_t code_point = -1;
  const auto size = static_cast<utf8proc_ssize_t>(character.size());
  const auto* bytes = reinterpret_cast<const uint8_t*>(character.data());
  return utf8proc_iterate(bytes, size, &code_point) == size ? code_point : -1;
}

std::string Encode(int32_t code_point) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(code_point, bytes)};
}

bool IsSpace(std::string_view character) {
  const int32_t code = Decode(character);
  if (code < 0x80)
    return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return IsLineBreak(character) ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

bool IsPrintable(int32_t code_point) {
  // The categories from Zs on are the separators and the controls.
  const utf8proc_category_t category = utf8proc_category(code_point);
  return code_point == ' ' ||
         (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

bool IsLineBreak(std::string_view character) {
  const int32_t code = Decode(character);
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) ||
         code == 0x85 || code == 0x2028 || code == 0x2029;
}

std::string_view StripLeadingSpace(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsSpace(PopFirst(rest));)
    text = rest;
  return text;
}

std::string_view StripTrailingSpace(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsSpace(PopLast(rest));)
    text = rest;
  return text;
}

}  // namespace shardwright::jinja
