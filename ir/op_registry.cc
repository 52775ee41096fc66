#include "shardwright/ir/op_registry.h"

#include <unordered_map>
#include <utility>

#include "shardwright/base/registry.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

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
         {DefineAttentionOps, DefineChainOps, DefineElementwiseOps,
          DefineGroupedMatmulOps, DefineLayoutOps, DefineLookupOps,
          DefineMatmulOps, DefineNormalizationOps, DefineReductionOps,
          DefineRoutingOps, DefineStepOps, DefineUpdateOps}) {
      define(*ops);
    }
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
