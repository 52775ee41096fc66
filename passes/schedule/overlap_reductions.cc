#include <algorithm>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/schedule/schedule.h"
#include "shardwright/passes/schedule/transfers.h"

namespace shardwright {
namespace {

using Values = std::vector<ValueId>;

// When the buffers of reductions can be let go.
struct Holds {
  // The buffers to release just ahead of the node at each position.
  std::map<int, Values> released;
  // For the first and the middle section: what is still under way at its end,
  // and for how long.
  struct Overhang {
    Values buffers;
    double seconds = 0;
  };
  std::map<Section, Overhang> overhangs;
};

// Follows the link through the step. A buffer is held until its reduction ends,
// or until the window of later reductions is full.
class HoldFinder {
 public:
  HoldFinder(const Graph& graph, const PassContext& context,
             const std::vector<double>& clock)
      : graph_(graph), context_(context), clock_(clock) {}

  Holds Run() {
    const int update = SectionBegin(graph_, Section::kUpdate);
    if (update == 0) return {};
    const Section final = graph_.nodes()[update - 1].metadata.section;
    const int64_t window = context_.decisions.transfers().reduce_window;
    // A gradient that accumulated whole is in memory already.
    const int64_t final_window = window + DeferredBytes();
    for (int position = 0; position < update; ++position) {
      const Node& node = graph_.nodes()[position];
      const Section section = node.metadata.section;
      while (!flights_.empty() &&
             (flights_.front().end <= Now(position) ||
              launched_ - flights_.front().launched >
                  (section == final ? final_window : window))) {
        Land(position);
      }
      Launch(node, position);
      if (position + 1 == update) {
        while (!flights_.empty()) Land(update);
      } else if (graph_.nodes()[position + 1].metadata.section != section) {
        Overhang(section, position + 1);
      }
    }
    return std::move(holds_);
  }

 private:
  struct Flight {
    Values buffers;
    double end;
    int64_t launched;  // The bytes of this reduction and of all before it.
  };

  double Now(int position) const { return clock_[position] + stalled_; }

  int64_t DeferredBytes() const {
    int64_t bytes = 0;
    for (const Node& node : graph_.nodes()) {
      const auto state = AsState(node);
      if (!state || state->slot != kMasterSlot) continue;
      const auto decision = context_.decisions.Get(state->parameter);
      if (decision.ok() && decision->reduction == Reduction::kOnce) {
        bytes += graph_.type(node.outputs[0]).elements() * SizeOf(DType::kF32) *
                 context_.target.mesh().Size(decision->split.sharers());
      }
    }
    return bytes;
  }

  void Launch(const Node& node, int position) {
    const bool is_collective = node.op->kind == OpKind::kCollective &&
                               node.metadata.stream != StreamId::kCompute;
    if (is_collective) {
      link_ = std::max(link_, Now(position)) +
              (kTransferMargin * context_.costs.Seconds(graph_, node));
    }
    if (node.metadata.stream != StreamId::kReduce) return;
    // What the stream writes in place lives on anyway, under its new name.
    if (node.aliasing() == Aliasing::kOverwrites) {
      for (Flight& flight : flights_)
        std::erase(flight.buffers, node.inputs[0]);
    }
    const Values buffers = BuffersOf(node);
    if (buffers.empty()) return;
    if (is_collective) launched_ += WholeBytes(graph_, node);
    if (is_collective || flights_.empty())
      flights_.push_back({{}, link_, launched_});
    Append(flights_.back().buffers, buffers);
  }

  void Land(int position) {
    stalled_ += std::max(0.0, flights_.front().end - Now(position));
    Append(holds_.released[position], flights_.front().buffers);
    flights_.pop_front();
  }

  void Overhang(Section section, int next_begin) {
    for (; !flights_.empty(); flights_.pop_front()) {
      Holds::Overhang& overhang = holds_.overhangs[section];
      Append(overhang.buffers, flights_.front().buffers);
      overhang.seconds = flights_.front().end - Now(next_begin);
    }
  }

  static void Append(Values& values, const Values& more) {
    values.insert(values.end(), more.begin(), more.end());
  }

