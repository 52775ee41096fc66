// What nvcc made of the optimizers' kernels, as NVIDIA's disassembler shows it.

#include <algorithm>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"

namespace shardwright::cuda::update {
namespace {

using Lines = std::vector<std::string>;

// The code of the kernel whose mangled name has `name` in it.
Lines CodeOf(int architecture, std::string_view name) {
  std::ifstream file("tests/cuda/update.sass");
  Lines code;
  bool in_architecture = false;
  bool in_kernel = false;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("arch = ")) {
      in_architecture = line == absl::StrCat("arch = sm_", architecture);
    } else if (absl::StrContains(line, "Function")) {
      in_kernel = in_architecture && absl::StrContains(line, name);
    } else if (in_kernel && absl::StrContains(line, ";")) {
      code.push_back(line);
    }
  }
  REQUIRE(!code.empty());
  return code;
}

int Count(const Lines& code, std::string_view instruction) {
  return static_cast<int>(
      std::ranges::count_if(code, [&](const std::string& line) {
        return absl::StrContains(line, instruction);
      }));
}

// The most 16-byte loads that no branch or store parts.
int LoadsInFlight(const Lines& code) {
  int most = 0;
  int run = 0;
  for (const std::string& line : code) {
    if (absl::StrContains(line, " BRA") || absl::StrContains(line, " STG"))
      run = 0;
    if (absl::StrContains(line, "LDG.E.128")) most = std::max(most, ++run);
  }
  return most;
}

// `loads` and `stores` are of 16 bytes, for eight elements.
void CheckKernel(std::string_view name, int loads, int stores) {
  for (const int architecture : {80, 90}) {
    CAPTURE(name, architecture);
    const Lines code = CodeOf(architecture, name);
    CHECK(Count(code, "LDG.E.128") == loads);
    CHECK(LoadsInFlight(code) == loads);
    CHECK(Count(code, "STG.E.128") >= stores);
    CHECK(Count(code, " LDL") + Count(code, " STL") == 0);
  }
}

TEST_CASE("an update loads each tensor once, all together, by 16 bytes") {
  // The mangled names of float and of the bits of bf16, with the accesses that
  // each takes.
  const auto [weight, per_weight] =
      GENERATE(std::pair("f", 2), std::pair("t", 1));
  CheckKernel(absl::StrCat("3SgdE", weight, "f"), per_weight + 2, per_weight);
  for (const auto& [slot, per_slot] : {std::pair("f", 2), {"t", 1}}) {
    for (const auto& [rule, slots] : {std::pair("SgdMomentum", 1),
                                      {"Adagrad", 1},
                                      {"Lion", 1},
                                      {"Adam", 2}}) {
      const int state = per_weight + (slots * per_slot);
      CheckKernel(absl::StrCat(rule, "E", weight, slot), state + 2, state);
    }
  }
}

TEST_CASE("round_into does not load what it overwrites") {
  CheckKernel("RoundInto", 2, 1);
}

}  // namespace
}  // namespace shardwright::cuda::update
