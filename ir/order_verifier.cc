#include "shardwright/ir/order_verifier.h"

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/collectives.h"

namespace shardwright {
namespace {

// The collectives that each rank has yet to finish, in launch order.
using Queues = std::map<int, std::deque<const Instruction*>>;

std::string Label(const Instruction& instruction) {
  return absl::StrCat(Describe(instruction.op->name, instruction.metadata),
                      " over ", Name(GroupOf(instruction.attributes)));
}

absl::Status CheckFitsGroup(const Mesh& mesh, const Instruction& instruction) {
  const int size = mesh.Size(GroupOf(instruction.attributes));
  const CollectiveKind kind = KindOf(*instruction.op);
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    const auto [shard, whole] =
        std::minmax({instruction.inputs[i].type.elements(),
                     instruction.outputs[i].type.elements()});
    if (kind == CollectiveKind::kAllReduce ||
        (kind == CollectiveKind::kAllToAll ? whole % size == 0
                                           : whole == shard * size))
      continue;
    return Internal(Label(instruction), ": it does not fit ", size, " ranks");
  }
  return absl::OkStatus();
}

bool AreSameCollective(const Instruction& a, const Instruction& b) {
  return &a == &b ||
         (a.op == b.op && a.attributes == b.attributes &&
          std::ranges::equal(a.inputs, b.inputs, {}, &Slot::type, &Slot::type));
}

// Finishes a rank's oldest collective, if all its members have come to it.
bool FinishOldest(const Mesh& mesh, int rank, Queues& queues) {
  const Instruction& oldest = *queues[rank].front();
  const RankGroup group = GroupOf(oldest.attributes);
  const int first = mesh.Member(group, rank, 0);
  std::vector<std::deque<const Instruction*>*> members;
  for (auto& [other, queue] : queues) {
    if (mesh.Member(group, other, 0) != first) continue;
    if (queue.empty() || !AreSameCollective(oldest, *queue.front()))
      return false;
    members.push_back(&queue);
  }
  for (auto* queue : members) queue->pop_front();
  return true;
}

}  // namespace

absl::Status VerifyCollectiveOrder(
    const Mesh& mesh, absl::FunctionRef<const Program&(int rank)> program_of) {
  Queues queues;
  for (int rank = 0; rank < mesh.ranks; ++rank) {
    if (std::ranges::any_of(kMeshAxes, [&](MeshAxis axis) {
          return mesh.IndexIn({axis}, rank) > 1;
        }))
      continue;
    std::deque<const Instruction*>& queue = queues[rank];
    // A section that is replayed ends with nothing left over, so once will do.
    for (const Instruction& instruction : program_of(rank).instructions) {
      if (instruction.op->kind != OpKind::kCollective) continue;
      SW_RETURN_IF_ERROR(CheckFitsGroup(mesh, instruction));
      queue.push_back(&instruction);
    }
  }
  for (bool moved = true; moved;) {
    moved = false;
    for (const auto& [rank, queue] : queues) {
      while (!queue.empty() && FinishOldest(mesh, rank, queues)) moved = true;
    }
  }
  for (const auto& [rank, queue] : queues) {
    if (queue.empty()) continue;
    return Internal("rank ", rank, " would wait for ever at ",
                    Label(*queue.front()));
  }
  return absl::OkStatus();
}

}  // namespace shardwright
