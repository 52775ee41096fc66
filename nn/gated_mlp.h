#ifndef SHARDWRIGHT_NN_GATED_MLP_H_
#define SHARDWRIGHT_NN_GATED_MLP_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "shardwright/ir/elementwise.h"
#include "shardwright/nn/layers.h"

namespace shardwright::nn {

struct GatedMlpOptions {
  Tensor (*activation)(Operand) = Silu;
  bool bias = false;
  std::optional<Init> init;  // As in LinearOptions.
  // Whether one layer, gate_up_proj, stands for gate_proj and then up_proj.
  bool joined = false;
};

// Computes down_proj(activation(gate_proj(x)) * up_proj(x)), which is SwiGLU
// with Silu, and GeGLU with a GELU.
class GatedMlp : public Module {
 public:
  GatedMlp(Module* parent, std::string_view name, int64_t width, int64_t hidden,
           const GatedMlpOptions& options = {});

  // [..., width] -> the same
  Tensor operator()(Operand x) const;

 private:
  Tensor (*activation_)(Operand);
  std::optional<Linear> gate_, up_, gate_up_, down_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_GATED_MLP_H_
