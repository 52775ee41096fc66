#ifndef SHARDWRIGHT_DATA_ENCODING_USAGE_H_
#define SHARDWRIGHT_DATA_ENCODING_USAGE_H_

#include <set>
#include <string>

namespace shardwright::data {

// How some rows were read, for the user to check.
struct ColumnUsage {
  // Columns that hold a value, by the files' names.
  std::set<std::string> read;
  std::set<std::string> unread;
  bool has_text =
      false;  // Some row was plain text, or a prompt and completion.
  bool has_chats = false;
  // Some row was read as plain text, though it had a chat too.
  bool skips_chats = false;
  bool has_pairs = false;

  void Add(const ColumnUsage& other);
  // Adds a name to `read` or `unread`, which stay small whatever the data is.
  static void AddName(const std::string& name, std::set<std::string>& names);
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_USAGE_H_
