// What nvcc and NVRTC made of the memory-bound kernels, as NVIDIA's
// disassembler shows it.

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/base/integer.h"
#include "shardwright/kernels/cuda/jit/compiler.h"
#include "shardwright/kernels/cuda/jit/source.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::cuda {
namespace {

using absl::StrContains;

struct Instruction {
  bool predicated = false;
  std::string op;
  std::vector<int> registers;  // In the order of its operands.
};

// From text like "@P0 LDG.E.128 R4, desc[UR4][R2.64]".
Instruction Parse(std::string_view text) {
  Instruction instruction;
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" ,[]|-~+"), absl::SkipEmpty())) {
    if (word[0] == '@') {
      instruction.predicated = true;
    } else if (instruction.op.empty()) {
      instruction.op = word;
    } else if (word.size() > 1 && word[0] == 'R' && std::isdigit(word[1])) {
      instruction.registers.push_back(std::stoi(std::string(word.substr(1))));
    }
  }
  return instruction;
}

struct CompiledKernel {
  int architecture = 0;
  std::string name;       // It is mangled.
  std::string resources;  // As in "REG:40 STACK:0 SHARED:0 LOCAL:0".
  std::vector<Instruction> code;

  bool Has(std::string_view op) const {
    return std::ranges::any_of(code, [&](const Instruction& instruction) {
      return instruction.op.starts_with(op);
    });
  }

  // The threads that a multiprocessor has registers for, in blocks of 256.
  int64_t ResidentThreads() const {
    const int used = std::stoi(resources.substr(resources.find("REG:") + 4));
    return std::min<int64_t>(65536 / RoundUp(used, 8) / 256 * 256, 2048);
  }

  // The most 16-byte loads that a thread starts before it touches the result of
  // any of them, on a path that takes no branch.
  int LoadsInFlight() const {
    std::set<int> awaited;
    size_t most = 0;
    for (const auto& [predicated, op, registers] : code) {
      const bool leaves = !predicated && (op == "BRA" || op == "EXIT");
      if (leaves || std::ranges::any_of(registers, [&](int r) {
            return awaited.contains(r);
          })) {
        awaited.clear();
      }
      if (!op.starts_with("LDG.E.128")) continue;
      for (int r = 0; r < 4; ++r) awaited.insert(registers[0] + r);
      most = std::max(most, awaited.size());
    }
    return static_cast<int>(most / 4);
  }
};

std::vector<CompiledKernel> ReadKernels(const std::string& path) {
  std::ifstream file(path);
  std::vector<CompiledKernel> kernels;
  int architecture = 0;
  CompiledKernel* kernel = nullptr;
  for (std::string line; std::getline(file, line);) {
    if (const size_t end = line.find(';'); end != std::string::npos) {
      const size_t begin = line.find("*/") + 2;
      kernel->code.push_back(Parse(line.substr(begin, end - begin)));
    } else if (line.starts_with("arch = sm_")) {
      architecture = std::stoi(line.substr(line.find('_') + 1));
    } else if (StrContains(line, " REG:")) {
      kernel->resources = line;
    } else if (StrContains(line, "Function")) {
      const std::vector<std::string> words =
          absl::StrSplit(line, absl::ByAnyChar(" \t:"), absl::SkipEmpty());
      const auto found =
          std::ranges::find_if(kernels, [&](const CompiledKernel& other) {
            return other.architecture == architecture && other.name == words[1];
          });
      kernel = found != kernels.end()
                   ? &*found
                   : &kernels.emplace_back(architecture, words[1]);
    }
  }
  return kernels;
}

const std::vector<CompiledKernel>& BuiltKernels() {
  static const std::vector kernels = ReadKernels("tests/cuda/other.sass");
  return kernels;
}

// Local memory is where spills go. Atomics would make runs differ.
void CheckNoSpillsOrAtomics(const CompiledKernel& kernel) {
  REQUIRE(!kernel.code.empty());
  for (const char* op : {"LDL", "STL", "ATOM", "RED.", "REDG"}) {
    CAPTURE(op);
    CHECK_FALSE(kernel.Has(op));
  }
  CHECK(StrContains(kernel.resources, "STACK:0 "));
}

