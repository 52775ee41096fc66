#include "shardwright/data/tokenizer/utf8.h"

#include <array>
#include <cstring>

#include "utf8proc.h"

namespace shardwright::text {

size_t ValidUtf8Size(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  size_t at = 0;
  while (at < text.size()) {
    uint64_t eight = 0;
    if (text.size() - at >= sizeof eight) {
      std::memcpy(&eight, bytes + at, sizeof eight);
      if ((eight & 0x8080808080808080) == 0) {
        at += sizeof eight;
        continue;
      }
    }
    int32_t code_point = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(
        bytes + at, static_cast<utf8proc_ssize_t>(text.size() - at),
        &code_point);
    if (size < 0) break;
    at += size;
  }
  return at;
}

void AppendUtf8(int32_t code_point, std::string& text) {
  std::array<uint8_t, kMaxCharBytes> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(code_point, bytes.data());
  text.append(bytes.begin(), bytes.begin() + size);
}

}  // namespace shardwright::text
