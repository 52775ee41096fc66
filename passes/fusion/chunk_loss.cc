// A loss is mostly summed with weights that are known beforehand, so its
// gradient can be taken before the loss is. The head then moves to the start of
// the backward pass, and what reads the loss follows it there.
//
// In a preference loss, the weights depend on the losses themselves. Such a
// head runs twice: once for the losses, and again for the gradients.

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/fusion/head.h"

namespace shardwright {
namespace {

// Each chunk reads the weight twice and adds to its gradient. With this many
// rows, that is about a tenth of the arithmetic's time, and hides behind it.
int64_t ChunkRows(DeviceKind device) {
  return device == DeviceKind::kCuda ? 4096 : 256;
}
// This limit bounds the size of the program.
constexpr int64_t kMaxChunks = 32;

// cuBLASLt's fast kernels need rows of whole 16-byte words. The padding goes on
// to a whole tile.
int64_t ColumnsOf(const Graph& graph, const Head& head, DeviceKind device) {
  constexpr int64_t kTile = 64;
  const TensorType& logits = graph.type(head.logits->outputs[0]);
  const int64_t classes = logits.dim(1);
  const bool pads = device == DeviceKind::kCuda && IsNarrow(logits.dtype) &&
                    classes % 8 != 0 && classes > kTile &&
                    head.logits->attributes.Bool("transpose_b");
  return pads ? RoundUp(classes, kTile) : classes;
}

class LossChunker {
 public:
  LossChunker(Graph& graph, DeviceKind device, int64_t rows)
      : graph_(graph), device_(device), rows_(rows), fuser_(graph) {}

  absl::StatusOr<bool> Run() {
    for (int position = 0; position < graph_.node_count(); ++position) {
      const std::optional<Head> head = Head::Find(graph_, fuser_, position);
      if (head && Gains(*head)) heads_.emplace(head->anchor, *head);
    }
    while (const std::optional<int> anchor = Schedule()) Split(*anchor);
    if (heads_.empty()) return false;

    std::multimap<int, Node> waiting;  // By anchor, in order.
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      if (const auto found = heads_.find(position); found != heads_.end()) {
        const Head& head = found->second;
        EmitInChunks(graph_, head, ChunkOf(head),
                     ColumnsOf(graph_, head, device_), fuser_);
        for (auto [it, end] = waiting.equal_range(position); it != end; ++it) {
          it->second.metadata.phase = node.metadata.phase;
          fuser_.Copy(it->second);
        }
      } else if (in_head_[position]) {
        continue;
      } else if (const int ready = ReadyAt(node.inputs); ready > position) {
        waiting.emplace(ready, node);
      } else {
        fuser_.Copy(node);
      }
    }
    return fuser_.Finish();
  }

 private:
  int64_t RowsOf(const Head& head) const {
    return graph_.type(head.logits->outputs[0]).dim(0);
  }

  // Equal chunks, on multiples of 8 rows so that they stay aligned.
  int64_t ChunkOf(const Head& head) const {
    const int64_t rows = RowsOf(head);
    const int64_t chunks = std::min(CeilDiv(rows, rows_), kMaxChunks);
    return RoundUp(CeilDiv(rows, chunks), 8);
  }

  bool Gains(const Head& head) const {
    return head.dlogits != nullptr || ChunkOf(head) < RowsOf(head) ||
           ColumnsOf(graph_, head, device_) !=
               graph_.type(head.logits->outputs[0]).dim(1);
  }

  // Lets the loss of a head stay where it is.
  void Split(int anchor) {
    auto [forward, backward] = heads_.extract(anchor).mapped().Split();
    if (!Gains(forward)) return;
    heads_.emplace(forward.anchor, forward);
    heads_.emplace(backward.anchor, backward);
  }

  int ReadyAt(std::span<const ValueId> values) const {
    int ready = 0;
    for (const ValueId value : values) ready = std::max(ready, waits_[value]);
    return ready;
  }

  // Finds the anchor that each value waits for. Returns that of a head whose
  // loss would come too late for itself or for an earlier head, if any would.
  std::optional<int> Schedule() {
    in_head_.assign(graph_.node_count(), false);
    waits_.assign(graph_.value_count(), 0);
    for (const auto& [anchor, head] : heads_) {
      for (const int position : head.positions) in_head_[position] = true;
      for (const ValueId result : head.Results()) waits_[result] = anchor;
    }
    for (int position = 0; position < graph_.node_count(); ++position) {
      if (in_head_[position]) continue;
      const Node& node = graph_.nodes()[position];
      const int ready = ReadyAt(node.inputs);
      for (const ValueId output : node.outputs) waits_[output] = ready;
    }
    for (const auto& [anchor, head] : heads_) {
      if (const int ready = ReadyAt(head.Operands()); ready >= anchor)
        return ready;
    }
    return std::nullopt;
  }

  const Graph& graph_;
  DeviceKind device_;
  int64_t rows_;
  Fuser fuser_;
  std::map<int, Head> heads_;  // By anchor.
  std::vector<bool> in_head_;  // By position.
  std::vector<int> waits_;     // By value.
};

}  // namespace

Pass ChunkLoss(std::optional<int64_t> rows) {
  return {"chunk_loss",
          [rows](Graph& graph, const PassContext& context) {
            const DeviceKind device = context.target.device;
            return LossChunker(graph, device, rows.value_or(ChunkRows(device)))
                .Run();
          },
          /*optional=*/true};
}

}  // namespace shardwright
