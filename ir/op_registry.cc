#include "shardwright/ir/op_registry.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "shardwright/base/registry.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

constexpr auto kOpCodes = std::to_array<std::pair<std::string_view, OpCode>>({
    {"accumulate", OpCode::kAccumulate},
    {"add", OpCode::kAdd},
    {"all_gather", OpCode::kAllGather},
    {"all_gather_parts", OpCode::kAllGatherParts},
    {"all_reduce", OpCode::kAllReduce},
    {"all_to_all", OpCode::kAllToAll},
    {"all_to_all_parts", OpCode::kAllToAllParts},
    {"attention", OpCode::kAttention},
    {"attention_grad", OpCode::kAttentionGrad},
    {"await", OpCode::kAwait},
    {"broadcast", OpCode::kBroadcast},
    {"cast", OpCode::kCast},
    {"cast_into", OpCode::kCastInto},
    {"concat", OpCode::kConcat},
    {"copy", OpCode::kCopy},
    {"cross_entropy", OpCode::kCrossEntropy},
    {"cross_entropy_grad", OpCode::kCrossEntropyGrad},
    {"direction_of", OpCode::kDirectionOf},
    {"fill", OpCode::kFill},
    {"gradient", OpCode::kGradient},
    {"gradient_of", OpCode::kGradientOf},
    {"input", OpCode::kInput},
    {"keep_float32", OpCode::kKeepFloat32},
    {"matmul", OpCode::kMatmul},
    {"move", OpCode::kMove},
    {"norm", OpCode::kNorm},

    {"output", OpCode::kOutput},
    {"own_part", OpCode::kOwnPart},
    {"own_shard", OpCode::kOwnShard},
    {"parameter", OpCode::kParameter},
    {"poison", OpCode::kPoison},
    {"reduce_scatter", OpCode::kReduceScatter},
    {"reduce_scatter_parts", OpCode::kReduceScatterParts},
    {"report", OpCode::kReport},
    {"slice", OpCode::kSlice},
    {"state", OpCode::kState},
    {"sum", OpCode::kSum},
    {"sum_squares", OpCode::kSumSquares},
    {"transpose", OpCode::kTranspose},
    {"view", OpCode::kView},
});

// It takes no lock, as every pass asks for every node.
const OpDef* FindBuiltIn(std::string_view name) {
  static const auto* const by_name = [] {
    auto* index = new std::unordered_map<std::string_view, const OpDef*>;
    for (const OpDef& op : AllOps()) index->emplace(op.name, &op);
    return index;
  }();
  const auto found = by_name->find(name);
  return found == by_name->end() ? nullptr : found->second;
}

Registry<OpDef>& CustomOps() {
  static auto* const ops = new Registry<OpDef>("op");
  return *ops;
}

}  // namespace

const std::vector<OpDef>& AllOps() {
  static const auto* const all = [] {
    auto* ops = new std::vector<OpDef>;
    for (const auto define :
         {DefineAttentionOps, DefineChainOps, DefineCollectiveOps,
          DefineElementwiseOps, DefineFp8Ops, DefineGroupedMatmulOps,
          DefineJoinedOps, DefineLayoutOps, DefineLinearAttentionOps,
          DefineLookupOps, DefineMatmulOps, DefineNormalizationOps,
          DefineReductionOps, DefineRoutingOps, DefineStepOps,
          DefineUpdateOps}) {
      define(*ops);
    }
    for (const auto& [name, code] : kOpCodes)
      std::ranges::find(*ops, name, &OpDef::name)->code = code;
    return ops;
  }();
  return *all;
}

const OpDef* FindOp(std::string_view name) {
  const OpDef* op = FindBuiltIn(name);
  return op != nullptr ? op : CustomOps().Find(name);
}

absl::Status AddOp(OpDef op) {
  const std::string name = op.name;
  SW_RETURN_IF_ERROR(CheckName("op", name));
  if (FindBuiltIn(name) != nullptr) return CustomOps().Taken(name);
  return CustomOps().Add(name, std::move(op));
}

bool IsCustom(const OpDef& op) { return FindBuiltIn(op.name) == nullptr; }

}  // namespace shardwright
