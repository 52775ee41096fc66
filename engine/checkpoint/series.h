#ifndef SHARDWRIGHT_ENGINE_CHECKPOINT_SERIES_H_
#define SHARDWRIGHT_ENGINE_CHECKPOINT_SERIES_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/checkpoint/checkpoint.h"

namespace shardwright {

// Whether the folder is one of our checkpoints, whole or not.
bool IsCheckpoint(const std::filesystem::path& folder);

// A folder of checkpoints named step-N. Its other files are left alone, and the
// folder need not exist.
class CheckpointSeries {
 public:
  struct Damaged {
    int64_t step = 0;
    std::string cause;
  };
  struct Latest {
    std::optional<Checkpoint> whole;
    std::vector<Damaged> later;  // The newest first.
  };

  explicit CheckpointSeries(std::filesystem::path folder)
      : folder_(std::move(folder)) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path PathOf(int64_t step) const;

  // Returns the checkpoints' steps, the newest first.
  std::vector<int64_t> Steps() const;

  // Opens the newest checkpoint that is not damaged, and changes nothing. A
  // checkpoint of a later format is an error, and is not passed over.
  absl::StatusOr<Latest> OpenLatest(Job& job = Job::Alone()) const;

  // Renames a checkpoint, so that it is kept and no longer counts. Returns its
  // new path.
  absl::StatusOr<std::filesystem::path> SetAside(int64_t step) const;

  // Empties the series for another run. Its checkpoints stay, as
  // step-N.replaced, until the next Prune.
  absl::Status Retire() const;

  // Removes all but the newest `keep` and the one of step `spared`, and
  // whatever Retire and killed saves have left. No save may be under way.
  absl::Status Prune(int64_t keep, std::optional<int64_t> spared = {}) const;

 private:
  std::vector<std::string> Names() const;
  absl::StatusOr<std::filesystem::path> Rename(int64_t step,
                                               std::string_view suffix) const;

  std::filesystem::path folder_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_CHECKPOINT_SERIES_H_
