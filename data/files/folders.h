// Which files a folder stands for.

#ifndef SHARDWRIGHT_DATA_FILES_FOLDERS_H_
#define SHARDWRIGHT_DATA_FILES_FOLDERS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright::data {

// The files at any depth, sorted by their bytes, without those that are hidden
// or only describe the data. It is an error if none is left.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder);

// Refuses `files` of `folder` if their names put some in a validation or test
// split and others elsewhere. The message says how to name each split.
absl::Status RefuseSeveralSplits(const std::string& folder,
                                 std::span<const std::string> files);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_FOLDERS_H_
