#include "shardwright/nn/parallel_experts.h"

#include <cmath>

#include "shardwright/ir/functions.h"

namespace shardwright::nn {

ParallelExperts::ParallelExperts(Module* layer, int64_t width,
                                 const RmsNormOptions& norm,
                                 const ParallelExpertsOptions& options)
    : Module(layer, ""),
      epsilon_(norm.epsilon),
      router_scale_(this, "router.scale", {width}, Init::Constant(1)),
      expert_scales_(this, "router.per_expert_scale", {options.experts.experts},
                     Init::Constant(1)),
      experts_(this, "", width, options.hidden, options.experts),
      after_mlp_(this, "post_feedforward_layernorm_1", width, norm),
      before_experts_(this, "pre_feedforward_layernorm_2", width, norm),
      after_experts_(this, "post_feedforward_layernorm_2", width, norm) {}

Tensor ParallelExperts::operator()(Operand x, Tensor mlp_result) const {
  const Scope scope = Enter(x);
  const Tensor dense = after_mlp_(mlp_result);
  const Tensor scale =
      router_scale_.In(x) / std::sqrt(static_cast<double>(x.dim(-1)));
  const Tensor router_input = shardwright::RmsNorm(x, scale, epsilon_);
  const Tensor input = before_experts_(x);
  return dense + after_experts_(experts_.Steered(input, router_input,
                                                 expert_scales_.In(x)));
}

}  // namespace shardwright::nn
