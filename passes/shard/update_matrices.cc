#include "shardwright/passes/shard/update_matrices.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "shardwright/ir/collectives.h"
#include "shardwright/ir/functions.h"
#include "shardwright/passes/shard/matrix_rounds.h"

namespace shardwright {
namespace {

// `parts` along an axis, and then zeros up to `size`.
Tensor JoinAndPad(std::vector<Operand> parts, int64_t axis, int64_t size) {
  TensorType zeros = parts.front().type();
  zeros.shape[axis] = size;
  for (const Operand& part : parts) zeros.shape[axis] -= part.dim(axis);
  if (zeros.shape[axis] > 0) parts.emplace_back(Full(parts.front(), zeros, 0));
  return parts.size() == 1 ? Tensor(parts.front()) : Concat(parts, axis);
}

Tensor FlatRun(Tensor x, int64_t offset, int64_t elements) {
  return Apply("view", x, {}, {{"offset", offset}}, {{x.dtype(), {elements}}});
}

// Takes `x` as `a` times `b` equal runs, and orders them as `b` times `a`.
Tensor SwapRuns(Tensor x, int64_t a, int64_t b) {
  if (a == 1 || b == 1) return x;
  return Transpose(Reshape(x, {a, b, -1}), {1, 0, 2});
}

// Emits the stages of one round. They are called in this order, with those of
// other rounds between them.
class RoundEmitter {
 public:
  RoundEmitter(Rewriter& rewriter, const PassContext& context,
               const std::vector<ParameterStep>& matrices, MatrixRound round)
      : rewriter_(rewriter),
        rule_(*context.optimizer->matrix_rule()),
        ranks_(context.target.mesh().Size(round.kind.group)),
        parts_(context.target.mesh().Size(round.kind.split.group)),
        group_(Among(context.target.mesh(), round.kind.group)),
        round_(std::move(round)) {
    members_.reserve(round_.parameters.size());
    for (const size_t i : round_.parameters) members_.push_back(&matrices[i]);
  }

  void MakeDirections() {
    for (const ParameterStep* member : members_) {
      At(member->module);
      directions_.emplace_back(rule_.Direction(member->update));
    }
  }

  void SendToOwners() {
    At(kWholeMatricesModule);
    for (size_t i = 0; i < members_.size(); ++i) {
      if (!IsStreamed(*members_[i])) continue;
      directions_[i] = Apply("direction_of", directions_[i]);
    }
    const int64_t batch = Elements(round_.batch);
    if (round_.exchange == kNone) {
      held_ = JoinAndPad(directions_, 0, batch);
    } else if (round_.exchange == kAllGather) {
      const Tensor all = JoinAndPad(directions_, 0, ranks_ * batch);
      held_ = Apply("own_shard", all, {}, group_, {{all.dtype(), {batch}}});
    } else {
      Launch("all_to_all",
             JoinAndPad(directions_, 0, ranks_ * owned() * shard()));
    }
  }

  void TransformAndReturn() {
    At(kWholeMatricesModule);
    Land();
    const Tensor whole =
        round_.exchange == kAllToAll ? FromShards(held_) : held_;
    held_ = Reshape(rule_.Transform(Reshape(whole, round_.batch)), {-1});
    if (round_.exchange == kAllToAll) Launch("all_to_all", ToShards(held_));
    if (round_.exchange == kAllGather) Launch("all_gather", held_);
  }

  void Step() {
    At(kWholeMatricesModule);
    Land();
    int64_t offset = 0;
    for (const ParameterStep* member : members_) {
      At(member->module);
      Update update = member->update;
      update.slots.clear();
      update.gradient = FlatRun(held_, offset, shard());
      if (IsStreamed(*member)) {
        update.gradient =
            Apply("gradient_of", update.gradient, {}, {{"name", update.name}});
      }
      rule_.Step(update);
      offset += shard();
    }
  }

 private:
  using enum MatrixRound::Exchange;

  // Whether stream_update will cut its two halves into pieces.
  static bool IsStreamed(const ParameterStep& member) {
    return member.decision.placement != Placement();
  }

  // The elements of each parameter, and those that a rank keeps of it.
  int64_t elements() const { return Elements(round_.kind.shape); }
  int64_t shard() const { return members_.front()->update.weight.elements(); }
  // How many parameters an all-to-all gives each rank.
  int64_t owned() const { return Elements(round_.batch) / elements(); }

  void At(const SharedString& module) {
    rewriter_.AtUpdate();
    rewriter_.builder().metadata().module = module;
  }

