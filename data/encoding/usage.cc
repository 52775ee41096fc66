#include "shardwright/data/encoding/usage.h"

#include <cstddef>

namespace shardwright::data {

void ColumnUsage::AddName(const std::string& name,
                          std::set<std::string>& names) {
  constexpr size_t kMostNames = 64;
  constexpr size_t kLongestName = 256;
  if (names.size() < kMostNames && name.size() <= kLongestName)
    names.insert(name);
}

void ColumnUsage::Add(const ColumnUsage& other) {
  for (const std::string& name : other.read) AddName(name, read);
  for (const std::string& name : other.unread) AddName(name, unread);
  has_text |= other.has_text;
  has_chats |= other.has_chats;
  skips_chats |= other.skips_chats;
  has_pairs |= other.has_pairs;
}

}  // namespace shardwright::data
