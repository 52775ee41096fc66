// What nvcc made of the fp8 casts, as NVIDIA's disassembler shows it.

#include <algorithm>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"

namespace shardwright::cuda {
namespace {

using absl::StrContains;
using Lines = std::vector<std::string>;

// The lines of each kernel whose mangled name has all of `parts`.
std::map<std::string, Lines> KernelsOf(int architecture, const Lines& parts) {
  std::ifstream file("tests/cuda/fp8.sass");
  std::map<std::string, Lines> kernels;
  bool is_architecture = false;
  Lines* lines = nullptr;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("arch = sm_")) {
      is_architecture = line == absl::StrCat("arch = sm_", architecture);
      lines = nullptr;
    } else if (StrContains(line, "Function")) {
      const size_t start = line.find("_Z");
      const std::string name =
          line.substr(start, line.find(':', start) - start);
      const bool is_wanted =
          is_architecture && std::ranges::all_of(parts, [&](const auto& part) {
            return StrContains(name, part);
          });
      lines = is_wanted ? &kernels[name] : nullptr;
    } else if (lines != nullptr) {
      lines->push_back(line);
    }
  }
  return kernels;
}

int64_t Count(const Lines& lines, const std::string& text) {
  return std::ranges::count_if(
      lines, [&](const std::string& line) { return StrContains(line, text); });
}

// The most of such loads that are issued with no branch between them.
int LoadsInFlight(const Lines& lines, const std::string& load) {
  int most = 0;
  int run = 0;
  for (const std::string& line : lines) {
    if (StrContains(line, load)) most = std::max(most, ++run);
    if (StrContains(line, " BRA") || StrContains(line, " CALL")) run = 0;
  }
  return most;
}

TEST_CASE("no fp8 kernel spills, or uses atomics") {
  const auto kernels = KernelsOf(GENERATE(89, 90), {});
  REQUIRE(kernels.size() == 31);
  for (const auto& [name, lines] : kernels) {
    CAPTURE(name);
    CHECK(Count(lines, "STACK:0 ") == 1);
    for (const char* instruction : {" LDL", " STL", " ATOM", " RED."})
      CHECK(Count(lines, instruction) == 0);
  }
}

TEST_CASE("the scales' kernels keep several 16-byte loads in flight") {
  const auto kernels = KernelsOf(GENERATE(89, 90), {"Fp8Amax", "Li8E"});
  REQUIRE(kernels.size() == 6);
  for (const auto& [name, lines] : kernels) {
    CAPTURE(name);
    CHECK(LoadsInFlight(lines, "LDG.E.128") >= 4);
  }
}

TEST_CASE("the casts round in hardware, and transpose in registers") {
  const auto kernels = KernelsOf(GENERATE(89, 90), {"RoundedCodes", "Li8E"});
  REQUIRE(kernels.size() == 8);
  for (const auto& [name, lines] : kernels) {
    CAPTURE(name);
    // The format is the template argument DType, by its number.
    const char* format = StrContains(name, "DTypeE4E") ? "E4M3" : "E5M2";
    // One instruction rounds two of a thread's 64 elements.
    CHECK(Count(lines, absl::StrCat("F2FP.SATFINITE.", format)) >= 32);
    CHECK(LoadsInFlight(lines, "LDG.E.128") >= 8);
    CHECK(Count(lines, "STG.E.64") == Count(lines, "STG"));
    CHECK(Count(lines, " STS") + Count(lines, " BAR") == 0);
  }
}

TEST_CASE("the transposition of fp8 moves 8 bytes at a time") {
  const auto kernels = KernelsOf(GENERATE(89, 90), {"StoredCodesILi8E"});
  REQUIRE(kernels.size() == 1);
  const Lines& lines = kernels.begin()->second;
  CHECK(LoadsInFlight(lines, "LDG.E.64") == 8);
  CHECK(Count(lines, "STG.E.64") == Count(lines, "STG"));
}

}  // namespace
}  // namespace shardwright::cuda