  void Launch(std::string_view collective, Tensor flat) {
    const bool gathers = round_.exchange == kAllGather;
    GraphBuilder& builder = rewriter_.builder();
    builder.metadata().stream = gathers ? StreamId::kGather : StreamId::kReduce;
    held_ = builder.AddOne(
        collective, {flat}, group_,
        {{flat.dtype(), {flat.elements() * (gathers ? ranks_ : 1)}}});
    builder.metadata().stream = StreamId::kCompute;
    in_flight_ = flat;
  }

  // Were the operand's memory reused before this, its next writer would wait
  // for the collective.
  void Land() {
    if (!in_flight_.valid()) return;
    rewriter_.builder().Add("done", {std::exchange(in_flight_, {})});
  }

  // Swaps a matrix between its own order and that of its parts.
  Tensor Interleave(Tensor x, bool to_parts) const {
    const auto& [shape, sharded, group, split] = round_.kind;
    const int64_t runs =
        Elements({shape.begin(), shape.begin() + split.axis}) * split.runs;
    if (runs == 1) return x;
    return Transpose(Reshape(x, {owned(), to_parts ? runs : parts_,
                                 to_parts ? parts_ : runs, -1}),
                     {0, 2, 1, 3});
  }

  // [shards, parts, owned, shard] -> [owned, elements], without the shards'
  // padding. The tensor axis is the innermost, so the ranks come in that order.
  Tensor FromShards(Tensor received) const {
    const int64_t shards = ranks_ / parts_;
    const int64_t part = elements() / parts_;
    received = SwapRuns(received, shards, parts_);
    const Tensor padded =
        Reshape(SwapRuns(received, ranks_, owned()), {owned() * parts_, -1});
    Tensor parts = padded;
    if (padded.dim(1) != part) {
      parts = padded.dim(0) == 1 ? FlatRun(padded, 0, part)
                                 : Slice(padded, 1, 0, part);
    }
    return Interleave(parts, /*to_parts=*/false);
  }

  // The reverse, as a flat tensor.
  Tensor ToShards(Tensor whole) const {
    const int64_t shards = ranks_ / parts_;
    const Tensor parts = Interleave(whole, /*to_parts=*/true);
    const Tensor padded = JoinAndPad({Reshape(parts, {owned() * parts_, -1})},
                                     1, shards * shard());
    return Reshape(SwapRuns(SwapRuns(padded, owned(), ranks_), parts_, shards),
                   {-1});
  }

  Rewriter& rewriter_;
  const MatrixRule& rule_;
  int64_t ranks_;
  int64_t parts_;  // Of each matrix, along the tensor axis.
  Attributes group_;
  MatrixRound round_;
  std::vector<const ParameterStep*> members_;
  std::vector<Operand> directions_;
  Tensor held_;       // The latest stage's flat result.
  Tensor in_flight_;  // The operand of a collective that may be under way.
};

}  // namespace

void UpdateMatrices(Rewriter& rewriter, const PassContext& context,
                    const std::vector<ParameterStep>& matrices,
                    const std::function<void()>& meanwhile) {
  if (matrices.empty()) return meanwhile();
  const Mesh mesh = context.target.mesh();
  std::vector<MatrixParameter> parameters;
  parameters.reserve(matrices.size());
  for (const ParameterStep& matrix : matrices) {
    parameters.push_back(
        MatrixParameter::Of(matrix.part, matrix.decision, mesh));
  }
  std::vector<RoundEmitter> rounds;
  for (MatrixRound& round : DealMatrices(parameters, mesh)) {
    rounds.emplace_back(rewriter, context, matrices, std::move(round));
  }

  // How many rounds the exchanges run ahead of the transform and behind it, and
  // how many more the host needs to have its directions ready.
  const TransferPolicy& policy = context.decisions.transfers();
  const int lead = context.target.ranks > 1 && policy.reduce_window > 0 ? 1 : 0;
  const bool on_host = std::ranges::any_of(matrices, [](const auto& matrix) {
    return matrix.decision.placement.update == Tier::kHost;
  });
  const int host_lead = on_host && policy.copy_window > 0 ? 1 : 0;

  const auto run = [&](int round, void (RoundEmitter::*stage)()) {
    if (round >= 0 && round < std::ssize(rounds)) (rounds[round].*stage)();
  };
  for (int now = -lead - host_lead; now < std::ssize(rounds) + lead; ++now) {
    run(now + lead + host_lead, &RoundEmitter::MakeDirections);
    run(now + lead, &RoundEmitter::SendToOwners);
    if (now + lead == 0) meanwhile();
    run(now, &RoundEmitter::TransformAndReturn);
    run(now - lead, &RoundEmitter::Step);
  }
}

}  // namespace shardwright
