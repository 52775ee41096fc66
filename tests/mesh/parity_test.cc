#include <cstdlib>
#include <filesystem>
#include <string>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/tests/app/cli/subprocess.h"
#include "shardwright/tests/mesh/meshes.h"

namespace shardwright::testing {
namespace {

TEST_CASE("each axis by itself follows PyTorch", "[parity]") {
  const auto axis = GENERATE(&Degrees::replicate, &Degrees::expert,
                             &Degrees::context, &Degrees::tensor);
  parity::Layout layout{.ranks = 4, .stage = 3, .micro = 1};
  layout.degrees.*axis = GENERATE(2, 4);
  layout.micro = layout.degrees.*axis == 2 ? 3 : 1;
  CheckEveryModel(layout);
}

TEST_CASE("mixtures of axes follow PyTorch", "[parity]") {
  for (uint32_t seed = 0; seed < 6; ++seed)
    CheckEveryModel(RandomLayout(seed % 2 == 0 ? 8 : 4, seed));
  // The ranks outnumber the key heads, and then split the query heads fully.
  parity::Check(kMeshDense, {.ranks = 8,
                             .stage = 1,
                             .micro = 2,
                             .degrees = {.context = 2, .tensor = 4}});
}

TEST_CASE("a mesh in 16 bits strays no further than PyTorch does", "[parity]") {
  for (const parity::Case& test : {kMeshDense, kMeshStacked}) {
    const int experts = test.model == kMeshDense.model ? 1 : 2;
    parity::Check(test,
                  {.compute = DType::kBF16,
                   .ranks = 4 * experts,
                   .stage = 3,
                   .micro = 3,
                   .degrees = {.expert = experts, .context = 2, .tensor = 2}});
  }
  parity::Check(kMeshDense, {.compute = DType::kF16,
                             .ranks = 4,
                             .stage = 2,
                             .micro = 3,
                             .degrees = {.replicate = 2, .tensor = 2}});
}

TEST_CASE("each family follows PyTorch with its tokens split", "[parity]") {
  for (const parity::Case& test : parity::kFamilies) {
    const int ranks = test.model == "gpt2" ? 3 : 2;
    parity::Check(test, {.ranks = ranks,
                         .stage = 3,
                         .micro = 5,
                         .degrees = {.context = ranks}});
    parity::Check(
        test,
        {.ranks = ranks, .stage = 3, .micro = 5, .degrees = {.tensor = ranks}});
  }
}

TEST_CASE("each family with experts follows PyTorch with those split",
          "[parity]") {
  for (const char* model : {"gemma4_moe", "gpt_oss", "qwen3_5_moe"}) {
    parity::Check({model, "sgd"},
                  {.ranks = 2, .stage = 3, .degrees = {.expert = 2}});
  }
}

TEST_CASE("adapters, 4 bits, Muon and slices follow their references on a mesh",
          "[parity]") {
  // That Llama has 9 heads, and those mixtures have 5 experts.
  const auto& [llama, gpt2, mixtral] = parity::kAdapters;
  for (const parity::Case& test :
       {llama, gpt2, parity::kQuantized[0], parity::kMuon[0]}) {
    parity::Check(
        test, {.ranks = 6, .stage = 3, .micro = 3, .degrees = {.tensor = 3}});
    parity::Check(test, {.ranks = 6,
                         .stage = 1,
                         .micro = 4,
                         .frugal = true,
                         .degrees = {.replicate = 2, .context = 3}});
  }
  parity::Check(parity::kMuon[0],
                {.ranks = 3, .stage = 0, .degrees = {.tensor = 3}});
  for (const parity::Case& test : {mixtral, parity::kMuon[1]})
    parity::Check(
        test, {.ranks = 5, .stage = 3, .micro = 1, .degrees = {.expert = 5}});
  parity::Check(
      {"gpt2", "sgd"},
      {.ranks = 3, .stage = 3, .sliced = true, .degrees = {.context = 3}});
}

// The next test starts this one, in a process for each rank.
TEST_CASE("one process of a mesh", "[.]") {
  const int ranks = std::stoi(std::getenv("PMI_SIZE"));
  if (ranks == 8) {
    CheckEveryModel({.ranks = 8,
                     .stage = 3,
                     .micro = 2,
                     .degrees = {.replicate = 2, .expert = 2, .tensor = 2}});
    return CheckEveryModel(RandomLayout(8, 20));
  }
  for (const Degrees& degrees :
       {Degrees{.replicate = 2}, {.expert = 4}, {.context = 4}, {.tensor = 2}})
    CheckEveryModel({.ranks = 4, .stage = 3, .micro = 3, .degrees = degrees});
}

TEST_CASE("meshes of MPI's processes follow PyTorch", "[mpi]") {
  const char* mpiexec = std::getenv("MPIEXEC");
  if (mpiexec == nullptr || *mpiexec == 0) SKIP("this build has no MPI");
  // Bazel's variables would have each process shard the tests, and report.
  const Outcome outcome =
      RunProgram(mpiexec,
                 {"-iface", "lo", "-hosts", "127.0.0.1", "-n",
                  GENERATE("4", "8"), "env", "-u", "TEST_TOTAL_SHARDS", "-u",
                  "XML_OUTPUT_FILE", "-u", "TEST_PREMATURE_EXIT_FILE",
                  std::filesystem::read_symlink("/proc/self/exe"),
                  "one process of a mesh", "--abort"},
                 {.folder = ".", .environment = {{"UCX_TLS", "self,sm"}}});
  INFO(outcome.out << outcome.err);
  CHECK(outcome.status == 0);
  CHECK(outcome.out.find("All tests passed") != std::string::npos);
}

}  // namespace
}  // namespace shardwright::testing
