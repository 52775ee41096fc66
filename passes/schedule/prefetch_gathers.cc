#include <algorithm>
#include <utility>
#include <vector>

#include "shardwright/passes/schedule/schedule.h"
#include "shardwright/passes/schedule/transfers.h"

namespace shardwright {
namespace {

class Prefetcher {
 public:
  Prefetcher(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        gathers_(FindGathers(graph)),
        launches_(gathers_.size()),
        middle_(SectionBegin(graph, Section::kMiddle)),
        last_(SectionBegin(graph, Section::kLast)) {}

  absl::StatusOr<bool> Run() {
    if (gathers_.empty()) return false;
    MeetDeadlines();
    RespectWindow();
    if (middle_ != last_) RespectLoop();
    return Emit();
  }

 private:
  const Node& NodeOf(int gather) const {
    return graph_.nodes()[gathers_[gather].position];
  }

  // Books the link backwards from each gather's first reader, making way for
  // the reductions that will be on it too.
  void MeetDeadlines() {
    const CostModel& costs = context_.costs;
    const std::vector<double> clock = ComputeClock(graph_, costs);
    std::vector<Collective> reductions = FindReductions(graph_);
    double start = clock.back();
    for (int i = static_cast<int>(gathers_.size()) - 1; i >= 0; --i) {
      const Collective& gather = gathers_[i];
      start = std::min(start, clock[gather.position]) -
              (kTransferMargin * costs.Seconds(graph_, NodeOf(i)));
      for (; !reductions.empty(); reductions.pop_back()) {
        const Collective& reduction = reductions.back();
        if (reduction.position > gather.position) continue;
        const double seconds =
            kTransferMargin *
            costs.Seconds(graph_, graph_.nodes()[reduction.position]);
        if (clock[reduction.position] + seconds <= start) break;
        start -= seconds;
      }
      const auto late = std::ranges::upper_bound(clock, start) - clock.begin();
      launches_[i] = std::clamp(static_cast<int>(late) - 1, 0, gather.position);
    }
  }

  // The bytes of a gather that are in memory only because it is early. A weight
  // that stays will be there at the step's peak in any case.
  int64_t TransientBytes(const Node& gather) const {
    int64_t bytes = 0;
    for (size_t i = 0; i < gather.inputs.size(); ++i) {
      const Node* state = StateOf(graph_, gather.inputs[i]);
      const auto decision = context_.decisions.Get(
          state == nullptr ? "" : state->attributes.String("name"));
      if (!decision.ok() || decision->residency != Residency::kStep) {
        bytes += graph_.type(gather.outputs[i]).bytes();
      }
    }
    return bytes;
  }

  // Also keeps the gathers in order, and behind whatever makes their operands.
  void RespectWindow() {
    const int64_t window = context_.decisions.transfers().gather_window;
    std::vector<int64_t> bytes;
    // The bytes of the gathers after `oldest` and before this one.
    int64_t unused = 0;
    int oldest = -1;
    int earliest = 0;
    for (int i = 0; i < std::ssize(gathers_); ++i) {
      const Node& node = NodeOf(i);
      bytes.push_back(TransientBytes(node));
      while (unused > window) unused -= bytes[++oldest];
      if (oldest >= 0) earliest = std::max(earliest, gathers_[oldest].position);
      if (gathers_[i].section == Section::kLast && middle_ != last_) {
        earliest = std::max(earliest, middle_);
      }
      if (std::ranges::any_of(node.inputs, [&](ValueId input) {
            return StateOf(graph_, input) == nullptr;
          })) {
        earliest = gathers_[i].position;
      }
      if (bytes[i] > 0) earliest = std::max(earliest, launches_[i]);
      launches_[i] = earliest;
      unused += bytes[i];
    }
  }

  int FirstGatherFrom(int position) const {
    return static_cast<int>(std::ranges::lower_bound(gathers_, position, {},
                                                     &Collective::position) -
                            gathers_.begin());
  }

  // The middle section must end as the first does. So a gather crosses into the
  // section before only with its twin, whose buffer it takes over.
  void RespectLoop() {
    const std::vector<ValueId> viewed = graph_.ViewedValues();
    std::vector<int> last_reads(graph_.node_count());  // Of a node's results.
    for (int position = 0; position < graph_.node_count(); ++position) {
      for (const ValueId input : graph_.nodes()[position].inputs) {
        last_reads[graph_.position(viewed[input])] = position;
      }
    }
    const int count = static_cast<int>(gathers_.size());
    const int of_last = FirstGatherFrom(last_);
    int entering = FirstGatherFrom(middle_);
    int next = of_last;
    for (; entering < of_last && next < count; ++entering, ++next) {
      const int launch =
          std::max({launches_[next], launches_[next - 1],
                    last_reads[gathers_[entering].position] + 1});
      if (launches_[entering] >= middle_ || launch >= last_ ||
          NodeOf(entering).inputs != NodeOf(next).inputs) {
        break;
      }
      launches_[next] = launch;
      twins_.emplace_back(entering, next);
    }
    for (; entering < of_last; ++entering) {
      launches_[entering] = std::max(launches_[entering], middle_);
    }
    for (; next < count; ++next)
      launches_[next] = std::max(launches_[next], last_);
  }

  void Carry(Rewriter& rewriter) const {
    for (const auto& [entering, next] : twins_) {
      rewriter.At(NodeOf(entering), StreamId::kCompute);
      const ValueList& results = NodeOf(next).outputs;
      for (size_t i = 0; i < results.size(); ++i) {
        rewriter.Map(results[i],
                     Apply("carry", rewriter[NodeOf(entering).outputs[i]],
                           {rewriter[results[i]]}));
      }
    }
  }

  absl::StatusOr<bool> Emit() {
    Launches launches;
    for (int i = 0; i < std::ssize(gathers_); ++i) {
      launches.emplace(launches_[i], gathers_[i].position);
    }
    Mover mover(graph_);
    for (int position = 0; position < graph_.node_count(); ++position) {
      if (position == last_) Carry(mover.rewriter());
      for (auto [it, end] = launches.equal_range(position); it != end; ++it) {
        mover.Emit(it->second, mover.SectionAt(position));
      }
      mover.Emit(position);
    }
    return mover.rewriter().Finish();
  }

  Graph& graph_;
  const PassContext& context_;
  std::vector<Collective> gathers_;
  // For each gather, the position that it is launched just ahead of.
  std::vector<int> launches_;
  // Where those sections begin. They are equal if there is no middle.
  int middle_;
  int last_;
  // Each pair is a gather of the middle section and its twin in the last.
  std::vector<std::pair<int, int>> twins_;
};

absl::StatusOr<bool> RunPrefetchGathers(Graph& graph,
                                        const PassContext& context) {
  if (context.decisions.transfers().gather_window == 0) return false;
  return Prefetcher(graph, context).Run();
}

}  // namespace

Pass PrefetchGathers() {
  return {.name = "prefetch_gathers",
          .run = RunPrefetchGathers,
          .optional = true,
          .follows_plan = true};
}

}  // namespace shardwright
