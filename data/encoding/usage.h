#ifndef SHARDWRIGHT_DATA_ENCODING_USAGE_H_
#define SHARDWRIGHT_DATA_ENCODING_USAGE_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"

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
  int64_t blank_answers = 0;
  // The roles of messages that are none of system, developer, user, assistant
  // and tool.
  std::set<std::string> other_roles;

  void Add(const ColumnUsage& other);
  // Refuses an entry of data.columns that no row has used.
  absl::Status CheckUsed(const std::map<std::string, std::string>& names) const;
  // Adds a name to one of the sets, which stay small whatever the data is.
  static void AddName(const std::string& name, std::set<std::string>& names);
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_USAGE_H_
