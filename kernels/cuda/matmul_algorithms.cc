#include "shardwright/kernels/cuda/matmul_algorithms.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/warning.h"

namespace shardwright::cuda {
namespace {

absl::StatusOr<std::string> AlgorithmName(
    const CublasLt& lt, const cublasLtMatmulAlgo_t& algorithm) {
  std::vector<uint32_t> numbers;
  for (int i = 0; i <= CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID; ++i) {
    // The last two have 16 bits, which the low end of this takes.
    uint32_t& number = numbers.emplace_back(0);
    size_t written = 0;
    const cublasStatus_t status = lt.cublasLtMatmulAlgoConfigGetAttribute(
        &algorithm, static_cast<cublasLtMatmulAlgoConfigAttributes_t>(i),
        &number, i < CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? 4 : 2, &written);
    if (status != CUBLAS_STATUS_SUCCESS) {
      return Internal("reading a cuBLASLt algorithm: ",
                      lt.cublasLtGetStatusString(status));
    }
  }
  return absl::StrCat(lt.cublasLtGetVersion(), "/",
                      absl::StrJoin(numbers, "."));
}

}  // namespace

std::string_view WantedAlgorithm(const KernelCall& call) {
  if (call.attributes.Find("algorithm") == nullptr) return "";
  return call.attributes.String("algorithm");
}

absl::StatusOr<std::vector<std::string>> AlgorithmNames(
    const CublasLt& lt, std::span<const cublasLtMatmulAlgo_t> proposals) {
  std::vector<std::string> names;
  for (const cublasLtMatmulAlgo_t& algorithm : proposals) {
    SW_ASSIGN_OR_RETURN(names.emplace_back(), AlgorithmName(lt, algorithm));
  }
  return names;
}

absl::StatusOr<cublasLtMatmulAlgo_t> ChooseAlgorithm(
    const CublasLt& lt, std::span<const cublasLtMatmulAlgo_t> proposals,
    std::string_view wanted) {
  if (wanted.empty()) return proposals.front();
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                      AlgorithmNames(lt, proposals));
  if (const auto found = std::ranges::find(names, wanted); found != names.end())
    return proposals[found - names.begin()];
  WarnOnce(absl::StrCat(
      "the machine's profile names algorithms that cuBLASLt ",
      lt.cublasLtGetVersion(),
      " does not propose on this GPU, so those matmuls take its own choice; "
      "run `shardwright calibrate CONFIG` again"));
  return proposals.front();
}

}  // namespace shardwright::cuda
