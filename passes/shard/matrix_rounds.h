// How the matrices of a MatrixRule are dealt to the ranks.
//
// All ranks run one program, so they work in rounds, and in a round each rank
// transforms equally many matrices of one shape. That balances the cost
// exactly, except that the last round of a shape may have places left over,
// which hold zeros.

#ifndef SHARDWRIGHT_PASSES_SHARD_MATRIX_ROUNDS_H_
#define SHARDWRIGHT_PASSES_SHARD_MATRIX_ROUNDS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "shardwright/ir/mesh.h"
#include "shardwright/ir/optimizer.h"
#include "shardwright/ir/type.h"
#include "shardwright/passes/costs.h"
#include "shardwright/passes/decisions.h"

namespace shardwright {

// The module of the nodes that exchange and transform whole matrices.
inline constexpr const char* kWholeMatricesModule = "$whole_matrices";

// A matrix, or a stack of them.
struct MatrixParameter {
  // `part` is the shape of a rank's part.
  static MatrixParameter Of(const Shape& part, const Decision& decision,
                            const Mesh& mesh);

  Shape shape;
  // Whether each rank of the group has a piece of it, and not a copy.
  bool sharded = false;
  // The ranks that it is dealt among.
  RankGroup group = RankGroup::World();
  // Empty, or how the tensor axis cuts through its matrices.
  WeightSplit split;

  auto operator<=>(const MatrixParameter&) const = default;
};

struct MatrixRound {
  enum class Exchange : uint8_t {
    // Each rank's shards are whole matrices: there is one rank, or the ranks
    // divide a stack.
    kNone,
    // The shards of each parameter go to its owner, and come back transformed.
    kAllToAll,
    // Each replica transforms its share of the matrices, and gathers the rest.
    kAllGather,
  };

  Exchange exchange = Exchange::kNone;
  MatrixParameter kind;  // What the parameters have in common.
  // Indices of parameters of one shape. The first go to rank 0.
  std::vector<size_t> parameters;
  int64_t matrices = 0;  // In those parameters.
  Shape batch;           // What each rank transforms: [count, rows, columns].
};

// Small matrices share a round, which saves launches and fills a GPU. The size
// of a round does not depend on a budget or an offload, so neither changes a
// bit of the result.
std::vector<MatrixRound> DealMatrices(
    const std::vector<MatrixParameter>& parameters, const Mesh& mesh);

// The time that a rank takes to transform its bf16 batch in each round.
std::vector<double> TransformSeconds(const std::vector<MatrixRound>& rounds,
                                     const MatrixRule& rule,
                                     const CostModel& costs);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_SHARD_MATRIX_ROUNDS_H_
