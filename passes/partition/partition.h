// Turns a model's forward graph into one rank's, on a mesh. It runs before
// autograd, and knows the model only by its ops' axis rules.
//
// The context axis splits tokens, and attention's heads. The tensor axis does
// that too, and splits each pair of layers whose width it can follow from one
// to the other. The expert axis splits the experts. Whatever cannot be split is
// computed whole by every rank of the axis.
//
// The ranks' losses add up to the model's. So the gradient of a weight is the
// sum over the ranks that hold it, as it is with no mesh.

#ifndef SHARDWRIGHT_PASSES_PARTITION_PARTITION_H_
#define SHARDWRIGHT_PASSES_PARTITION_PARTITION_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/passes/pass.h"

namespace shardwright {

// A parameter of the model that a mesh splits.
struct SplitParameter {
  WeightSplit split;
  // The graph's parameter that stands for it. That is itself, unless the parts
  // are separate parameters: the first then stands for each rank's own.
  std::string stored_as;
  int part = 0;  // Which of those separate parts it is.

  bool operator==(const SplitParameter&) const = default;
};
using SplitParameters = std::map<std::string, SplitParameter, std::less<>>;

struct Partitioning {
  SplitParameters parameters;
  // What an axis leaves whole, and why.
  std::vector<std::string> notes;
};

// A program that shares another's state passes that one's parameters as
// `pinned`, and gets them split in the same way.
absl::StatusOr<Partitioning> Partition(Graph& graph, const Mesh& mesh,
                                       const SplitParameters* pinned = nullptr);

// What the degrees must divide. Each is the greatest common divisor over the
// model's layers, or 0 if it has none of the kind.
struct PartitionLimits {
  static PartitionLimits Of(const Graph& graph);

  int64_t heads = 0;
  int64_t experts = 0;
};

// Lowers each embedding and cross-entropy whose vocabulary is split to kernels
// on the rank's own share. The loss exchanges one number for each token.
Pass SplitVocabulary();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PARTITION_PARTITION_H_
