// What the passes that group and move collectives share.

#ifndef SHARDWRIGHT_PASSES_SCHEDULE_TRANSFERS_H_
#define SHARDWRIGHT_PASSES_SCHEDULE_TRANSFERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {

// Transfers are scheduled as this much slower than the cost model says, so that
// a small error in it holds some memory a little longer, and costs no time.
inline constexpr double kTransferMargin = 1.25;

// A gather or a reduction of a micro-step.
struct Collective {
  int position = 0;
  Section section = Section::kFirst;
  bool forward = true;
  int64_t bytes = 0;  // The size of its whole tensors.
  RankGroup group;

  bool InSamePassAs(const Collective& other) const {
    return section == other.section && forward == other.forward;
  }
};

// These list the collectives in launch order, without those of activations, of
// the update's scalars and of the scales of fp8 weights.
std::vector<Collective> FindGathers(const Graph& graph);
std::vector<Collective> FindReductions(const Graph& graph);
// A reduction between replicas reads the result of another, so the two kinds
// are put into buckets one after the other.
std::vector<Collective> FindReductions(const Graph& graph,
                                       bool between_replicas);

// The `state` node that a gather's operand comes from, or null.
const Node* StateOf(const Graph& graph, ValueId operand);

// The operands that a node on the reduce stream needs left alone while it runs.
// What it overwrites is not among them, as that lives on as its result.
std::vector<ValueId> BuffersOf(const Node& node);

// Positions of collectives of one op, to be launched as one.
using Bucket = std::vector<int>;

// Splits collectives into buckets. `starts(bucket_bytes, previous, next)` says
// whether `next` must start a new one. So does another op or another pass.
// Each group of ranks fills buckets of its own.
std::vector<Bucket> MakeBuckets(
    const Graph& graph, const std::vector<Collective>& collectives,
    const std::function<bool(int64_t, const Collective&, const Collective&)>&
        starts);

// Launches a bucket of gathers where its first gather stood, and a bucket of
// reductions where its last reduction stood.
absl::StatusOr<bool> MergeBuckets(Graph& graph,
                                  const std::vector<Bucket>& buckets);

// A rewriter that can emit nodes out of order.
class Mover {
 public:
  explicit Mover(Graph& graph)
      : graph_(graph), rewriter_(graph), emitted_(graph.node_count()) {}

  Rewriter& rewriter() { return rewriter_; }
  bool emitted(int position) const { return emitted_[position]; }

  // Each of these emits the nodes that are not emitted yet, after the nodes
  // that they read.
  void Emit(int position) { Emit(position, SectionAt(position)); }
  void Emit(int position, Section section);
  void EmitAsOne(const Bucket& bucket);

  Section SectionAt(int position) const {
    return graph_.nodes()[position].metadata.section;
  }

 private:
  const Graph& graph_;
  Rewriter rewriter_;
  std::vector<bool> emitted_;
};

// Maps a position to the nodes to launch just ahead of it, in order.
using Launches = std::multimap<int, int>;

// Moves nodes earlier within their sections.
absl::StatusOr<bool> MoveEarlier(Graph& graph, const Launches& launches);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_SCHEDULE_TRANSFERS_H_
