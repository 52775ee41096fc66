#include "shardwright/passes/memory/liveness.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/kernels/catalog/catalog.h"

namespace shardwright {
namespace {

constexpr int kNone = Liveness::kNone;

struct Contents {
  Lifetime lifetime;
  int last_read = kNone;  // A `done` keeps it alive without reading it.
  Purpose purpose = Purpose::kTemporaries;
  Tier tier = Tier::kDevice;
  // A copy to another tier reads it, and may still be doing so at its last use.
  bool copied = false;
  const Node* state = nullptr;
  int buffer = kNone;
  // The two ends of a carry name each other.
  int entering = kNone;
  int next = kNone;
};

Tier TierOf(const Node& producer) {
  if (producer.op->kind == OpKind::kMove) {
    return Route::Of(producer.attributes).to;
  }
  return IsOnHost(producer.metadata.stream) ? Tier::kHost : Tier::kDevice;
}

Purpose PurposeOf(const Node& producer) {
  const bool updates = producer.metadata.section == Section::kUpdate;
  if (TierOf(producer) == Tier::kHost) {
    return updates ? Purpose::kStaging : Purpose::kActivations;
  }
  if (producer.op->kind == OpKind::kMove) return Purpose::kStaging;
  if (updates) return Purpose::kTemporaries;
  if (producer.Is(OpCode::kAllGather) || producer.Is(nf4::kWidenOp))
    return Purpose::kWeights;
  if (producer.metadata.stream == StreamId::kReduce) return Purpose::kGradients;
  const Phase phase = producer.metadata.phase;
  return phase == Phase::kForward || phase == Phase::kRecompute
             ? Purpose::kActivations
             : Purpose::kTemporaries;
}

class Analysis {
 public:
  Analysis(const Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        result_{.places = std::vector<Liveness::Place>(graph.value_count()),
                .workspaces = std::vector<int>(graph.node_count(), kNone)} {}

  absl::StatusOr<Liveness> Run() {
    for (int position = 0; position < graph_.node_count(); ++position) {
      SW_RETURN_IF_ERROR(Trace(position));
    }
    ExtendOverLoop();
    for (int position = 0; position < graph_.node_count(); ++position) {
      SW_RETURN_IF_ERROR(Allocate(position));
    }
    int64_t total = 0;
    for (const Lifetime& buffer : result_.buffers) {
      total += buffer.bytes;
      if (total > kMaxArenaBytes) {
        return absl::ResourceExhaustedError(
            "the step's tensors add up to more than 1 EiB");
      }
    }
    for (Liveness::Place& place : result_.places) {
      const Contents& contents = contents_[place.contents];
      place.buffer = contents.buffer;
      place.state = contents.state;
      if (contents.entering != kNone) place.contents = contents.entering;
    }
    return std::move(result_);
  }

 private:
  Section SectionAt(int position) const {
    return graph_.nodes()[position].metadata.section;
  }

  Contents& ContentsOf(ValueId value) {
    return contents_[result_.places[value].contents];
  }

  // Whether the node casts or transposes a weight for an fp8 matmul.
  bool MakesFp8Weight(const Node& node) {
    if (!node.op->takes_float8 || node.op->family != OpFamily::kOther)
      return false;
    const Contents& source = ContentsOf(node.inputs[0]);
    return source.state != nullptr || source.purpose == Purpose::kWeights;
  }

  void TraceCarry(const Node& node, int position) {
    const Liveness::Place entering = result_.places[node.inputs[0]];
    const Liveness::Place next = result_.places[node.inputs[1]];
    contents_[next.contents].lifetime.last = position;
    result_.places[node.outputs[0]] = next;
    // A buffer that two reductions read is carried once.
    if (contents_[entering.contents].next == kNone &&
        contents_[next.contents].entering == kNone) {
      contents_[entering.contents].next = next.contents;
      contents_[next.contents].entering = entering.contents;
    }
  }

  // Finds the contents of the node's outputs, and keeps its inputs' alive.
  absl::Status Trace(int position) {
    const Node& node = graph_.nodes()[position];
    if (node.op->kind == OpKind::kAbstract || HasSplitVocabulary(node)) {
      return Internal(Describe(node), ": no pass has lowered it");
    }
    if (node.aliasing() == Aliasing::kCarries) {
      TraceCarry(node, position);
      return absl::OkStatus();
    }
    const bool takes_gradients = node.metadata.stream == StreamId::kReduce ||
                                 node.aliasing() == Aliasing::kOverwrites;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Contents& contents = ContentsOf(node.inputs[i]);
      contents.lifetime.last = position;
      if (node.op->kind != OpKind::kFree) contents.last_read = position;
      if (node.op->kind == OpKind::kMove) contents.copied = true;
      if (contents.purpose != Purpose::kStaging &&
          SectionAt(contents.lifetime.first) != Section::kUpdate &&
          ((takes_gradients && i < node.outputs.size()) ||
           node.metadata.section == Section::kUpdate)) {
        contents.purpose = Purpose::kGradients;
      }
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorType& type = graph_.type(node.outputs[i]);
      Liveness::Place& place = result_.places[node.outputs[i]];
      if (node.aliasing() == Aliasing::kOverwrites) {
        place = result_.places[node.inputs[i]];
      } else if (node.aliasing() == Aliasing::kView) {
        place = result_.places[node.inputs[0]];
        place.offset += ViewOffset(node) * SizeOf(type.dtype);
      } else {
        place.contents = static_cast<int>(contents_.size());
        contents_.push_back(
            {.lifetime = {type.bytes(), position, position},
             .purpose =
                 MakesFp8Weight(node) ? Purpose::kWeights : PurposeOf(node),
             .tier = TierOf(node),
             .state = node.Is(OpCode::kState) ? &node : nullptr});
      }
    }
    return absl::OkStatus();
  }

