#include "shardwright/nn/gated_mlp.h"

#include "shardwright/ir/functions.h"

namespace shardwright::nn {

GatedMlp::GatedMlp(Module* parent, std::string_view name, int64_t width,
                   int64_t hidden, const GatedMlpOptions& options)
    : Module(parent, name), activation_(options.activation) {
  const LinearOptions linear = {options.bias, options.init};
  if (options.joined) {
    gate_up_.emplace(this, "gate_up_proj", width, 2 * hidden, linear);
  } else {
    gate_.emplace(this, "gate_proj", width, hidden, linear);
    up_.emplace(this, "up_proj", width, hidden, linear);
  }
  down_.emplace(this, "down_proj", hidden, width, linear);
}

Tensor GatedMlp::operator()(Operand x) const {
  const Scope scope = Enter(x);
  if (!gate_up_) {
    const Tensor gate = activation_((*gate_)(x));
    return (*down_)(gate * (*up_)(x));
  }
  const Tensor both = (*gate_up_)(x);
  const int64_t hidden = both.dim(-1) / 2;
  const Tensor gate = activation_(Slice(both, -1, 0, hidden));
  return (*down_)(gate * Slice(both, -1, hidden, hidden));
}

}  // namespace shardwright::nn
