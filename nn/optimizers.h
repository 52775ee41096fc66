#ifndef SHARDWRIGHT_NN_OPTIMIZERS_H_
#define SHARDWRIGHT_NN_OPTIMIZERS_H_

#include <array>
#include <cstdint>
#include <memory>

#include "shardwright/ir/optimizer.h"

namespace shardwright::nn {

enum class OptimizerType : uint8_t { kAdamW, kSgd };

// The `optimizer` section of a config.
struct OptimizerOptions {
  OptimizerType type = OptimizerType::kAdamW;
  double lr = 3e-4;
  std::array<double, 2> betas = {0.9, 0.95};
  double eps = 1e-8;
  double weight_decay = 0;
  // Whether parameters of fewer than two axes decay too.
  bool decay_vectors = false;
  // The largest global gradient norm. 0 turns clipping off.
  double clip_norm = 1;
};

// The update rule, with PyTorch's formulas. The rate and the clipping factor
// reach it as tensors.
std::unique_ptr<Optimizer> MakeOptimizer(const OptimizerOptions& options);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_OPTIMIZERS_H_
