#ifndef SHARDWRIGHT_ENGINE_CHECKPOINT_CHECKPOINT_H_
#define SHARDWRIGHT_ENGINE_CHECKPOINT_CHECKPOINT_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/checkpoint/manifest.h"
#include "shardwright/engine/engine.h"

namespace shardwright {

// A checkpoint on disk that is whole. It loads into any layout, a few MiB at a
// time.
//
//   SW_ASSIGN_OR_RETURN(Checkpoint saved, Checkpoint::Open(folder));
//   options.earlier = saved.manifest().order;  // For the same bits.
//   SW_ASSIGN_OR_RETURN(Engine engine, Engine::Compile(model, options));
//   SW_RETURN_IF_ERROR(saved.LoadInto(engine));
class Checkpoint {
 public:
  // Reads every file against its checksum, with the job's processes sharing the
  // work. Damage is kDataLoss. A missing folder or a later format is
  // kInvalidArgument.
  static absl::StatusOr<Checkpoint> Open(const std::filesystem::path& folder,
                                         Job& job = Job::Alone());

  // Reads only the manifest, with the same errors as Open. The other files may
  // still be damaged.
  static absl::StatusOr<checkpoint::Manifest> ReadManifest(
      const std::filesystem::path& folder);

  const std::filesystem::path& folder() const;
  const checkpoint::Manifest& manifest() const;

  // Reads saved state, as a StateSource does. Any number of threads may call
  // it.
  absl::Status Read(std::string_view name, std::string_view slot,
                    int64_t offset, std::span<float> values) const;

  // Returns a source of the master weights, which keeps the checkpoint open.
  WeightSource weights() const;

  // Replaces the engine's state. A checkpoint of another model or optimizer is
  // refused with the first difference, before anything changes.
  // The parameters that it was saved without are named in `omitted`, and keep
  // the values that the engine has.
  absl::Status LoadInto(Engine& engine,
                        const std::set<std::string>& omitted = {}) const;

 private:
  class Files;

  explicit Checkpoint(std::shared_ptr<Files> files)
      : files_(std::move(files)) {}

  absl::Status CheckMatches(const std::vector<ParameterState>& wanted) const;

  std::shared_ptr<Files> files_;
};

// Opens the checkpoint in the engine's job, and loads it into the engine.
absl::Status LoadCheckpoint(Engine& engine, const std::filesystem::path& folder,
                            CallSite site = CallSite::current());

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_CHECKPOINT_CHECKPOINT_H_
