// Meshes with a GPU for each rank, so that every group is one of NCCL's.

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/tests/mesh/meshes.h"
#include "shardwright/tests/rig/rig.h"

namespace shardwright::testing {
namespace {

parity::Layout OnGpus(parity::Layout layout) {
  rig::Configure({.gpus = layout.ranks});
  layout.device = DeviceKind::kCuda;
  return layout;
}

TEST_CASE("each axis by itself follows PyTorch through NCCL") {
  parity::Layout layout{.ranks = 4, .stage = 3, .micro = 6};
  layout.degrees.*GENERATE(&Degrees::replicate, &Degrees::expert,
                           &Degrees::context, &Degrees::tensor) = 2;
  CheckEveryModel(OnGpus(layout));
}

TEST_CASE("mixtures of axes follow PyTorch through NCCL") {
  CheckEveryModel(OnGpus(RandomLayout(8, GENERATE(30U, 31U))));
}

TEST_CASE("a mesh on tensor cores strays no further than PyTorch does") {
  parity::Check(kMeshStacked,
                OnGpus({.compute = DType::kBF16,
                        .ranks = 8,
                        .stage = 3,
                        .micro = 6,
                        .degrees = {.expert = 2, .context = 2, .tensor = 2}}));
}

}  // namespace
}  // namespace shardwright::testing
