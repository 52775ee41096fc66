// An adapter needs its base for good, and DPO its reference. Where those are
// the output of a run, which may replace or prune them, the run that needs them
// keeps them in its own folder. Nothing changes or removes a kept model.

#ifndef SHARDWRIGHT_APP_TRAINER_KEPT_MODELS_H_
#define SHARDWRIGHT_APP_TRAINER_KEPT_MODELS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/trainer/inputs.h"
#include "shardwright/comm/job.h"

namespace shardwright::trainer {

class KeptModels {
 public:
  // Decides what the run keeps, and has the adapter of `inputs` name its kept
  // base. It writes nothing.
  KeptModels(const Config& given, Inputs& inputs);

  // Whether the run keeps nothing, neither now nor from an earlier command.
  bool empty() const { return folders_.empty() && !was_kept_; }
  // The given `model` section, with the kept folders in place of their origins.
  const Config::Model& model() const { return model_; }

  // Makes the folders, with hard links to the weights where the file system
  // allows and copies elsewhere. Every process calls it, and the job's time
  // limit does not apply.
  absl::Status Write(Job& job) const;

 private:
  struct Folder {
    std::filesystem::path origin;
    std::filesystem::path kept;
  };

  // Returns the path under which the run will find what `path` is now.
  std::string Keep(const std::string& path);

  std::filesystem::path root_;
  Config::Model model_;
  std::vector<Folder> folders_;  // Those that Write makes.
  bool was_kept_ = false;
};

// If `path` is in a kept model whose run's folder has moved, and `inside` is
// that folder or lies in it, returns the new path. Otherwise it is `path`.
std::string FollowKeptModel(const std::string& path,
                            const std::filesystem::path& inside);

// If `path` is in a kept model, returns the path that it stands for. Otherwise
// it is `path`.
std::string OriginOfKeptModel(const std::string& path);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_KEPT_MODELS_H_
