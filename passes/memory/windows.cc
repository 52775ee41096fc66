#include "shardwright/passes/memory/windows.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <vector>

#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// Copies are given this many times their predicted duration. Disks and host
// links vary more than a device does, and the window bounds what it costs.
constexpr double kMargin = 2;

// Copies of one stream with no work between them.
struct Batch {
  std::vector<int> positions;
  int64_t bytes = 0;
};

using Batches = std::vector<Batch>;

std::map<StreamId, Batches> FindBatches(const Graph& graph) {
  std::map<StreamId, Batches> found;
  // The position of the latest node that does work and is no copy.
  int work = -1;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (node.op->kind == OpKind::kFree) continue;
    if (node.op->kind != OpKind::kMove) {
      work = position;
    } else if (node.metadata.stream == Route::Of(node.attributes).stream()) {
      Batches& batches = found[node.metadata.stream];
      if (batches.empty() || batches.back().positions.back() < work) {
        batches.emplace_back();
      }
      batches.back().positions.push_back(position);
      batches.back().bytes += graph.type(node.outputs[0]).bytes();
    }
  }
  return found;
}

// The last position that `clock` reaches by `time`.
int PositionAt(const std::vector<double>& clock, double time) {
  const auto after = std::ranges::upper_bound(clock, time) - clock.begin();
  return std::clamp(static_cast<int>(after) - 1, 0,
                    static_cast<int>(clock.size()) - 2);
}

class Widener {
 public:
  Widener(const Graph& graph, const CostModel& costs, int64_t window,
          Liveness& liveness)
      : graph_(graph),
        costs_(costs),
        window_(window),
        liveness_(liveness),
        used_(liveness.buffers),
        clock_(ComputeClock(graph, costs)),
        middle_(SectionBegin(graph, Section::kMiddle)),
        last_(SectionBegin(graph, Section::kLast)) {}

  void Run(const std::map<StreamId, Batches>& streams) {
    FollowStreams();
    for (const auto& [stream, batches] : streams) {
      Lead(batches);
      Lag(batches);
    }
    HoldWorkspaces();
    for (size_t buffer = 0; buffer < used_.size(); ++buffer) {
      WrapAround(used_[buffer], liveness_.buffers[buffer]);
    }
  }

 private:
  const Node& NodeAt(int position) const { return graph_.nodes()[position]; }
  int BufferOf(ValueId value) const { return liveness_.places[value].buffer; }
  double Seconds(const Node& node) const {
    return kMargin * costs_.Seconds(graph_, node);
  }

