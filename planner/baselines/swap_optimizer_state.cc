#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/passes/memory/buffers.h"
#include "shardwright/passes/memory/liveness.h"
#include "shardwright/passes/offload/copies.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/planner/baselines/passes.h"

namespace shardwright {
namespace {

constexpr Route kIn = {Tier::kHost, Tier::kDevice};
constexpr Route kOut = {Tier::kDevice, Tier::kHost};

struct Swapped {
  const Node* state;
  int64_t bytes;
  Tensor home;
  Tensor entering;  // On the device, from the micro-step before.
  Tensor current;
};

// A step here begins and ends with the state on the host, where DeepCompile's
// has it on the device. That moves the first micro-step's copy out to the end
// of the step before, and changes no traffic.
class Swapper {
 public:
  Swapper(Graph& graph, std::vector<Swapped> swapped, std::vector<int64_t> room)
      : graph_(graph),
        rewriter_(graph),
        swapped_(std::move(swapped)),
        room_(std::move(room)) {}

  absl::StatusOr<bool> Run() {
    for (Swapped& s : swapped_) {
      rewriter_.builder().metadata() = {};
      s.home = rewriter_.builder().AddOne("state", {}, s.state->attributes,
                                          graph_.types(s.state->outputs));
    }
    for (const auto& [section, next] :
         {std::pair(Section::kFirst, Section::kMiddle),
          {Section::kMiddle, Section::kLast},
          {Section::kLast, Section::kUpdate}}) {
      const int begin = SectionBegin(graph_, section);
      const int end = SectionBegin(graph_, next);
      if (begin < end) MicroStep(section, begin, end);
    }
    Update();
    return rewriter_.Finish();
  }

 private:
  void MicroStep(Section section, int begin, int end) {
    const auto at = [&] {
      rewriter_.builder().metadata() = {.section = section};
    };
    at();
    int64_t held = 0;
    for (Swapped& s : swapped_) {
      s.entering = s.current;
      if (!s.entering.valid()) continue;
      s.home = Store(s.home, s.entering, kOut);
      held += s.bytes;
    }
    // The least room from each position to the section's end.
    std::vector<int64_t> lasting(room_.begin() + begin, room_.begin() + end);
    std::partial_sum(lasting.rbegin(), lasting.rend(), lasting.rbegin(),
                     std::ranges::min);
    auto leaving = swapped_.begin();
    auto returning = swapped_.begin();
    int64_t returned = 0;
    for (int position = begin; position <= end; ++position) {
      const bool over = position == end;
      const Node& node = graph_.nodes()[position];
      const bool backward = over || (node.metadata.phase != Phase::kForward &&
                                     node.op->kind == OpKind::kKernel);
      at();
      for (; held > 0 && (backward || held > room_[position]); ++leaving) {
        rewriter_.builder().Add("done", {leaving->entering});
        held -= leaving->bytes;
      }
      for (; backward && returning != swapped_.end() &&
             (over || returned + returning->bytes <= lasting[position - begin]);
           ++returning) {
        returning->current = Move(returning->home, kIn);
        returned += returning->bytes;
      }
      if (!over) Copy(node);
    }
    if (section != Section::kMiddle) return;
    for (Swapped& s : swapped_) {
      s.current = Apply("carry", s.entering, {s.current});
    }
  }

  // StreamUpdate leaves alone what has no `gradient_of`.
  void Copy(const Node& node) {
    if (node.Is(OpCode::kGradientOf)) {
      rewriter_.Map(node.outputs[0], rewriter_[node.inputs[0]]);
    } else if (!node.Is(OpCode::kState) ||
               HomeOf(graph_, node.outputs[0]) == Tier::kDevice) {
      rewriter_.Copy(node);
    }
  }

  void Update() {
    std::map<ValueId, Swapped*> latest;
    for (Swapped& s : swapped_) {
      rewriter_.Map(s.state->outputs[0], s.current);
      latest[s.state->outputs[0]] = &s;
    }
    for (int position = SectionBegin(graph_, Section::kUpdate);
         position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      Copy(node);
      for (const ValueId output : node.outputs) {
        const auto found = latest.find(Underlying(graph_, output));
        if (found == latest.end()) continue;
        found->second->current = rewriter_[output];
        latest[output] = found->second;
      }
    }
    rewriter_.AtUpdate();
    for (const Swapped& s : swapped_) Store(s.home, s.current, kOut);
  }

  const Graph& graph_;
  Rewriter rewriter_;
  std::vector<Swapped> swapped_;
  std::vector<int64_t> room_;  // For swapped state, by position.
};

absl::StatusOr<bool> RunSwapOptimizerState(Graph& graph,
                                           const PassContext& context) {
  const std::optional<int64_t> limit = context.decisions.transfers().swap_limit;
  if (!limit || context.optimizer == nullptr) return false;
  std::vector<Swapped> swapped;
  for (const Node& node : graph.nodes()) {
    if (node.Is(OpCode::kState) &&
        HomeOf(graph, node.outputs[0]) == Tier::kHost) {
      swapped.push_back({&node, graph.type(node.outputs[0]).bytes()});
    }
  }
  SW_ASSIGN_OR_RETURN(const Liveness liveness,
                      AnalyzeLiveness(graph, context.target));
  std::vector<int64_t> room = liveness.Profile();
  const int64_t scratch = *limit - LayOutState(graph).bytes.device;
  for (int64_t& bytes : room) bytes = scratch - bytes;
  return Swapper(graph, std::move(swapped), std::move(room)).Run();
}

}  // namespace

Pass SwapOptimizerState() {
  return {.name = "swap_optimizer_state",
          .run = RunSwapOptimizerState,
          .follows_plan = true};
}

}  // namespace shardwright
