#ifndef SHARDWRIGHT_ENGINE_CHECKPOINT_SAVER_H_
#define SHARDWRIGHT_ENGINE_CHECKPOINT_SAVER_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/engine/engine.h"

namespace shardwright {

// What a checkpoint holds besides the engine's state. Only the extras of the
// job's leader are saved.
struct CheckpointExtras {
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> files;  // Contents, by name.
  // Runs on another thread of the leader, once the checkpoint is durable.
  std::function<absl::Status()> on_commit;
  // Frozen parameters to leave out, such as the base of an adapter. These must
  // be the same in every process.
  std::set<std::string> omitted;
  // Files too large to hold in memory, by name. Each function gives its file's
  // bytes to `append`, on another thread of the leader.
  using Append = std::function<absl::Status(std::string_view bytes)>;
  std::map<std::string, std::function<absl::Status(const Append& append)>>
      large_files;
};

// Saves checkpoints while training goes on. Every process of the engine's job
// must make the same calls, and see the same folder.
//
// A checkpoint appears whole or not at all. One that is there already stays
// until then, and any other folder with content is refused.
class Saver {
 public:
  Saver();
  // Lets a save end if it can do so without the other processes.
  ~Saver();

  // Finishes the save before, and hands the state to the file system, all ranks
  // at once and a few MiB at a time. The page cache takes it as fast as it is
  // copied while the host has memory to spare, so no copy of our own is needed.
  // Waiting for the disk and committing are left to another thread.
  absl::Status Begin(const Engine& engine, const std::filesystem::path& folder,
                     CheckpointExtras extras = {});

  // Whether this process has met an error that Finish will return.
  bool HasFailed() const;

  // Waits until the checkpoint is durable.
  absl::Status Finish();

 private:
  class Save;

  std::unique_ptr<Save> save_;
};

// Saves a checkpoint, and waits until it is durable.
absl::Status SaveCheckpoint(const Engine& engine,
                            const std::filesystem::path& folder,
                            CheckpointExtras extras = {},
                            CallSite site = CallSite::current());

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_CHECKPOINT_SAVER_H_
