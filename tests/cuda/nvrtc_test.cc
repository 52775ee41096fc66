// Generated kernels under the real NVRTC, which needs no GPU.

#include <filesystem>
#include <fstream>
#include <set>

#include "catch2/catch_test_macros.hpp"
#include "catch2/matchers/catch_matchers_string.hpp"
#include "shardwright/conformance/table.h"
#include "shardwright/ir/op.h"
#include "shardwright/kernels/cuda/jit/compiler.h"
#include "shardwright/kernels/cuda/jit/source.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::cuda::jit {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::Must;

const DiskCache kNoCache({});

std::string SwiGlu() {
  const Chain chain{
      {1, 1},
      {{"silu", DType::kBF16, {0}}, {"mul", DType::kBF16, {2, 1}}},
      {3}};
  return SourceOf(chain, Types(2, {DType::kBF16, {64}}), 64);
}

TEST_CASE("every chain of the op table compiles without a spill") {
  std::set<std::string> sources;
  std::set<std::string> ops;
  for (const conformance::Entry& entry : conformance::OpTable()) {
    if (entry.name != "chain") continue;
    for (const conformance::Case& test : entry.cases) {
      const Chain chain = Must(Chain::FromAttributes(test.attributes));
      for (const Chain::Step& step : chain.steps) ops.insert(step.op);
      Types operands;
      for (const conformance::Input& input : test.inputs) {
        operands.push_back(
            {input.dtype.value_or(entry.dtypes[0]), input.shape});
      }
      sources.insert(SourceOf(chain, operands, Elements(test.result.shape)));
    }
  }
  for (const OpDef& op : AllOps()) {
    CAPTURE(op.name);
    CHECK(ops.contains(op.name) == op.elementwise);
  }
  for (const std::string& source : sources) {
    CAPTURE(source);
    CHECK(Must(Compile(source, 90, kNoCache, Spills::kRefused))
              .starts_with("\177ELF"));
  }
}

TEST_CASE("the largest chain compiles without a spill") {
  Chain chain{.repeats = Shape(Chain::kMaxOperands, 1)};
  for (int i = 0; i < Chain::kMaxSteps; ++i) {
    const int value = Chain::kMaxOperands + i;
    chain.steps.push_back(
        {"div", DType::kF32, {value - 1, i % Chain::kMaxOperands}});
    chain.results.insert(chain.results.begin(), value);
  }
  Types operands(Chain::kMaxOperands, {DType::kF32, {64}});
  operands[0].shape = operands[1].shape = {8};
  for (const int architecture : {80, 90}) {
    CHECK(Compile(SourceOf(chain, operands, 64), architecture, kNoCache,
                  Spills::kRefused)
              .status() == absl::OkStatus());
  }
}

TEST_CASE("a spill is noticed, and stops no run") {
  const std::string source = R"(
    extern "C" __global__ void __launch_bounds__(1024, 2) f(volatile float* x) {
      float v[64];
      for (int i = 0; i < 64; ++i) v[i] = x[i];
      for (int i = 0; i < 64; ++i) x[i] = v[63 - i];
    })";
  CHECK_THAT(
      std::string(
          Compile(source, 90, kNoCache, Spills::kRefused).status().message()),
      ContainsSubstring("spilled"));
  CHECK(Compile(source, 90, kNoCache).ok());
}

TEST_CASE(
    "a GPU that NVRTC does not know gets PTX, which moves 16 bytes at a time") {
  CHECK_THAT(Must(Compile(SwiGlu(), 990, kNoCache)),
             ContainsSubstring(".target sm_80") &&
                 ContainsSubstring("ld.global.v4.") &&
                 ContainsSubstring("st.global.v4."));
}

TEST_CASE("NVRTC's built-in library comes from NVRTC's own folder") {
  const std::filesystem::path nvrtc = Must(LocateLibrary());
  std::ifstream maps("/proc/self/maps");
  CHECK_THAT(std::string(std::istreambuf_iterator<char>(maps), {}),
             ContainsSubstring(nvrtc.parent_path() / "libnvrtc-builtins.so"));
}

TEST_CASE("an error comes with the compiler's words") {
  CHECK_THAT(
      std::string(Compile("int x = y;", 90, kNoCache).status().message()),
      ContainsSubstring("\"y\" is undefined"));
}

TEST_CASE("a kernel is compiled once for each architecture") {
  const testing::Scratch folder;
  const DiskCache cache(folder / "kernels");
  const std::string image = Must(Compile(SwiGlu(), 90, cache));
  const std::string file = folder / ("kernels/" + folder.List("kernels").at(0));
  const auto written = std::filesystem::last_write_time(file);
  CHECK(Must(Compile(SwiGlu(), 90, cache)) == image);
  CHECK(std::filesystem::last_write_time(file) == written);
  CHECK(Must(Compile(SwiGlu(), 80, cache)) != image);
  CHECK(folder.List("kernels").size() == 2);
}

TEST_CASE("the cache gives back only what it was given") {
  const testing::Scratch folder;
  const DiskCache cache(folder.path());
  const std::string value("a\0\nb", 4);
  CHECK(!cache.Find("key"));
  cache.Keep("key", value);
  CHECK(cache.Find("key") == value);

  const std::string name = folder.List().at(0);
  const std::string whole = folder.Read(name);
  for (size_t i = 0; i < whole.size(); ++i) {
    folder.Write(name, whole.substr(0, i));
    CHECK(!cache.Find("key"));
    folder.Write(name, std::string(whole).replace(i, 1, "?"));
    CHECK(!cache.Find("key"));
  }
  // Another key whose file has the same name.
  cache.Keep("other", "value");
  for (const std::string& other : folder.List()) {
    if (other != name) folder.Write(name, folder.Read(other));
  }
  CHECK(!cache.Find("key"));

  const DiskCache blocked(folder / (name + "/below"));
  blocked.Keep("key", value);
  CHECK(!blocked.Find("key"));
}

}  // namespace
}  // namespace shardwright::cuda::jit
