#include "shardwright/tests/mesh/meshes.h"

#include <array>
#include <random>

namespace shardwright::testing {

parity::Layout RandomLayout(int ranks, uint32_t seed) {
  std::mt19937 random(seed);
  const auto below = [&](int count) {
    return static_cast<int>(random() % count);
  };
  parity::Layout layout{.ranks = ranks,
                        .stage = below(4),
                        .micro = 1 + below(3),
                        .frugal = below(4) == 0,
                        .fuses = below(4) > 0,
                        .recomputes = below(2) == 0};
  int shard = 1;
  Degrees& d = layout.degrees;
  const std::array axes = {&d.replicate, &d.context, &d.tensor, &shard,
                           &d.expert};
  while (d.product() * shard < ranks) *axes[below(d.expert < 4 ? 5 : 4)] *= 2;
  return layout;
}

void CheckEveryModel(const parity::Layout& layout) {
  parity::Check(kMeshStacked, layout);
  parity::Check(kMeshSeparate, layout);
  // The expert axis shards a model that has no experts.
  parity::Layout dense = layout;
  dense.degrees.expert = 1;
  parity::Check(kMeshDense, dense);
  CheckEncoder(dense);
}

}  // namespace shardwright::testing
