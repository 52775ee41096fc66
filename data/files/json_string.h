#ifndef SHARDWRIGHT_DATA_FILES_JSON_STRING_H_
#define SHARDWRIGHT_DATA_FILES_JSON_STRING_H_

#include <algorithm>
#include <string>
#include <string_view>

namespace shardwright::data {

// Appends `text` as a JSON string. Bytes that are not UTF-8 pass through, for
// the parser of the row to refuse.
inline void AppendJsonString(std::string_view text, std::string& json) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  json += '"';
  while (true) {
    const auto* const special = std::ranges::find_if(
        text, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; });
    json.append(text.begin(), special);
    if (special == text.end()) break;
    const char c = *special;
    if (c == '\n') {
      json += "\\n";
    } else if (c == '"' || c == '\\') {
      json += {'\\', c};
    } else {
      json += {'\\', 'u', '0', '0', kDigits[c / 16], kDigits[c % 16]};
    }
    text = {special + 1, text.end()};
  }
  json += '"';
}

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_JSON_STRING_H_