// An H100's 3 TB/s, for a latency of 700 ns, is 16 KiB on each of its 132
// multiprocessors. A kernel needs more, as it is not always waiting.
void CheckStreams(const CompiledKernel& kernel, int loads, bool stores) {
  CAPTURE(kernel.architecture, kernel.name, kernel.resources);
  CHECK(kernel.LoadsInFlight() >= loads);
  CHECK(kernel.LoadsInFlight() * kernel.ResidentThreads() * 16 >= 24 << 10);
  if (stores) CHECK(kernel.Has("STG.E.128"));
  CheckNoSpillsOrAtomics(kernel);
}

TEST_CASE("memory-bound kernels have several 16-byte loads in flight") {
  struct Family {
    const char* name;  // A part of its kernels' names.
    int kernels;       // One for each type, or pair of types.
    int loads;
    bool stores = true;  // A reduction's are too few to matter.
  };
  const int architecture = GENERATE(80, 90);
  for (const Family& family :
       std::vector<Family>{{"UnaryMap", 3, 2},
                           {"CastMap", 5, 2},
                           {"DropoutMap", 3, 2},
                           {"BindWholeBinary", 3, 4},
                           {"BindWordsI5uint4", 1, 1},
                           {"BindHeldNormI", 3, 4},
                           {"BindHeldNormGradI", 3, 4},
                           {"BindHeldNormGradSums", 3, 4},
                           {"BindSoftmaxOf", 3, 16},
                           {"CrossEntropy", 3, 16},
                           {"BindWholeEmbedding", 3, 4},
                           {"BindSpanSums", 3, 4},
                           {"BindRopeOf", 3, 4},
                           {"BindJoinedRopeOf", 3, 4},
                           {"BindGateOf", 3, 2},
                           {"BindGateGradOf", 3, 3},
                           {"BindAddBiasOf", 3, 2},
                           {"BindConvOf", 3, 4},
                           {"BindConvPartsOf", 3, 8},
                           {"GeluGradTerm", 3, 4},
                           {"PackTerm", 6, 4, false},
                           {"RunTerm", 6, 4, false},
                           {"NormWeightTerm", 3, 4, false},
                           {"SquaresTerm", 1, 4, false}}) {
    CAPTURE(family.name);
    int found = 0;
    for (const CompiledKernel& kernel : BuiltKernels()) {
      if (kernel.architecture != architecture ||
          !StrContains(kernel.name, family.name) ||
          StrContains(kernel.name, "AnyPacks")) {
        continue;
      }
      CheckStreams(kernel, family.loads, family.stores);
      ++found;
    }
    CHECK(found == family.kernels);
  }
}

TEST_CASE("no other kernel spills or has atomics") {
  for (const CompiledKernel& kernel : BuiltKernels()) {
    // These two index a small array, which puts it in local memory.
    if (StrContains(kernel.name, "BindRotaryTable") ||
        StrContains(kernel.name, "BindCachedAttention")) {
      continue;
    }
    CAPTURE(kernel.architecture, kernel.name);
    CheckNoSpillsOrAtomics(kernel);
  }
}

TEST_CASE("a chain has the loads of all its operands in flight") {
  const int architecture = GENERATE(80, 90);
  const Chain swiglu_grad{{1, 1, 1},
                          {{"silu", DType::kBF16, {1}},
                           {"mul", DType::kBF16, {0, 2}},
                           {"mul", DType::kBF16, {0, 3}},
                           {"silu_grad", DType::kBF16, {4, 1}}},
                          {6, 5}};
  const testing::Scratch folder;
  const std::string image = folder.Write(
      "chain.cubin",
      testing::Must(jit::Compile(
          jit::SourceOf(swiglu_grad,
                        std::vector<TensorType>(3, {DType::kBF16, {64}}), 64),
          architecture, jit::DiskCache({}))));
  const std::string command = absl::StrCat(
      "NVDISASM_PATH=$(dirname $NVDISASM) $CUOBJDUMP --dump-resource-usage "
      "--dump-sass '",
      image, "' >'", folder / "chain.sass", "'");
  // NOLINTNEXTLINE(bugprone-command-processor): the command is our own.
  REQUIRE(std::system(command.c_str()) == 0);
  const std::vector kernels = ReadKernels(folder / "chain.sass");
  REQUIRE(kernels.size() == 1);
  CheckStreams(kernels[0], /*loads=*/3, /*stores=*/true);
}

}  // namespace
}  // namespace shardwright::cuda