  // Finds when the other streams are done with each buffer. What the device
  // fetches is taken to arrive in time.
  void FollowStreams() {
    std::vector<double> ready(graph_.value_count());
    std::array<double, kStreamCount> streams{};
    busy_.resize(used_.size());
    gathered_.resize(used_.size());
    double stalled = 0;
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = NodeAt(position);
      now_.push_back(clock_[position] + stalled);
      double end = now_.back();
      for (const ValueId input : node.inputs) end = std::max(end, ready[input]);
      const bool fetches = node.Is(OpCode::kMove) &&
                           Route::Of(node.attributes).to == Tier::kDevice;
      if (node.op->kind == OpKind::kFree) {
        // A free op takes no time on any stream.
      } else if (fetches) {
        end = now_.back();
      } else if (node.metadata.stream == StreamId::kCompute) {
        stalled += end - now_.back();
      } else {
        double& tail = streams[static_cast<int>(node.metadata.stream)];
        end = tail = std::max(end, tail) + Seconds(node);
        NoteBusy(node, end);
      }
      for (const ValueId output : node.outputs) ready[output] = end;
    }
    now_.push_back(clock_.back() + stalled);
  }

  void NoteBusy(const Node& node, double end) {
    for (const ValueId input : node.inputs) {
      const int buffer = BufferOf(input);
      if (buffer == Liveness::kNone) continue;
      busy_[buffer] = std::max(busy_[buffer], end);
      if (node.metadata.stream == StreamId::kGather) gathered_[buffer] = true;
    }
  }

  // Reserves time on the stream, backwards from each copy's reader.
  void Lead(const Batches& batches) {
    double start = clock_.back();
    for (auto batch = batches.rbegin(); batch != batches.rend(); ++batch) {
      const auto full = BeyondWindow(batch + 1, batches.rend());
      const int earliest = full == batches.rend() ? 0 : full->positions.front();
      for (const int position : batch->positions | std::views::reverse) {
        const Node& node = NodeAt(position);
        start = std::min(start, clock_[position]) - Seconds(node);
        const int buffer = BufferOf(node.outputs[0]);
        if (buffer == Liveness::kNone) continue;
        int& first = liveness_.buffers[buffer].first;
        first = std::min(first, std::max({PositionAt(clock_, start), earliest,
                                          MadeAt(node.inputs.back())}));
      }
    }
  }

  // Where a value gets its contents. State has them from the start.
  int MadeAt(ValueId value) const {
    const Node& node = graph_.producer(value);
    if (node.aliasing() == Aliasing::kView) return MadeAt(node.inputs[0]);
    return node.Is(OpCode::kState) ? 0 : graph_.position(value);
  }

  void Lag(const Batches& batches) {
    for (const Batch& batch : batches) {
      for (const int position : batch.positions) {
        const Node& node = NodeAt(position);
        Hold(BufferOf(node.inputs.back()), batches);
        Hold(BufferOf(node.outputs[0]), batches);
      }
    }
  }

  void Hold(int buffer, const Batches& batches) {
    if (buffer == Liveness::kNone) return;
    const int used = used_[buffer].last;
    int until = PositionAt(now_, busy_[buffer]);
    const auto full = BeyondWindow(
        std::ranges::upper_bound(
            batches, used, {},
            [](const Batch& batch) { return batch.positions.front(); }),
        batches.end());
    // The gathers have a window of their own.
    if (full != batches.end() && !gathered_[buffer]) {
      until = std::min(until, full->positions.back());
    }
    int& last = liveness_.buffers[buffer].last;
    last = std::max(last, until);
  }

  // The first batch that takes the bytes from `batch` on above the window.
  template <typename Iterator>
  Iterator BeyondWindow(Iterator batch, const Iterator& end) const {
    for (int64_t bytes = 0; batch != end; ++batch) {
      bytes += batch->bytes;
      if (bytes > window_) break;
    }
    return batch;
  }

  // A kernel on another stream is not over any sooner than its operands are.
  void HoldWorkspaces() {
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = NodeAt(position);
      const int workspace = liveness_.workspaces[position];
      if (workspace == Liveness::kNone ||
          node.metadata.stream == StreamId::kCompute) {
        continue;
      }
      const int operand = BufferOf(node.inputs.back());
      if (operand == Liveness::kNone) continue;
      liveness_.buffers[workspace].last = liveness_.buffers[operand].last;
    }
  }

  // What reaches out of the middle section at one end comes back in at the
  // other, in all replays but one.
  void WrapAround(const Lifetime& used, Lifetime& wide) const {
    if (wide.gap || used.first < middle_ || used.last >= last_) return;
    if (wide.first < middle_) {
      const double lead = clock_[middle_] - clock_[wide.first];
      const int again = PositionAt(clock_, clock_[last_] - lead);
      if (wide.last >= again || again >= last_) return;
      wide.gap = {wide.last, again};
      wide.last = last_ - 1;
    } else if (wide.last >= last_) {
      const double lag = clock_[wide.last] - clock_[last_];
      const int again = PositionAt(clock_, clock_[middle_] + lag);
      if (again >= wide.first) return;
      wide.gap = {again, wide.first};
      wide.first = middle_;
    }
  }

  const Graph& graph_;
  const CostModel& costs_;
  int64_t window_;
  Liveness& liveness_;
  std::vector<Lifetime> used_;  // The lifetimes as they were.
  // By position: the compute stream's time without waits, and with them.
  std::vector<double> clock_;
  std::vector<double> now_;
  // By buffer.
  std::vector<double> busy_;
  std::vector<bool> gathered_;
  // Where those sections begin. They are equal if there is no middle.
  int middle_;
  int last_;
};

}  // namespace

void OpenWindows(const Graph& graph, const CostModel& costs, int64_t window,
                 Liveness& liveness) {
  if (window == 0) return;
  const std::map<StreamId, Batches> streams = FindBatches(graph);
  if (!streams.empty()) Widener(graph, costs, window, liveness).Run(streams);
}

}  // namespace shardwright
