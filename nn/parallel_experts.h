#ifndef SHARDWRIGHT_NN_PARALLEL_EXPERTS_H_
#define SHARDWRIGHT_NN_PARALLEL_EXPERTS_H_

#include <cstdint>

#include "shardwright/nn/experts.h"
#include "shardwright/nn/layers.h"

namespace shardwright::nn {

struct ParallelExpertsOptions {
  int64_t hidden = 0;  // Of each expert.
  ExpertsOptions experts;
};

// Experts that run beside a layer's MLP, as in Gemma 4. They and their router
// each read a norm of the residual stream, and each expert has a learned scale.
// The parameters are named as the layer's own: router.*, experts.*,
// pre_feedforward_layernorm_2, and post_feedforward_layernorm_1 and _2.
class ParallelExperts : public Module {
 public:
  ParallelExperts(Module* layer, int64_t width, const RmsNormOptions& norm,
                  const ParallelExpertsOptions& options);

  // Returns a norm of `mlp_result` plus a norm of the experts' result for the
  // residual stream `x`. All are [..., width].
  Tensor operator()(Operand x, Tensor mlp_result) const;

 private:
  double epsilon_;
  Parameter router_scale_, expert_scales_;
  MixtureOfExperts experts_;
  RmsNorm after_mlp_, before_experts_, after_experts_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_PARALLEL_EXPERTS_H_
