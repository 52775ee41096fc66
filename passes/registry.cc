#include "shardwright/base/registry.h"

#include <string>
#include <utility>

#include "shardwright/passes/pipeline.h"

namespace shardwright {
namespace {

struct Registries {
  Registries() {
    const Pipeline pipeline = Pipeline::Default();
    pipelines.Add("default", pipeline).IgnoreError();
    for (const Pass& pass : pipeline.passes())
      passes.Add(pass.name, pass).IgnoreError();
  }

  Registry<Pass> passes{"pass"};
  Registry<Pipeline> pipelines{"pipeline"};
};

Registries& Global() {
  static auto* const registries = new Registries;
  return *registries;
}

}  // namespace

absl::Status RegisterPass(const Pass& pass, CallSite site) {
  return At(site, Global().passes.Add(pass.name, pass));
}

absl::StatusOr<Pass> FindPass(std::string_view name, CallSite site) {
  return At(site, Global().passes.Get(name));
}

absl::Status RegisterPipeline(const std::string& name, const Pipeline& pipeline,
                              CallSite site) {
  return At(site, Global().pipelines.Add(name, pipeline));
}

absl::StatusOr<Pipeline> FindPipeline(std::string_view name, CallSite site) {
  return At(site, Global().pipelines.Get(name));
}

}  // namespace shardwright
