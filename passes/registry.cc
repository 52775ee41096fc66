#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/passes/pipeline.h"

namespace shardwright {
namespace {

template <typename T>
class Registry {
 public:
  explicit Registry(std::string_view kind) : kind_(kind) {}

  absl::Status Add(const std::string& name, const T& item) {
    const std::scoped_lock lock(mutex_);
    if (items_.emplace(name, item).second) return absl::OkStatus();
    return Invalid("there is a ", kind_, " '", name, "' already");
  }

  absl::StatusOr<T> Find(std::string_view name) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = items_.find(name); found != items_.end()) {
      return found->second;
    }
    std::vector<std::string> names;
    names.reserve(items_.size());
    for (const auto& [known, item] : items_) names.push_back(known);
    const std::string hint = DidYouMean(name, names);
    return Invalid(
        "there is no ", kind_, " '", name, "'",
        hint.empty() ? "; there are " + absl::StrJoin(names, ", ") : hint);
  }

 private:
  std::string_view kind_;
  std::mutex mutex_;
  std::map<std::string, T, std::less<>> items_;
};

struct Registries {
  Registries() {
    for (const auto& [name, pipeline] :
         {std::pair("default", Pipeline::Default()),
          std::pair("eager", Pipeline::Eager()),
          std::pair("deepcompile", Pipeline::DeepCompile())}) {
      pipelines.Add(name, pipeline).IgnoreError();
      // They have most of their passes in common.
      for (const Pass& pass : pipeline.passes())
        passes.Add(pass.name, pass).IgnoreError();
    }
  }

  Registry<Pass> passes{"pass"};
  Registry<Pipeline> pipelines{"pipeline"};
};

Registries& Global() {
  static auto* const registries = new Registries;
  return *registries;
}

}  // namespace

absl::Status RegisterPass(const Pass& pass) {
  return Global().passes.Add(pass.name, pass);
}

absl::StatusOr<Pass> FindPass(std::string_view name) {
  return Global().passes.Find(name);
}

absl::Status RegisterPipeline(const std::string& name,
                              const Pipeline& pipeline) {
  return Global().pipelines.Add(name, pipeline);
}

absl::StatusOr<Pipeline> FindPipeline(std::string_view name) {
  return Global().pipelines.Find(name);
}

}  // namespace shardwright
