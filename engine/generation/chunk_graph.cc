#include "shardwright/engine/generation/chunk_graph.h"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/linear_attention.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/sample_check.h"

namespace shardwright::generate {
namespace {

using nn::LanguageModel;

// One call of a network, up to its last states.
class NetworkCall {
 public:
  NetworkCall(std::unique_ptr<LanguageModel> network, int64_t length)
      : network_(std::move(network)),
        builder_({.training = false,
                  .model = static_cast<const nn::Module*>(network_.get())}) {
    for (const nn::Parameter* parameter : network_->parameters())
      parameter->In(builder_);
    for (const std::string& module : network_->float32_modules())
      builder_.Add("keep_float32", {}, {{"module", module}});
    const TensorType row{DType::kI32, {1, length}};
    tokens_ = builder_.Input(LanguageModel::kTokens, row);
    positions_ = builder_.Input(LanguageModel::kPositions, row);
    states_ =
        Reshape(network_->States(tokens_, positions_).states, {length, -1});
  }

  absl::StatusOr<Graph> Score(int64_t scored) {
    const Tensor places =
        builder_.Input(kScoredInput, {DType::kI32, {1, scored}});
    const Tensor scores = network_->Project(Embedding(states_, places));
    builder_.Add("output", {Cast(scores, DType::kF32)},
                 {{"name", std::string(kScoresOutput)}});
    return builder_.Finish();
  }

  // Each token is taken for a sample. The check lets those see each other only
  // through packed attention and packed recurrent ops.
  absl::Status CheckTokensStayApart() {
    const std::array results = {states_.id(), network_->Project(states_).id()};
    SW_RETURN_IF_ERROR(builder_.status());
    const Graph& graph = builder_.graph();
    for (const Node& node : graph.nodes()) {
      if (node.Is("iota"))
        return Invalid(Describe(node), ": it may stand for positions");
      if (ReadsEarlierTokens(node) && (!node.attributes.Bool("packed") ||
                                       node.inputs.back() != positions_.id())) {
        return Invalid(Describe(node), ": it is not given the positions");
      }
    }
    const absl::Status apart = CheckSamplesStayApart(
        graph, tokens_.elements(), std::array{tokens_.id(), positions_.id()},
        results);
    if (apart.ok()) return absl::OkStatus();
    return Invalid("an op other than attention mixes tokens (",
                   apart.message().substr(0, apart.message().rfind(": ")), ")");
  }

 private:
  std::unique_ptr<LanguageModel> network_;
  GraphBuilder builder_;
  Tensor tokens_, positions_, states_;
};

absl::StatusOr<std::unique_ptr<LanguageModel>> BuildPacked(
    const NetworkFactory& build, int64_t length) {
  std::unique_ptr<LanguageModel> network = build(length, nn::Row::kPacked);
  if (network == nullptr) return Invalid("there is no network for packed rows");
  return network;
}

}  // namespace

bool ReadsEarlierTokens(const Node& node) {
  return node.Is(OpCode::kAttention) || IsRecurrent(node);
}

absl::StatusOr<Graph> TraceChunk(const NetworkFactory& build, int64_t tokens,
                                 int64_t scored) {
  SW_ASSIGN_OR_RETURN(auto network, BuildPacked(build, tokens));
  return NetworkCall(std::move(network), tokens).Score(scored);
}

absl::Status CheckCacheable(const NetworkFactory& build) {
  constexpr int64_t kSeveral = 3;
  SW_ASSIGN_OR_RETURN(auto network, BuildPacked(build, kSeveral));
  return NetworkCall(std::move(network), kSeveral).CheckTokensStayApart();
}

int64_t IndexLimit(const Graph& chunk, std::string_view input) {
  const std::vector<ValueId> viewed = chunk.ViewedValues();
  int64_t limit = std::numeric_limits<int32_t>::max();
  for (const Node& node : chunk.nodes()) {
    if (!node.op->index_operand) continue;
    const IndexOperand ids = node.op->index_operand(SignatureOf(chunk, node));
    const Node& source = chunk.producer(viewed[node.inputs[ids.input]]);
    if (source.Is(OpCode::kInput) && source.attributes.String("name") == input)
      limit = std::min(limit, ids.limit);
  }
  return limit;
}

}  // namespace shardwright::generate
