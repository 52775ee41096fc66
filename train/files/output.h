// Writing results so that a crash or a full disk leaves the old ones whole.
// Every error names the path, and is a failure of the machine.

#ifndef SHARDWRIGHT_TRAIN_FILES_OUTPUT_H_
#define SHARDWRIGHT_TRAIN_FILES_OUTPUT_H_

#include <filesystem>
#include <functional>
#include <string_view>

#include "absl/status/status.h"

namespace shardwright::files {

// Adds bytes to the end of the file being written.
using Append = std::function<absl::Status(std::string_view bytes)>;

// Makes the file `path` from what `fill` appends. The file appears, or replaces
// an older one, only once it is whole and on the disk.
absl::Status WriteFile(const std::filesystem::path& path,
                       const std::function<absl::Status(const Append&)>& fill);
absl::Status WriteFile(const std::filesystem::path& path,
                       std::string_view content);

// The same for a folder: `fill` is given an empty one beside `path`, which then
// takes the place of `path`. Missing parents are created.
absl::Status WriteFolder(
    const std::filesystem::path& path,
    const std::function<absl::Status(const std::filesystem::path&)>& fill);

}  // namespace shardwright::files

#endif  // SHARDWRIGHT_TRAIN_FILES_OUTPUT_H_
