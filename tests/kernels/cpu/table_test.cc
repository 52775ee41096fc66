// The op case table on the CPU kernels.

#include "shardwright/conformance/table.h"

#include <cstdlib>
#include <string_view>

#include "catch2/catch_test_macros.hpp"
#include "hwy/targets.h"
#include "shardwright/conformance/harness.h"
#include "shardwright/kernels/cpu/processor.h"
#include "shardwright/tests/conformance/cpu_backend.h"

namespace shardwright::conformance {
namespace {

// Holds our loops to the instruction set that the environment holds oneDNN to.
// Highway's better targets have the lower bits.
[[maybe_unused]] const bool kLimited = [] {
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (limit == nullptr) return false;
  hwy::DisableTargets(
      (std::string_view(limit) == "AVX2" ? HWY_AVX2 : HWY_SSE4) - 1);
  return true;
}();

TEST_CASE("kernels match their references") {
  CpuBackend cpu(3);
  for (const Entry& entry : OpTable()) {
    CHECK(CheckForward(cpu.get(), entry, Sizes::kAll) == absl::OkStatus());
  }
}

TEST_CASE("attention rounds its terms only on bf16 dot products") {
  CpuBackend cpu(2);
  int checked = 0;
  for (Entry entry : OpTable()) {
    if (!entry.name.starts_with("attention") ||
        entry.cases[0].attributes.Find("kernel") == nullptr ||
        entry.cases[0].attributes.String("kernel") != "flash") {
      continue;
    }
    ++checked;
    entry.rounded_on_cpu = nullptr;
    CHECK(CheckForward(cpu.get(), entry, Sizes::kSmall).ok() ==
          !cpu::HasBf16Dots());
  }
  CHECK(checked > 0);
}

TEST_CASE("gradients match finite differences") {
  CpuBackend cpu(1);
  for (const Entry& entry : OpTable()) {
    CHECK(CheckGradient(cpu.get(), entry) == absl::OkStatus());
  }
}

TEST_CASE("the thread count changes no bit, except in matmul") {
  CpuBackend one(1);
  CpuBackend two(2);
  for (Entry entry : OpTable()) {
    entry.exact = !entry.name.starts_with("matmul");
    CHECK(CheckAgreement(one.get(), two.get(), entry, Sizes::kAll) ==
          absl::OkStatus());
  }
}

TEST_CASE("Sum adds in order") {
  CpuBackend cpu(2);
  CHECK(CheckSum(cpu.get(), Sizes::kAll) == absl::OkStatus());
}

}  // namespace
}  // namespace shardwright::conformance