  // What the middle section reads from outside, its next replay reads again,
  // unless a carry replaces it.
  void ExtendOverLoop() {
    const auto after =
        std::ranges::find_if(graph_.nodes(), [](const Node& node) {
          return node.metadata.section > Section::kMiddle;
        });
    for (Contents& contents : contents_) {
      Lifetime& lifetime = contents.lifetime;
      if (contents.next == kNone && contents.last_read != kNone &&
          SectionAt(lifetime.first) == Section::kFirst &&
          SectionAt(contents.last_read) == Section::kMiddle) {
        lifetime.last = std::max(
            lifetime.last, static_cast<int>(after - graph_.nodes().begin()));
      }
    }
  }

  // Whether the node's first output may be written over the given operand.
  bool CanReuse(const Node& node, int position, ValueId operand) {
    const Contents& contents = ContentsOf(operand);
    const TensorType& from = graph_.type(operand);
    const TensorType& to = graph_.type(node.outputs[0]);
    if (contents.state != nullptr || contents.next != kNone ||
        contents.copied || contents.lifetime.last != position ||
        contents.lifetime.bytes != from.bytes() || from.dtype != to.dtype ||
        (node.aliasing() == Aliasing::kMayReuse &&
         from.bytes() != to.bytes())) {
      return false;
    }
    // Any other operand in that memory must be read element for element too.
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (&ContentsOf(node.inputs[i]) == &contents &&
          (i >= node.op->reusable_inputs ||
           graph_.type(node.inputs[i]).bytes() != from.bytes())) {
        return false;
      }
    }
    return true;
  }

  int ReusedBuffer(const Node& node, int position) {
    if (node.aliasing() != Aliasing::kMayReuse &&
        node.aliasing() != Aliasing::kMayExtend) {
      return kNone;
    }
    for (int i = 0; i < node.op->reusable_inputs && i < std::ssize(node.inputs);
         ++i) {
      if (CanReuse(node, position, node.inputs[i])) {
        return ContentsOf(node.inputs[i]).buffer;
      }
    }
    return kNone;
  }

  int NewBuffer(const Lifetime& lifetime, Purpose purpose, Tier tier) {
    result_.buffers.push_back(lifetime);
    result_.tiers.push_back(tier);
    result_.purposes.push_back(purpose);
    return static_cast<int>(result_.buffers.size()) - 1;
  }

  absl::Status Allocate(int position) {
    const Node& node = graph_.nodes()[position];
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Contents& contents = ContentsOf(node.outputs[i]);
      if (contents.state != nullptr || contents.buffer != kNone) continue;
      if (contents.entering != kNone) {
        contents.buffer = contents_[contents.entering].buffer;
        if (contents.buffer == kNone ||
            result_.buffers[contents.buffer].last >= position) {
          return Internal(Describe(node),
                          ": its carry's buffer is still in use");
        }
        Lifetime& shared = result_.buffers[contents.buffer];
        shared.gap = {shared.last, position};
      } else if (i == 0) {
        contents.buffer = ReusedBuffer(node, position);
      }
      if (contents.buffer == kNone) {
        contents.buffer =
            NewBuffer(contents.lifetime, contents.purpose, contents.tier);
      }
      Lifetime& buffer = result_.buffers[contents.buffer];
      buffer.bytes = std::max(buffer.bytes, contents.lifetime.bytes);
      buffer.last = contents.lifetime.last;
      if (contents.purpose == Purpose::kGradients) {
        result_.purposes[contents.buffer] = contents.purpose;
      }
    }
    const int64_t workspace =
        node.op->workspace || node.op->family != OpFamily::kOther
            ? catalog::ChooseKernel(*node.op, SignatureOf(graph_, node),
                                    target_)
                  .workspace_bytes
            : 0;
    if (workspace > 0) {
      result_.workspaces[position] = NewBuffer(
          {workspace, position, position}, Purpose::kTemporaries, TierOf(node));
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  const Target& target_;
  std::vector<Contents> contents_;
  Liveness result_;
};

}  // namespace

std::vector<int64_t> Liveness::Profile(Tier tier) const {
  std::vector<int64_t> bytes(workspaces.size() + 1);
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (tiers[i] != tier) continue;
    for (const auto& [first, last] : buffers[i].Spans()) {
      bytes[first] += buffers[i].bytes;
      bytes[last + 1] -= buffers[i].bytes;
    }
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

BytesByPurpose Liveness::Peak(Tier tier) const {
  const std::vector<int64_t> profile = Profile(tier);
  const auto peak = std::ranges::max_element(profile) - profile.begin();
  BytesByPurpose bytes{};
  for (size_t i = 0; i < buffers.size(); ++i) {
    for (const auto& [first, last] : buffers[i].Spans()) {
      if (tiers[i] == tier && first <= peak && peak <= last) {
        bytes[static_cast<int>(purposes[i])] += buffers[i].bytes;
      }
    }
  }
  return bytes;
}

absl::StatusOr<Liveness> AnalyzeLiveness(const Graph& graph,
                                         const Target& target) {
  return Analysis(graph, target).Run();
}

}  // namespace shardwright
