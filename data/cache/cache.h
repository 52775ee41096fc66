// The folder in which tokenized data is kept between runs.

#ifndef SHARDWRIGHT_DATA_CACHE_CACHE_H_
#define SHARDWRIGHT_DATA_CACHE_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/data/cache/entry.h"
#include "shardwright/io/input.h"

namespace shardwright::data {

// Entries, named by a digest of all that they were made from. Any number of
// processes may share the folder, and any file in it may be removed at any
// time.
struct Cache {
  // With no folder, entries are temporary.
  std::filesystem::path folder;
  // If set, this is called again and again while the cache hashes a file or
  // waits for another process. An error that it returns ends the work.
  std::function<absl::Status(std::string_view activity)> heartbeat;

  // Returns `tokens` in $SHARDWRIGHT_CACHE, $XDG_CACHE_HOME/shardwright or
  // ~/.cache/shardwright, or nothing if none of those variables is set.
  static std::filesystem::path DefaultFolder();

  // Returns a digest of the files' bytes. It is remembered for as long as no
  // file is touched, so a later start reads none of them.
  absl::StatusOr<std::string> DigestOf(
      std::span<const io::InputFile> files) const;

  // Appends the bytes of an entry, and returns its summary.
  using Maker = std::function<absl::StatusOr<std::string>(Entry&)>;

  // Opens the entry `key`, or makes it while other processes wait for it. If
  // the folder cannot be written, it warns, and calls `make` again for a
  // temporary one.
  absl::StatusOr<std::shared_ptr<const Entry>> Get(std::string_view key,
                                                   const Maker& make) const;

  // These two keep a short text. A failure to do so loses only time.
  std::optional<std::string> Recall(std::string_view key) const;
  void Remember(std::string_view key, std::string text) const;
};

// Returns a digest of the files' paths, sizes and times, which any change to a
// file alters. It is empty if one is so new that a second change could leave
// its times as they are.
std::optional<std::string> StampOf(std::span<const io::InputFile> files);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_CACHE_CACHE_H_
