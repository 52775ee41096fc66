#include "shardwright/runtime/custom_kernels.h"

#include <utility>

#include "shardwright/base/registry.h"

namespace shardwright {
namespace {

Registry<CustomKernels>& Registered() {
  static auto* const kernels = new Registry<CustomKernels>("op");
  return *kernels;
}

}  // namespace

absl::Status AddCustomKernels(const std::string& op, CustomKernels kernels) {
  return Registered().Add(op, std::move(kernels));
}

const CustomKernels* FindCustomKernels(std::string_view op) {
  return Registered().Find(op);
}

}  // namespace shardwright
