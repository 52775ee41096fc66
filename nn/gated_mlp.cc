#include "shardwright/nn/gated_mlp.h"

namespace shardwright::nn {

GatedMlp::GatedMlp(Module* parent, std::string_view name, int64_t width,
                   int64_t hidden, const GatedMlpOptions& options)
    : Module(parent, name),
      activation_(options.activation),
      gate_(this, "gate_proj", width, hidden, {options.bias, options.init}),
      up_(this, "up_proj", width, hidden, {options.bias, options.init}),
      down_(this, "down_proj", hidden, width, {options.bias, options.init}) {}

Tensor GatedMlp::operator()(Operand x) const {
  const Scope scope = Enter(x);
  const Tensor gate = activation_(gate_(x));
  return down_(gate * up_(x));
}

}  // namespace shardwright::nn
