#ifndef SHARDWRIGHT_PASSES_FUSION_HEAD_H_
#define SHARDWRIGHT_PASSES_FUSION_HEAD_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/ir/graph.h"
#include "shardwright/passes/fusion/fuser.h"

namespace shardwright {

// An output head with its cross-entropy, and all else that reads the logits or
// their gradient.
struct Head {
  // Finds the head of the `cross_entropy` at a position. There is none if any
  // other node reads the logits or their gradient.
  static std::optional<Head> Find(const Graph& graph, const Fuser& fuser,
                                  int position);

  // The values that the head reads, and those of its values that other nodes
  // may read.
  ValueList Operands() const;
  ValueList Results() const;

  // Parts a head with gradients into one that gives only the loss, where the
  // loss stood, and one that makes the logits again to give only the gradients.
  std::pair<Head, Head> Split() const;

  const Node* logits = nullptr;  // states [rows, width] x weight, plus a bias.
  const Node* cap = nullptr;     // Null if the logits have no soft_cap.
  const Node* loss = nullptr;
  // Each of these is null if its gradient is not taken.
  const Node* dlogits = nullptr;  // Of the logits that the loss reads.
  const Node* dcap = nullptr;
  const Node* dstates = nullptr;
  const Node* dweight = nullptr;
  const Node* dbias = nullptr;

  bool gives_loss = true;

  // The positions of the nodes that the head replaces, in the order above.
  std::vector<int> positions;
  int anchor = 0;  // The position of dlogits, or else of the loss.
};

// Emits nodes that give the head's results from `chunk` rows at a time. Each
// row of logits is `columns` long, which may be more than there are classes if
// the weight has a row for each.
void EmitInChunks(const Graph& graph, const Head& head, int64_t chunk,
                  int64_t columns, Fuser& fuser);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_FUSION_HEAD_H_
