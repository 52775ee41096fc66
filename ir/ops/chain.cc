// The op that stands for several elementwise ones. ir/chain.h has its contract.

#include "shardwright/ir/chain.h"

#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

Inferred InferChain(const Signature& s) {
  SW_ASSIGN_OR_RETURN(const Chain chain, Chain::FromAttributes(s.attributes));
  SW_RETURN_IF_ERROR(ExpectArity(s, chain.operand_count()));
  const int64_t elements = s.outputs[0].elements();
  std::vector<DType> dtypes;
  for (int i = 0; i < chain.operand_count(); ++i) {
    const TensorType& operand = s.inputs[i];
    SW_RETURN_IF_ERROR(ExpectFloat(operand));
    if (chain.repeats[i] < 1 || elements % operand.elements() != 0 ||
        elements / operand.elements() % chain.repeats[i] != 0) {
      return Invalid("cannot repeat each element of ", ToString(operand), " ",
                     chain.repeats[i], " times in ", ToString(s.outputs[0]));
    }
    dtypes.push_back(operand.dtype);
  }
  for (const Chain::Step& step : chain.steps) dtypes.push_back(step.dtype);
  if (s.outputs.size() != chain.results.size()) {
    return Invalid("needs ", chain.results.size(), " result types");
  }
  for (size_t i = 0; i < s.outputs.size(); ++i) {
    if (s.outputs[i].elements() != elements ||
        s.outputs[i].dtype != dtypes[chain.results[i]]) {
      return Invalid("result ", i, " cannot be ", ToString(s.outputs[i]));
    }
  }
  return s.outputs;
}

}  // namespace

void DefineChainOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "chain",
                 .arity = kVariadic,
                 .attributes = {Required<std::string>("steps"),
                                Required<std::vector<int64_t>>("repeats"),
                                Required<std::vector<int64_t>>("results")},
                 .declares_type = true,
                 .infer = InferChain,
                 .aliasing = Aliasing::kMayReuse,
                 .reusable_inputs = Chain::kMaxOperands});
}

}  // namespace shardwright
