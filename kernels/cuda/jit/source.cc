#include "shardwright/kernels/cuda/jit/source.h"

#include <bit>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "shardwright/kernels/cuda/jit/arguments.h"

namespace shardwright::cuda::jit {
namespace {

// Every load comes before every store, so a result may lie over an operand.
constexpr std::string_view kFrame = R"(#include "access.h"
#include "math.h"

using namespace shardwright::cuda;
using namespace shardwright::cuda::jit;

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    %s(const __grid_constant__ Arguments a) {
  const Index i = (Index{blockIdx.x} * kThreads + threadIdx.x) * kWidth;
  if (i >= a.count) return;
  const int count = a.count - i < kWidth ? int(a.count - i) : kWidth;
  Values v[%d];
%s#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
%s  }
%s}
)";

// "silu_grad" -> "SiluGrad".
std::string Camel(std::string_view name) {
  return absl::StrJoin(absl::StrSplit(name, '_'), "",
                       [](std::string* text, std::string_view word) {
                         text->push_back(absl::ascii_toupper(word[0]));
                         text->append(word.substr(1));
                       });
}

std::string CallOf(const Chain::Step& step) {
  std::vector<std::string> arguments;
  arguments.reserve(step.operands.size() + step.constants.size());
  for (const int value : step.operands) {
    arguments.push_back(absl::StrFormat("v[%d][k]", value));
  }
  for (const double constant : step.constants) {
    arguments.push_back(
        absl::StrFormat("__uint_as_float(%#xu)",
                        std::bit_cast<uint32_t>(static_cast<float>(constant))));
  }
  return absl::StrFormat("Round<%s>(math::%s(%s))", Camel(Name(step.dtype)),
                         Camel(step.op), absl::StrJoin(arguments, ", "));
}

}  // namespace

std::string SourceOf(const Chain& chain,
                     const std::vector<TensorType>& operands, int64_t count,
                     bool aligned) {
  const char* whole = aligned && count % kWidth == 0 ? "true" : "false";
  int value = 0;
  std::string loads;
  std::string spreads;  // They have branches, and so come after the loads.
  for (const TensorType& operand : operands) {
    const std::string type = Camel(Name(operand.dtype));
    const std::string arguments =
        absl::StrFormat("(a.operands[%d], i, count, v[%d]);\n", value, value);
    if (operand.elements() == count) {
      absl::StrAppendFormat(&loads, "  Load<%s, %s>%s", type, whole, arguments);
    } else {
      absl::StrAppendFormat(&spreads, "  Spread<%s>%s", type, arguments);
    }
    ++value;
  }
  std::string steps;
  for (const Chain::Step& step : chain.steps) {
    absl::StrAppendFormat(&steps, "    v[%d][k] = %s;\n", value++,
                          CallOf(step));
  }
  std::string stores;
  for (size_t i = 0; i < chain.results.size(); ++i) {
    const int64_t result = chain.results[i];
    const DType dtype = chain.steps[result - chain.operand_count()].dtype;
    absl::StrAppendFormat(&stores,
                          "  Store<%s, %s>(a.results[%d], i, count, v[%d]);\n",
                          Camel(Name(dtype)), whole, i, result);
  }
  return absl::StrFormat(kFrame, kKernelName, value, loads + spreads, steps,
                         stores);
}

}  // namespace shardwright::cuda::jit
