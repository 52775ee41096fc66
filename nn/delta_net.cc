#include "shardwright/nn/delta_net.h"

#include <cmath>

#include "shardwright/ir/functions.h"
#include "shardwright/ir/linear_attention.h"

namespace shardwright::nn {
namespace {

// Scales each row to the Euclidean length `length`.
Tensor WithLength(Tensor x, double length) {
  constexpr double kEpsilon = 1e-6;  // It is added to the sum of squares.
  const auto size = static_cast<double>(x.dim(-1));
  return shardwright::RmsNorm(x, length / std::sqrt(size), kEpsilon / size);
}

}  // namespace

GatedDeltaNet::GatedDeltaNet(Module* parent, std::string_view name,
                             int64_t width, const DeltaNetOptions& options)
    : Module(parent, name),
      options_(options),
      qkv_(this, "in_proj_qkv", width, channels(), {false, options.init}),
      gate_(this, "in_proj_z", width, values(), {false, options.init}),
      beta_(this, "in_proj_b", width, options.value_heads,
            {false, options.init}),
      step_(this, "in_proj_a", width, options.value_heads,
            {false, options.init}),
      conv_(this, "conv1d.weight", {channels(), 1, options.taps},
            options.init.value_or(Init::FanIn(options.taps))),
      step_bias_(this, "dt_bias", {options.value_heads}, Init::Constant(1)),
      log_rate_(this, "A_log", {options.value_heads},
                Init::LogOfUniform(0.01F, 16)),
      norm_(this, "norm", options.value_size, options.epsilon),
      out_(this, "out_proj", values(), width, {false, options.init}) {}

Tensor GatedDeltaNet::operator()(Operand x, Tensor positions) const {
  const Scope scope = Enter(x);
  const auto heads = [&](Tensor y, int64_t size) {
    return Reshape(y, {x.dim(0), x.dim(1), -1, size});
  };
  const Tensor projected = qkv_(x);
  const Tensor qkv = Silu(CausalConv(
      projected, Reshape(conv_.In(x), {-1, options_.taps}), positions));
  const int64_t size = options_.key_size;
  const Tensor q = WithLength(heads(Slice(qkv, -1, 0, keys()), size),
                              1 / std::sqrt(static_cast<double>(size)));
  const Tensor k = WithLength(heads(Slice(qkv, -1, keys(), keys()), size), 1);
  const Tensor v =
      heads(Slice(qkv, -1, 2 * keys(), values()), options_.value_size);

  const Tensor beta = Sigmoid(beta_(x));
  // The decays multiply up along the sequence, so they are fp32.
  const Tensor step = Softplus(Cast(step_(x), DType::kF32) + step_bias_.In(x));
  const Tensor log_decay = step * -Exp(log_rate_.In(x));

  const Tensor mixed =
      norm_(GatedDeltaRule(x.With(q), k, v, log_decay, beta, positions));
  const Tensor gate = Silu(gate_(x));
  return out_(Reshape(mixed, gate.shape()) * gate);
}

}  // namespace shardwright::nn
