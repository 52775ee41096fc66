// Runs on meshes that must match PyTorch, for every kind of communicator.

#ifndef SHARDWRIGHT_TESTS_MESH_MESHES_H_
#define SHARDWRIGHT_TESTS_MESH_MESHES_H_

#include <cstdint>
#include <vector>

#include "shardwright/ir/mesh.h"
#include "shardwright/tests/parity/parity.h"

namespace shardwright::testing {

// From tests/parity/make_mesh.py.
inline constexpr parity::Case kMeshDense = {"mesh_dense", "sgd"};
inline constexpr parity::Case kMeshStacked = {"mesh_qwen3_moe", "sgd"};
inline constexpr parity::Case kMeshSeparate = {"mesh_mixtral", "sgd"};

// Draws a mesh of a power of two ranks, with a stage, a micro-batch and so on.
// Its expert degree is at most 4.
parity::Layout RandomLayout(int ranks, uint32_t seed);

// Trains a model of the tests' own, which has no experts, as parity::Check
// does. It also checks that each axis moved the bytes that were planned.
void CheckEncoder(const parity::Layout& layout);

// Checks each model that can take the layout's mesh.
void CheckEveryModel(const parity::Layout& layout);

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_MESH_MESHES_H_