  const Graph& graph_;
  const PassContext& context_;
  const std::vector<double>& clock_;
  Holds holds_;
  std::deque<Flight> flights_;
  double link_ = 0;  // The time at which the link is next free.
  // The time by which full windows have delayed the compute stream.
  double stalled_ = 0;
  int64_t launched_ = 0;
};

// Where a hold of `seconds` from a section's beginning ends. The next backward
// pass needs the buffers back.
int EndOfHold(const Graph& graph, const std::vector<double>& clock, int begin,
              double seconds) {
  const Section section = graph.nodes()[begin].metadata.section;
  int end = begin;
  for (; end + 1 < graph.node_count(); ++end) {
    const Metadata& metadata = graph.nodes()[end].metadata;
    if (clock[end] - clock[begin] >= seconds ||
        (metadata.phase != Phase::kForward &&
         metadata.stream == StreamId::kCompute &&
         graph.nodes()[end].op->kind != OpKind::kFree) ||
        graph.nodes()[end + 1].metadata.section != section) {
      break;
    }
  }
  return end;
}

// Takes a buffer of the given type out of `unpaired`, or reserves a new one.
Tensor PairFor(const TensorType& type, Values& unpaired, const Graph& graph,
               Rewriter& rewriter) {
  const auto found = std::ranges::find_if(
      unpaired, [&](ValueId value) { return graph.type(value) == type; });
  if (found == unpaired.end()) {
    return rewriter.builder().AddOne("reserve", {}, {}, {type});
  }
  const Tensor pair = rewriter[*found];
  unpaired.erase(found);
  return pair;
}

absl::StatusOr<bool> RunOverlapReductions(Graph& graph,
                                          const PassContext& context) {
  if (context.target.ranks == 1 ||
      context.decisions.transfers().reduce_window == 0) {
    return false;
  }
  const std::vector<double> clock = ComputeClock(graph, context.costs);
  Holds holds = HoldFinder(graph, context, clock).Run();
  const Holds::Overhang& first = holds.overhangs[Section::kFirst];
  const Holds::Overhang& middle = holds.overhangs[Section::kMiddle];
  const double seconds = std::max(first.seconds, middle.seconds);

  Rewriter rewriter(graph);
  const auto tensors = [&](const Values& values) {
    std::vector<Tensor> result;
    for (const ValueId value : values) result.push_back(rewriter[value]);
    return result;
  };
  std::vector<Tensor> entering;  // What each of middle.buffers takes over.
  std::vector<Tensor> held;      // From the section before, until `held_until`.
  int held_until = -1;
  for (int position = 0; position <= graph.node_count(); ++position) {
    // New nodes go at the end of what has been emitted, in its section.
    GraphBuilder& builder = rewriter.builder();
    builder.metadata() = {.section = builder.metadata().section};
    if (const auto found = holds.released.find(position);
        found != holds.released.end()) {
      builder.Add("done", tensors(found->second));
    }
    if (position == graph.node_count()) break;
    const Node& node = graph.nodes()[position];
    const Section ended = builder.metadata().section;
    if (position > 0 && node.metadata.section != ended &&
        ended != Section::kLast) {
      if (ended == Section::kFirst) {
        Values unpaired = first.buffers;
        for (const ValueId value : middle.buffers) {
          entering.push_back(
              PairFor(graph.type(value), unpaired, graph, rewriter));
        }
        held = tensors(unpaired);
        held.insert(held.end(), entering.begin(), entering.end());
      } else {
        held.clear();
        for (size_t i = 0; i < entering.size(); ++i) {
          held.push_back(
              Apply("carry", entering[i], {rewriter[middle.buffers[i]]}));
        }
      }
      held_until = EndOfHold(graph, clock, position, seconds);
    }
    if (position == held_until && !held.empty()) {
      builder.metadata().section = node.metadata.section;
      builder.Add("done", held);
    }
    rewriter.Copy(node);
  }
  return rewriter.Finish();
}

}  // namespace

Pass OverlapReductions() {
  return {.name = "overlap_reductions",
          .run = RunOverlapReductions,
          .optional = true,
          .follows_plan = true};
}

}  // namespace shardwright
