#include "shardwright/passes/fusion/addends.h"

#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// The op `name`, with those of the node's attributes that it has.
std::optional<AddingForm> NamedForm(const std::string& name, const Node& node) {
  if (name.empty()) return std::nullopt;
  AddingForm form{name};
  for (const AttributeSpec& spec : FindOp(name)->attributes) {
    if (const Attribute* value = node.attributes.Find(spec.name))
      form.attributes.Set(spec.name, *value);
  }
  return form;
}

}  // namespace

bool TakesAddend(const Node& node) {
  const std::optional<MatmulForm> matmul = AsMatmul(node);
  return matmul ? matmul->addend && !matmul->in_place : node.op->takes_addend;
}

std::optional<AddingForm> PlusFormOf(const Node& node) {
  std::optional<MatmulForm> matmul = AsMatmul(node);
  if (!matmul) return NamedForm(node.op->plus_form, node);
  if (matmul->addend || node.outputs.size() > 1) return std::nullopt;
  matmul->addend = true;
  return AddingForm{node.op->name, matmul->ToAttributes()};
}

std::optional<AddingForm> AccumulatingFormOf(const Node& node) {
  std::optional<MatmulForm> matmul = AsMatmul(node);
  if (!matmul) return NamedForm(node.op->accumulating_form, node);
  if (matmul->in_place || matmul->bias || node.outputs.size() > 1)
    return std::nullopt;
  matmul->addend = matmul->in_place = true;
  return AddingForm{node.op->name, matmul->ToAttributes()};
}

}  // namespace shardwright
