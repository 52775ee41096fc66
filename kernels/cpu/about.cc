#include "shardwright/kernels/cpu/about.h"

#include "absl/strings/str_cat.h"
#include "hwy/targets.h"
#include "oneapi/dnnl/dnnl.h"

namespace shardwright::cpu {

std::string InstructionSet() {
  const int64_t supported = hwy::SupportedTargets();
  if ((supported & HWY_AVX3) != 0) return "AVX-512";
  return (supported & HWY_AVX2) != 0 ? "AVX2" : "SSE2";
}

std::string MatmulLibraryVersion() {
  const dnnl_version_t& version = *dnnl_version();
  return absl::StrCat(version.major, ".", version.minor, ".", version.patch);
}

}  // namespace shardwright::cpu
