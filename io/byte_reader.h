#ifndef SHARDWRIGHT_IO_BYTE_READER_H_
#define SHARDWRIGHT_IO_BYTE_READER_H_

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace shardwright::io {

// Takes fields from the front of some bytes. Past their end it gives empty
// fields and zeros, so a caller may ask whether it overran once for a record.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  bool overran() const { return overran_; }

  std::string_view Take(uint64_t count) {
    overran_ = overran_ || count > rest_.size();
    if (overran_) return rest_ = {};
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  // A little-endian integer of at most 8 bytes.
  uint64_t Unsigned(uint64_t bytes) {
    uint64_t value = 0;
    std::ranges::copy(Take(bytes), reinterpret_cast<char*>(&value));
    return value;
  }

  // The bytes up to a line feed, which is taken too.
  std::string_view Line() {
    const std::string_view line = Take(rest_.find('\n'));
    Take(1);
    return line;
  }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_BYTE_READER_H_
